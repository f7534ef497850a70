package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A seeder writes a savepoint into a new application's changelogs and ledger.
// No task starts until it has finished, and doing it again does no harm.
type seeder struct {
	*session
	log    *checkpoint.Log
	from   *checkpoint.Manifest
	commit func() error

	scribe
	began   time.Time // the open transaction
	written int
}

// seedEvery keeps each transaction well within its time-out.
const seedEvery = 2 * time.Second

// withSavepoint checks that the savepoint fits, and calls use, which may be nil.
func (s *session) withSavepoint(ctx context.Context, use func(*checkpoint.Log, *checkpoint.Manifest, []schema.Rewrite) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("savepoint %s: %w", checkpoint.Redact(s.cfg.FromSavepoint), err)
		}
	}()
	storage, release, err := checkpoint.Reach(ctx, s.cfg.FromSavepoint, s.cfg.OpenBucket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	log, m, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return err
	}
	if err := s.fits(m); err != nil {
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

func (s *session) fits(m *checkpoint.Manifest) error {
	errs := []error{job.CheckStores(m.Stores, s.describe(new(catalog)).Stores, s.cfg.DropUnclaimedState)}
	if slices.ContainsFunc(m.Scalars, func(scalar checkpoint.Scalar) bool {
		return job.IsWatermark(scalar.Name) && slices.Contains(scalar.Values, state.End)
	}) {
		errs = append(errs, errors.New("it was taken after its input had ended, which ended event time for good in its windows and waiting joins; take it from a job that is still reading, such as one that follows its files"))
	}
	for _, in := range m.Inputs {
		if m.Runtime == runtimeName && !slices.Contains(s.inputTopics(), in.Topic) && !s.cfg.DropUnclaimedState {
			return errors.Join(append(errs, fmt.Errorf("it has offsets in topic %q, which the topology does not read; give the topic its old name, or set DropUnclaimedState to forget how far it was read", in.Topic))...)
		}
	}
	return errors.Join(errs...)
}

func (s *session) seed(ctx context.Context, commit func() error) error {
	return s.withSavepoint(ctx, func(log *checkpoint.Log, m *checkpoint.Manifest, rewrites []schema.Rewrite) error {
		sd := &seeder{session: s, log: log, from: m, commit: commit, scribe: scribe{stock: s.producer.stock(s.producer.client)}, began: time.Now()}
		for _, st := range slices.Concat(s.stores...) {
			if err := sd.seedStore(ctx, st, rewrites); err != nil {
				return fmt.Errorf("store %q: %w", st.Name, err)
			}
		}
		clocks := map[*graph.Stage]map[string]*int64{}
		for _, stage := range s.Stages {
			clocks[stage] = s.specimen(stage, s.storeID).State.Scalars()
		}
		for _, at := range s.slots {
			if err := sd.seedTask(at, clocks); err != nil {
				return err
			}
		}
		return nil
	})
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
	format, limit, skip := keyFormatOf(st.Info), sd.topics[st.topic].maxRecord(), len(state.Prefix(saved.ID))
	at := place{topic: st.topic}
	write := job.Rewriting(job.Rows(func(key, value []byte) error {
		if err := checkSize(st.topic, limit, key, value); err != nil {
			return err
		}
		sd.send(ctx, sd.record(at, format, key[skip:], append([]byte{}, value...), sd.began))
		if sd.written++; sd.written%1024 != 0 || time.Since(sd.began) < min(seedEvery, sd.cfg.TransactionTimeout/4) {
			return nil
		}
		defer func() { sd.began = time.Now() }()
		return sd.commit()
	}), set, rewrites)
	return job.Share(ctx, sd.log, sd.from, saved, set, sd.tasks[st.stage], func(partition int, key, value []byte) error {
		at.partition = int32(partition)
		return write.Set(key, value)
	})
}

// seedTask gives a task its offsets, and the highest of each clock, since its keys
// may come from any partition.
func (sd *seeder) seedTask(at slot, clocks map[*graph.Stage]map[string]*int64) error {
	e := entry{}.reset()
	for _, stage := range at.stages {
		for _, scalar := range sd.from.Scalars {
			if clocks[stage][scalar.Name] != nil {
				e = e.add(indexed("clock", scalar.Name, at.partition), slices.Max(scalar.Values))
			}
		}
		for _, read := range sd.reads(stage, at.partition) {
			i := slices.IndexFunc(sd.from.Inputs, func(in checkpoint.Input) bool {
				return in.Topic == read.topic && in.Partition == read.origin().Partition
			})
			// The positions of the embedded runtime's sources mean nothing here.
			if i < 0 || sd.from.Runtime != runtimeName {
				continue
			}
			offset, err := strconv.ParseInt(sd.from.Inputs[i].Position, 10, 64)
			if err != nil {
				return fmt.Errorf("the position of %v is no offset: %w", read, err)
			}
			e = e.add(sd.inputName(read, stage.Global(), at), append([]int64{offset}, sd.from.Inputs[i].Watermark...)...)
		}
	}
	sd.producer.note(sd.ledger.at, "task/"+at.String(), e)
	return nil
}
