package savepoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// An importer writes a savepoint into a new application's changelogs and progress log.
// No task starts until it has finished, and doing it again does no harm.
type importer struct {
	*app.Env
	log       *checkpoint.Log
	from      *checkpoint.Manifest
	positions map[admin.TopicPartition]resumption
	sources   map[string]source.Listing
	fill      *graph.Backfill
}

// Check makes sure that the application can start from FromSavepoint.
func Check(ctx context.Context, env *app.Env) error {
	return (&importer{Env: env}).open(ctx, func([]schema.Rewrite) error { return nil })
}

// open checks that the savepoint fits, and calls use.
func (im *importer) open(ctx context.Context, use func([]schema.Rewrite) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("savepoint %s: %w", checkpoint.Redact(im.Settings.FromSavepoint), err)
		}
	}()
	storage, release, err := im.Settings.OpenStorage(ctx, im.Settings.FromSavepoint)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	log, m, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return err
	}
	m = job.Renamed(m, im.Plan.Plan)
	im.log, im.from = log, m
	if err := im.fits(ctx, m); err != nil {
		return err
	}
	err = im.Plan.Catalog.Restore(m.Schemas, use)
	if err == nil {
		im.Plan.Catalog.Release()
	}
	return err
}

// fits also finds where the inputs go on, and what has to be backfilled.
func (im *importer) fits(ctx context.Context, m *checkpoint.Manifest) error {
	var err error
	im.fill, err = im.Plan.Upgrade(job.Saved(m, im.Settings.DropUnclaimedState))
	errs := []error{job.CheckStores(m.Stores, m.Lineage, im.Plan.NextMetadata(new(plan.Metadata)).Stores, im.Settings.DropUnclaimedState), err}
	if slices.ContainsFunc(m.Scalars, func(scalar checkpoint.Scalar) bool {
		return job.IsWatermark(scalar.Name) && slices.Contains(scalar.Values, state.End)
	}) {
		errs = append(errs, errors.New("it was taken after its input had ended, which ended event time for good in its windows and waiting joins; take it from a job that is still reading, such as one that follows its files"))
	}
	if im.positions, err = im.resumptions(ctx, m); admin.IsRetriable(err) {
		return err
	}
	return errors.Join(append(errs, err)...)
}

// Import writes FromSavepoint into the application's topics. It also corrects the
// metadata that is to follow, and returns any backfill that has to.
func Import(ctx context.Context, env *app.Env, tx bulk.Transaction, now *plan.Metadata) (*graph.Backfill, error) {
	im := &importer{Env: env}
	err := im.open(ctx, func(rewrites []schema.Rewrite) error {
		if err := im.checkUnreleased(ctx); err != nil {
			return err
		}
		maps.DeleteFunc(now.Tables, func(topic, store string) bool {
			return slices.ContainsFunc(im.from.Stores, func(saved checkpoint.Store) bool { return saved.Name == store }) && im.positions[admin.TopicPartition{Topic: topic}].saved.Table != store
		})
		now.Lineage = im.Plan.LineageAfter(im.from.Lineage)
		w := bulk.NewWriter(env, tx)
		for _, st := range slices.Concat(im.Plan.StageStores...) {
			if err := w.During(func() error { return im.importStore(ctx, w, st, rewrites) }); err != nil {
				return fmt.Errorf("store %q: %w", st.Name, err)
			}
		}
		clocks := map[*graph.Stage]map[string]*int64{}
		for _, stage := range im.Plan.Stages {
			clocks[stage] = im.Plan.PrototypeTask(stage, im.Plan.StoreID).State.Scalars()
		}
		for _, id := range im.Plan.TaskIDs {
			tx.Producer.WriteProgress("task/"+id.String(), im.taskEntry(id, clocks))
		}
		im.resumeSources(tx.Producer)
		return nil
	})
	return im.fill, err
}

// savedID returns the prefix that a store's rows have in the savepoint.
func (im *importer) savedID(name string) uint32 {
	highest := uint32(0)
	for _, s := range im.from.Stores {
		if highest = max(highest, s.ID); s.Name == name {
			return s.ID
		}
	}
	return highest + im.Plan.StoreID(name)
}

func (im *importer) importStore(ctx context.Context, w *bulk.Writer, st plan.Store, rewrites []schema.Rewrite) error {
	i := slices.IndexFunc(im.from.Stores, func(s checkpoint.Store) bool { return s.Name == st.Name })
	if i < 0 {
		return nil
	}
	saved, set := im.from.Stores[i], im.Plan.PrototypeTask(im.Plan.Stages[st.Stage], im.savedID).State
	put, skip, to := w.Store(ctx, st), len(state.Prefix(saved.ID)), 0
	write := job.Rewriting(job.Rows(func(key, value []byte) error { return put(to, key[skip:], append([]byte{}, value...)) }), set, rewrites)
	return job.Share(ctx, im.log, im.from, saved, set, im.Plan.TaskCounts[st.Stage], func(partition int, key, value []byte) error {
		to = partition
		return write.Set(key, value)
	})
}

// taskEntry gives a task its offsets, and the highest of each clock, since its keys
// may come from any partition.
func (im *importer) taskEntry(id plan.TaskID, clocks map[*graph.Stage]map[string]*int64) progress.Entry {
	e := progress.Entry{}.Reset()
	for _, stage := range id.Stages {
		for _, scalar := range im.from.Scalars {
			if clocks[stage][scalar.Name] != nil {
				e = e.Add(im.Plan.Names.ClockName(scalar.Name, id.Partition), slices.Max(scalar.Values))
			}
		}
		for _, read := range im.Plan.Reads(stage, id.Partition) {
			if from, ok := im.positions[read]; ok {
				name := im.Plan.InputName(read, stage.Global(), id)
				e = e.Add(name, append([]int64{from.offset}, from.saved.Watermark...)...).Add(progress.CompleteName(name), from.saved.Complete...)
			}
		}
	}
	return e
}
