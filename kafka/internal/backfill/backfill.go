// Package backfill fills the stores and outputs that an edit has added.
//
// The instance that records the new metadata does so, while every task waits for that.
// It reads the saved tables from their changelogs onto its disk, runs all partitions
// there, and writes the new stores' changelogs.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
	"github.com/millrace-streams/millrace/kafka/internal/output"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/watchdog"
)

// backfillProgress is what a backfill has committed. One that is interrupted starts
// again: the rows of stores can be written twice, and it skips the output that was.
type backfillProgress struct {
	Fingerprint string   `json:"shape"`
	Read        int64    `json:"read"`   // the sum of the application's positions
	Topics      []string `json:"topics"` // the changelogs and outputs that it has written to
	Output      int64    `json:"output"` // how many records the outputs have had

	// Sinks says that the receipts of all its rows for bound sinks have been committed.
	Sinks bool `json:"sinks,omitempty"`
}

const backfillKey = "backfill"

// A Runner runs backfills.
type Runner struct {
	*app.Env
	Transaction bulk.Transaction
	Dir         string // for its working files
	Watchdog    *watchdog.Watchdog
}

// A backfiller runs one backfill.
type backfiller struct {
	*Runner
	fill     *graph.Backfill
	ctx      context.Context
	writer   *bulk.Writer
	progress backfillProgress
	earlier  backfillProgress // of an attempt that was interrupted
	resumes  bool
	sinks    *bound.Sinks
	staging  []*sink.Task
}

// A stageTask is one stage of a task, on a backend of the backfill's own.
type stageTask struct {
	output.Sender
	backend *job.Backend
}

// Run leaves its last records in the open transaction, for the metadata to follow.
func (r *Runner) Run(ctx context.Context, fill *graph.Backfill, recorded *plan.Metadata) (err error) {
	defer state.Recover(&err)
	tx := r.Transaction
	// A savepoint's rows and clocks have to be read back.
	if tx.Producer.HasProgress {
		if err := tx.Commit(); err != nil {
			return err
		}
	}
	if err := r.Progress.CatchUp(ctx, admin.LogEnd); err != nil {
		return err
	}
	earlier, err := progress.Document[backfillProgress](r.Progress.Log, backfillKey)
	if err != nil {
		return err
	}
	b := &backfiller{Runner: r, fill: fill, ctx: ctx, earlier: *earlier, progress: backfillProgress{Fingerprint: r.Plan.Fingerprint, Read: sumPositions(r.Env, recorded)}}
	if b.resumes = earlier.Fingerprint == b.progress.Fingerprint && earlier.Read == b.progress.Read; b.resumes {
		b.progress.Topics, b.progress.Sinks = earlier.Topics, earlier.Sinks
	}
	r.Logger.Info("filling the operators that are new from the saved tables")
	if err := b.run(); err != nil {
		return err
	}
	tx.Producer.WriteDocument(backfillKey, backfillProgress{})
	return nil
}

// sumPositions changes whenever the tasks that m describes have processed anything.
func sumPositions(env *app.Env, m *plan.Metadata) (sum int64) {
	for topic := range m.Topics {
		for tp := (admin.TopicPartition{Topic: topic}); len(env.Progress.Get(progress.PositionName(tp))) > 0; tp.Partition++ {
			sum += env.Progress.Position(progress.PositionName(tp))
		}
	}
	return sum
}

// use notes that a topic is about to be written to.
func (b *backfiller) use(topic string) error {
	switch {
	case slices.Contains(b.progress.Topics, topic):
	case slices.Contains(b.earlier.Topics, topic):
		return fmt.Errorf("topic %s was partly filled for an upgrade, and the application has changed or run on since; give its store, or that output, a new name", topic)
	default:
		b.progress.Topics = append(b.progress.Topics, topic)
	}
	return nil
}

// CoversStore reports whether a store or a scalar is that of one of the named stores.
func CoversStore(stores []string, inner string) bool {
	return slices.ContainsFunc(stores, func(name string) bool { return schema.Covers(name, inner) })
}

func (b *backfiller) run() (err error) {
	if err := b.claimSinks(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.sinks.Close()) }()
	read, written := b.fill.Stores()
	var stateful []*stageTask // those with stores that take part
	tasks := make([][]*task.Task, len(b.Plan.Stages))
	for _, id := range b.Plan.TaskIDs {
		owner := &app.Task{TaskID: id, Context: b.ctx}
		for _, stage := range id.Stages {
			if len(stage.Inputs) > 0 {
				continue
			}
			t := b.newTask(owner, stage)
			tasks[stage.ID] = append(tasks[stage.ID], t.Task)
			if slices.ContainsFunc(b.Plan.StageStores[stage.ID], func(st plan.Store) bool { return CoversStore(read, st.Name) || CoversStore(written, st.Name) }) {
				stateful = append(stateful, t)
			}
		}
	}

	onDisk := b.Settings.Settings
	onDisk.Backend = millrace.LSM
	backends := job.NewBackends(onDisk, b.Dir, len(stateful))
	defer func() { err = errors.Join(err, backends.Close()) }()
	for _, t := range stateful {
		if t.backend, err = backends.Open(b.ctx, t.Task.State, nil, nil); err != nil {
			return err
		}
		if err := b.load(t, read); err != nil {
			return err
		}
		if err := t.Task.State.Refresh(); err != nil {
			return err
		}
	}
	tx := b.Transaction
	tx.Commit = func() error {
		tx.Producer.WriteDocument(backfillKey, b.progress)
		return b.Transaction.Commit()
	}
	b.writer = bulk.NewWriter(b.Env, tx)
	replay := func() error { return b.fill.Run(tasks, time.Now().UnixMilli()) }
	if err := b.writer.During(func() error { return b.Watchdog.Backfill(slices.Concat(tasks...), replay) }); err != nil {
		return err
	}
	for _, t := range stateful {
		if err := b.save(t, written); err != nil {
			return err
		}
	}
	return b.commitSinks(tx)
}

// maxBatch is the most records that a task processes before it tells the watchdog where it is.
const maxBatch = 64

func (b *backfiller) newTask(owner *app.Task, stage *graph.Stage) *stageTask {
	t := &stageTask{Sender: output.Sender{Context: b.Transaction.Session.Context(), Plan: b.Plan, Producer: b.Transaction.Producer, Owner: owner, Stage: stage}}
	builder := b.Builder()
	builder.Backfill = b.fill
	// The Pace is never due, but it has the task tell where it is.
	env := task.Env{Context: b.ctx, Partition: owner.Partition, Pace: &task.Pace{MaxBatch: maxBatch}}
	staging := new(sink.Task)
	t.Task = builder.Build(stage, env, func(topic *graph.Output) task.Consumer {
		if to := b.Plan.Bound.Sinks[topic.Topic]; to != nil {
			return b.toSink(staging, to, topic)
		}
		out := t.NewWriter(topic)
		out.Written = b.skip
		return out.EncodeTo(backfillOutput{out, b, owner})
	})
	staging.Task, b.staging = t.Task, append(b.staging, staging)
	b.sinks.Add(staging)
	return t
}

// load gives a stage task its clocks, and the rows of some stores.
func (b *backfiller) load(t *stageTask, stores []string) error {
	b.ResumeClocks(t.Owner, t.Task.State)
	for _, st := range b.Plan.StageStores[t.Stage.ID] {
		if !CoversStore(stores, st.Name) {
			continue
		}
		tp := b.Plan.SavedCopy(st, admin.TopicPartition{Topic: st.Changelog, Partition: int32(t.Owner.Partition)})
		e, err := b.Extent(b.ctx, tp)
		if err != nil {
			return err
		}
		if e.Deleted[tp] > 0 {
			return fmt.Errorf("what is new cannot be filled from store %q, since offsets 0 to %d of %v have been deleted; run the old topology, stop it with a savepoint, and start a new Application from that", st.Name, e.Deleted[tp]-1, tp)
		}
		rows := changelog.Reader{Format: changelog.FormatOf(st.Info)}
		err = b.Cluster.Scan(b.ctx, tp, e.Starts[tp], e.Ends[tp], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			for _, record := range records {
				if _, err := rows.Apply(record, t.Task.State.Restorer()); err != nil {
					return err
				}
			}
			return nil
		})
		if err := cmp.Or(err, rows.End(tp)); err != nil {
			return err
		}
	}
	return nil
}

// save writes the rows and clocks of some of a stage task's stores.
func (b *backfiller) save(t *stageTask, stores []string) error {
	t.Task.State.Flush()
	for _, st := range b.Plan.StageStores[t.Stage.ID] {
		if !CoversStore(stores, st.Name) {
			continue
		}
		write, prefix := b.writer.Store(b.ctx, st), state.Prefix(st.ID)
		err := b.use(st.Changelog)
		if err == nil {
			err = t.backend.Disk().Rows(prefix, func(key, value []byte) error {
				return write(t.Owner.Partition, key[len(prefix):], append([]byte{}, value...))
			})
		}
		if err != nil {
			return fmt.Errorf("filling store %q: %w", st.Name, err)
		}
	}
	// Each has a key of its own, so that compaction spares the task's last entry.
	for scalar, value := range t.Task.State.Scalars() {
		if name := b.Plan.Names.ClockName(scalar, t.Owner.Partition); CoversStore(stores, scalar) {
			b.Transaction.Producer.WriteProgress(name, progress.Entry{}.Reset().Add(name, *value))
		}
	}
	return nil
}

// skip counts a record of output, and reports whether an earlier attempt has committed it.
func (b *backfiller) skip() bool {
	b.progress.Output++
	return b.behind()
}

func (b *backfiller) behind() bool { return b.resumes && b.progress.Output <= b.earlier.Output }

// A backfillOutput commits as it goes.
type backfillOutput struct {
	*output.Writer
	b     *backfiller
	owner *app.Task
}

// Put implements [task.Encoder].
func (o backfillOutput) Put(key, value []byte, m *task.Meta) (refusal error) {
	b := o.b
	err := b.writer.Write(func() (added bool) {
		if !o.DeadLetters {
			if err := b.use(o.Topic); err != nil {
				task.Abort(err)
			}
		}
		o.owner.Now = time.Now()
		refusal = o.Writer.Put(key, value, m)
		return refusal == nil && !b.behind()
	})
	if err != nil {
		task.Abort(err)
	}
	return refusal
}

// Plan returns the backfill that recorded metadata needs, if any.
func Plan(ctx context.Context, env *app.Env, recorded *plan.Metadata) (*graph.Backfill, error) {
	saved := graph.Saved{Stores: slices.Collect(maps.Keys(recorded.Stores)), Lineage: recorded.Lineage, DropUnclaimed: env.Settings.DropUnclaimedState}
	inputs := env.Plan.InputTopics()
	for topic := range recorded.Topics {
		if !slices.Contains(inputs, topic) {
			saved.Read = append(saved.Read, topic)
		}
	}
	for _, topic := range inputs {
		if recorded.Starts[topic].Offsets != nil || slices.ContainsFunc(env.Plan.Partitions(topic), func(tp admin.TopicPartition) bool { return env.Progress.Position(progress.PositionName(tp)) > 0 }) {
			saved.Read = append(saved.Read, topic)
		}
	}
	for _, topic := range recorded.Sources {
		if !env.Plan.IsBound(topic) || bound.Begun(env.Progress.Log, topic) {
			saved.Read = append(saved.Read, topic)
		}
	}
	if recorded.Lineage != nil {
		return env.Plan.Upgrade(saved)
	}
	var err error
	if saved.Unwritten, err = Unwritten(ctx, env); err != nil {
		return nil, err
	}
	return env.Plan.Upgrade(saved)
}

// Unwritten returns the outputs that have nothing, but for what an interrupted backfill wrote.
func Unwritten(ctx context.Context, env *app.Env) (topics []string, err error) {
	earlier, err := progress.Document[backfillProgress](env.Progress.Log, backfillKey)
	if err != nil {
		return nil, err
	}
	for _, out := range env.Plan.Outputs {
		if env.Plan.Bound.Sinks[out.Topic] != nil {
			topics = append(topics, out.Topic) // No other program has written to it.
			continue
		}
		// One with a Route may have written to the topic of its name before it had that.
		described, err := env.Cluster.Describe(ctx, out.Topic)
		if err != nil {
			return nil, err
		}
		ends, err := env.Cluster.AwaitOffsets(ctx, admin.LogEnd, admin.Partitions(out.Topic, described[out.Topic].Partitions)...)
		if err != nil {
			return nil, err
		}
		if slices.Max(slices.AppendSeq([]int64{0}, maps.Values(ends))) == 0 || slices.Contains(earlier.Topics, out.Topic) {
			topics = append(topics, out.Topic)
		}
	}
	return topics, nil
}
