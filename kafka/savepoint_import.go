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
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// An importer writes a savepoint into a new application's changelogs and progress log.
// No task starts until it has finished, and doing it again does no harm.
type importer struct {
	*bulkWriter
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
	errs := []error{job.CheckStores(m.Stores, m.Lineage, s.NextMetadata(new(plan.Metadata)).Stores, s.cfg.DropUnclaimedState), err}
	if slices.ContainsFunc(m.Scalars, func(scalar checkpoint.Scalar) bool {
		return job.IsWatermark(scalar.Name) && slices.Contains(scalar.Values, state.End)
	}) {
		errs = append(errs, errors.New("it was taken after its input had ended, which ended event time for good in its windows and waiting joins; take it from a job that is still reading, such as one that follows its files"))
	}
	if _, err = s.resumptions(ctx, m); admin.IsRetriable(err) {
		return err
	}
	return errors.Join(append(errs, err)...)
}

// importSavepoint also corrects the metadata that is to follow, and returns any backfill that has to.
func (s *session) importSavepoint(ctx context.Context, now *plan.Metadata, commit func() error) (backfill *graph.Backfill, err error) {
	err = s.withSavepoint(ctx, func(log *checkpoint.Log, m *checkpoint.Manifest, rewrites []schema.Rewrite) error {
		resumptions, err := s.resumptions(ctx, m)
		if err != nil {
			return err
		}
		maps.DeleteFunc(now.Tables, func(topic, store string) bool {
			return slices.ContainsFunc(m.Stores, func(saved checkpoint.Store) bool { return saved.Name == store }) && resumptions[admin.TopicPartition{Topic: topic}].saved.Table != store
		})
		now.Lineage = s.LineageAfter(m.Lineage)
		im := &importer{s.newBulkWriter(commit), log, m}
		for _, st := range slices.Concat(s.StageStores...) {
			if err := im.during(func() error { return im.importStore(ctx, st, rewrites) }); err != nil {
				return fmt.Errorf("store %q: %w", st.Name, err)
			}
		}
		clocks := map[*graph.Stage]map[string]*int64{}
		for _, stage := range s.Stages {
			clocks[stage] = s.PrototypeTask(stage, s.StoreID).State.Scalars()
		}
		for _, id := range s.TaskIDs {
			im.importTask(id, clocks, resumptions)
		}
		backfill, err = s.Upgrade(job.Saved(m, s.cfg.DropUnclaimedState))
		return err
	})
	return backfill, err
}

// savedID returns the prefix that a store's rows have in the savepoint.
func (im *importer) savedID(name string) uint32 {
	highest := uint32(0)
	for _, s := range im.from.Stores {
		if highest = max(highest, s.ID); s.Name == name {
			return s.ID
		}
	}
	return highest + im.StoreID(name)
}

func (im *importer) importStore(ctx context.Context, st plan.Store, rewrites []schema.Rewrite) error {
	i := slices.IndexFunc(im.from.Stores, func(s checkpoint.Store) bool { return s.Name == st.Name })
	if i < 0 {
		return nil
	}
	saved, set := im.from.Stores[i], im.PrototypeTask(im.Stages[st.Stage], im.savedID).State
	put, skip, to := im.writer(ctx, st), len(state.Prefix(saved.ID)), 0
	write := job.Rewriting(job.Rows(func(key, value []byte) error { return put(to, key[skip:], append([]byte{}, value...)) }), set, rewrites)
	return job.Share(ctx, im.log, im.from, saved, set, im.TaskCounts[st.Stage], func(partition int, key, value []byte) error {
		to = partition
		return write.Set(key, value)
	})
}

// importTask gives a task its offsets, and the highest of each clock, since its keys
// may come from any partition.
func (im *importer) importTask(id plan.TaskID, clocks map[*graph.Stage]map[string]*int64, resumptions map[admin.TopicPartition]resumption) {
	e := progress.Entry{}.Reset()
	for _, stage := range id.Stages {
		for _, scalar := range im.from.Scalars {
			if clocks[stage][scalar.Name] != nil {
				e = e.Add(im.Names.ClockName(scalar.Name, id.Partition), slices.Max(scalar.Values))
			}
		}
		for _, read := range im.Reads(stage, id.Partition) {
			if from, ok := resumptions[read]; ok {
				name := im.InputName(read, stage.Global(), id)
				e = e.Add(name, append([]int64{from.offset}, from.saved.Watermark...)...).Add(completeName(name), from.saved.Complete...)
			}
		}
	}
	im.producer.WriteProgress(im.progressLog.Partition, "task/"+id.String(), e)
}
