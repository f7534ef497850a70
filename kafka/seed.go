package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A seeder writes a savepoint into a new application's changelogs and ledger.
// No task starts until it has finished, and doing it again does no harm.
type seeder struct {
	*loader
	log  *checkpoint.Log
	from *checkpoint.Manifest
}

// withSavepoint checks that the savepoint fits, and calls use, which may be nil.
func (s *session) withSavepoint(ctx context.Context, use func(*checkpoint.Log, *checkpoint.Manifest, []schema.Rewrite) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("savepoint %s: %w", checkpoint.Redact(s.cfg.FromSavepoint), err)
		}
	}()
	storage, release, err := checkpoint.OpenStorage(ctx, s.cfg.FromSavepoint, s.cfg.OpenBucket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	log, m, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return err
	}
	m = job.Renamed(m, s.Plan)
	if err := s.fits(ctx, m); err != nil {
		return err
	}
	err = s.Catalog.Restore(m.Schemas, func(rewrites []schema.Rewrite) error {
		if use == nil {
			return nil
		}
		return use(log, m, rewrites)
	})
	if err == nil {
		s.Catalog.Release()
	}
	return err
}

func (s *session) fits(ctx context.Context, m *checkpoint.Manifest) error {
	_, err := s.Upgrade(job.Saved(m, s.cfg.DropUnclaimedState))
	errs := []error{job.CheckStores(m.Stores, m.Lineage, s.describe(new(catalog)).Stores, s.cfg.DropUnclaimedState), err}
	if slices.ContainsFunc(m.Scalars, func(scalar checkpoint.Scalar) bool {
		return job.IsWatermark(scalar.Name) && slices.Contains(scalar.Values, state.End)
	}) {
		errs = append(errs, errors.New("it was taken after its input had ended, which ended event time for good in its windows and waiting joins; take it from a job that is still reading, such as one that follows its files"))
	}
	if _, err = s.resumptions(ctx, m); isPassing(err) {
		return err
	}
	return errors.Join(append(errs, err)...)
}

// seed also corrects the catalog that is to follow, and returns any backfill that has to.
func (s *session) seed(ctx context.Context, now *catalog, commit func() error) (backfill *graph.Backfill, err error) {
	err = s.withSavepoint(ctx, func(log *checkpoint.Log, m *checkpoint.Manifest, rewrites []schema.Rewrite) error {
		resumptions, err := s.resumptions(ctx, m)
		if err != nil {
			return err
		}
		maps.DeleteFunc(now.Tables, func(topic, store string) bool {
			return slices.ContainsFunc(m.Stores, func(saved checkpoint.Store) bool { return saved.Name == store }) && resumptions[place{topic, 0}].saved.Table != store
		})
		now.Lineage = s.LineageAfter(m.Lineage)
		sd := &seeder{s.newLoader(commit), log, m}
		for _, st := range slices.Concat(s.stores...) {
			if err := sd.during(func() error { return sd.seedStore(ctx, st, rewrites) }); err != nil {
				return fmt.Errorf("store %q: %w", st.Name, err)
			}
		}
		clocks := map[*graph.Stage]map[string]*int64{}
		for _, stage := range s.Stages {
			clocks[stage] = s.specimen(stage, s.storeID).State.Scalars()
		}
		for _, at := range s.slots {
			sd.seedTask(at, clocks, resumptions)
		}
		backfill, err = s.Upgrade(job.Saved(m, s.cfg.DropUnclaimedState))
		return err
	})
	return backfill, err
}

// savedID returns the prefix that a store's rows have in the savepoint.
func (sd *seeder) savedID(name string) uint32 {
	highest := uint32(0)
	for _, s := range sd.from.Stores {
		if highest = max(highest, s.ID); s.Name == name {
			return s.ID
		}
	}
	return highest + sd.storeID(name)
}

func (sd *seeder) seedStore(ctx context.Context, st store, rewrites []schema.Rewrite) error {
	i := slices.IndexFunc(sd.from.Stores, func(s checkpoint.Store) bool { return s.Name == st.Name })
	if i < 0 {
		return nil
	}
	saved, set := sd.from.Stores[i], sd.specimen(sd.Stages[st.stage], sd.savedID).State
	put, skip, to := sd.writer(ctx, st), len(state.Prefix(saved.ID)), 0
	write := job.Rewriting(job.Rows(func(key, value []byte) error { return put(to, key[skip:], append([]byte{}, value...)) }), set, rewrites)
	return job.Share(ctx, sd.log, sd.from, saved, set, sd.tasks[st.stage], func(partition int, key, value []byte) error {
		to = partition
		return write.Set(key, value)
	})
}

// seedTask gives a task its offsets, and the highest of each clock, since its keys
// may come from any partition.
func (sd *seeder) seedTask(at slot, clocks map[*graph.Stage]map[string]*int64, resumptions map[place]resumption) {
	e := entry{}.reset()
	for _, stage := range at.stages {
		for _, scalar := range sd.from.Scalars {
			if clocks[stage][scalar.Name] != nil {
				e = e.add(sd.names.clockName(scalar.Name, at.partition), slices.Max(scalar.Values))
			}
		}
		for _, read := range sd.reads(stage, at.partition) {
			if from, ok := resumptions[read]; ok {
				name := sd.inputName(read, stage.Global(), at)
				e = e.add(name, append([]int64{from.offset}, from.saved.Watermark...)...).add(completeName(name), from.saved.Complete...)
			}
		}
	}
	sd.producer.note(sd.ledger.at, "task/"+at.String(), e)
}
