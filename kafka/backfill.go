package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// What an edit has added is filled by the instance that records the new metadata,
// while every task waits for that. It reads the saved tables from their changelogs
// onto its disk, runs all partitions there, and writes the new stores' changelogs.

// upgrade returns the backfill that recorded metadata needs, if any.
func (s *session) upgrade(ctx context.Context, recorded *plan.Metadata) (*graph.Backfill, error) {
	saved := graph.Saved{Stores: slices.Collect(maps.Keys(recorded.Stores)), Lineage: recorded.Lineage, DropUnclaimed: s.cfg.DropUnclaimedState}
	inputs := s.InputTopics()
	for topic := range recorded.Topics {
		if !slices.Contains(inputs, topic) {
			saved.Read = append(saved.Read, topic)
		}
	}
	for _, topic := range inputs {
		if slices.ContainsFunc(s.Partitions(topic), func(tp admin.TopicPartition) bool { return s.progressLog.Position(progress.PositionName(tp)) > 0 }) {
			saved.Read = append(saved.Read, topic)
		}
	}
	if recorded.Lineage != nil {
		return s.Upgrade(saved)
	}
	var err error
	if saved.Unwritten, err = s.unwritten(ctx); err != nil {
		return nil, err
	}
	return s.Upgrade(saved)
}

// unwritten returns the outputs that have nothing, but for what an interrupted backfill wrote.
func (s *session) unwritten(ctx context.Context) (topics []string, err error) {
	earlier, err := progress.Document[backfillProgress](s.progressLog, backfillKey)
	if err != nil {
		return nil, err
	}
	for _, out := range s.Outputs {
		ends, err := s.cluster.AwaitOffsets(ctx, admin.LogEnd, s.Partitions(out.Topic)...)
		if err != nil {
			return nil, err
		}
		if slices.Max(slices.Collect(maps.Values(ends))) == 0 || slices.Contains(earlier.Topics, out.Topic) {
			topics = append(topics, out.Topic)
		}
	}
	return topics, nil
}

// backfillProgress is what a backfill has committed. One that is interrupted starts
// again: the rows of stores can be written twice, and it skips the output that was.
type backfillProgress struct {
	Fingerprint string   `json:"shape"`
	Read        int64    `json:"read"`   // the sum of the application's positions
	Topics      []string `json:"topics"` // the changelogs and outputs that it has written to
	Output      int64    `json:"output"` // how many records the outputs have had
}

const backfillKey = "backfill"

// A backfiller runs one backfill.
type backfiller struct {
	*bulkWriter
	*graph.Backfill
	ctx      context.Context
	progress backfillProgress
	earlier  backfillProgress // of an attempt that was interrupted
	resumes  bool
}

// backfill leaves its last records in the open transaction, for the metadata to follow.
func (s *session) backfill(ctx context.Context, fill *graph.Backfill, recorded *plan.Metadata, commit func() error) (err error) {
	defer state.Recover(&err)
	// A savepoint's rows and clocks have to be read back.
	if s.producer.HasProgress {
		if err := commit(); err != nil {
			return err
		}
	}
	if err := s.catchUpProgress(ctx, admin.LogEnd); err != nil {
		return err
	}
	earlier, err := progress.Document[backfillProgress](s.progressLog, backfillKey)
	if err != nil {
		return err
	}
	b := &backfiller{Backfill: fill, ctx: ctx, earlier: *earlier, progress: backfillProgress{Fingerprint: s.Fingerprint, Read: s.sumPositions(recorded)}}
	b.bulkWriter = s.newBulkWriter(func() error {
		s.writeDocument(backfillKey, b.progress)
		return commit()
	})
	if b.resumes = earlier.Fingerprint == b.progress.Fingerprint && earlier.Read == b.progress.Read; b.resumes {
		b.progress.Topics = earlier.Topics
	}
	s.cfg.Logger.Info("filling the operators that are new from the saved tables")
	if err := b.run(); err != nil {
		return err
	}
	s.writeDocument(backfillKey, backfillProgress{})
	return nil
}

// sumPositions changes whenever the tasks that m describes have processed anything.
func (s *session) sumPositions(m *plan.Metadata) (sum int64) {
	for topic := range m.Topics {
		for tp := (admin.TopicPartition{Topic: topic}); len(s.progressLog.Get(progress.PositionName(tp))) > 0; tp.Partition++ {
			sum += s.progressLog.Position(progress.PositionName(tp))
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

// coversStore reports whether a store or a scalar is that of one of the named stores.
func coversStore(stores []string, inner string) bool {
	return slices.ContainsFunc(stores, func(name string) bool { return graph.Covers(name, inner) })
}

func (b *backfiller) run() (err error) {
	read, written := b.Stores()
	var stateful []*stageTask // those with stores that take part
	tasks := make([][]*task.Task, len(b.Stages))
	for _, id := range b.TaskIDs {
		r := newReplica(b.session, id)
		defer r.cancel()
		for _, stage := range id.Stages {
			if len(stage.Inputs) > 0 {
				continue
			}
			t := b.newTask(r, stage)
			tasks[stage.ID] = append(tasks[stage.ID], t.Task)
			if slices.ContainsFunc(b.StageStores[stage.ID], func(st plan.Store) bool { return coversStore(read, st.Name) || coversStore(written, st.Name) }) {
				stateful = append(stateful, t)
			}
		}
	}

	onDisk := b.cfg.shared
	onDisk.Backend = millrace.LSM
	backends := job.NewBackends(onDisk, filepath.Join(b.work, "backfill-"+b.token()), len(stateful))
	defer func() { err = errors.Join(err, backends.Close()) }()
	for _, t := range stateful {
		if t.backend, err = backends.Open(b.ctx, t.State, nil, nil); err != nil {
			return err
		}
		if err := b.load(t, read); err != nil {
			return err
		}
		if err := backends.Attach(t.State, t.backend, true); err != nil {
			return err
		}
	}
	b.began = time.Now()
	if err := b.during(func() error { return b.replay(tasks) }); err != nil {
		return err
	}
	for _, t := range stateful {
		if err := b.save(t, written); err != nil {
			return err
		}
	}
	return nil
}

// replay runs the user's functions, so it is a turn that the watchdog follows.
func (b *backfiller) replay(tasks [][]*task.Task) error {
	b.filling.Store(new(slices.Concat(tasks...)))
	b.turns.Add(1)
	defer func() {
		b.turns.Add(1)
		b.filling.Store(nil)
	}()
	return b.Run(tasks, time.Now().UnixMilli())
}

func (b *backfiller) newTask(r *replica, stage *graph.Stage) *stageTask {
	t := &stageTask{r: r, stage: stage}
	builder := b.builder
	builder.Backfill = b.Backfill
	// The Pace is never due, but it has the task tell where it is.
	env := task.Env{Context: b.ctx, Partition: r.Partition, Pace: &task.Pace{MaxBatch: maxBatch}}
	t.Task = builder.Build(stage, env, func(topic *graph.Output) any {
		out := t.newOutput(topic.Topic)
		out.written = b.skip
		return out.EncodeTo(backfillOutput{out, b})
	})
	return t
}

// load gives a stage task its clocks, and the rows of some stores.
func (b *backfiller) load(t *stageTask, stores []string) error {
	t.resumeScalars()
	for _, c := range t.r.changelogs {
		if c.Stage != t.stage.ID || !coversStore(stores, c.Name) {
			continue
		}
		c.TopicPartition = b.SavedCopy(c.Store, c.TopicPartition)
		e, err := b.listExtent(b.ctx, c.TopicPartition)
		if err != nil {
			return err
		}
		if e.deleted[c.TopicPartition] > 0 {
			return fmt.Errorf("what is new cannot be filled from store %q, since offsets 0 to %d of %v have been deleted; run the old topology, stop it with a savepoint, and start a new Application from that", c.Name, e.deleted[c.TopicPartition]-1, c.TopicPartition)
		}
		var rows restorer
		err = b.cluster.Scan(b.ctx, c.TopicPartition, e.starts[c.TopicPartition], e.ends[c.TopicPartition], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			for _, record := range slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Attrs.IsControl() }) {
				value, whole := c.parts.Take(record)
				if !whole {
					continue
				}
				if err := rows.write(c, record, value, []state.Backend{t.backend}); err != nil {
					return fmt.Errorf("changelog %v, offset %d: %w", c.TopicPartition, record.Offset, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return t.r.checkParts()
}

// save writes the rows and clocks of some of a stage task's stores.
func (b *backfiller) save(t *stageTask, stores []string) error {
	t.State.Flush()
	for _, st := range b.StageStores[t.stage.ID] {
		if !coversStore(stores, st.Name) {
			continue
		}
		write, prefix := b.writer(b.ctx, st), state.Prefix(st.ID)
		err := b.use(st.Changelog)
		if err == nil {
			err = job.ScanRows(t.backend, prefix, state.Successor(prefix), func(key, value []byte) error {
				return write(t.r.Partition, key[len(prefix):], append([]byte{}, value...))
			})
		}
		if err != nil {
			return fmt.Errorf("filling store %q: %w", st.Name, err)
		}
	}
	// Each has a key of its own, so that compaction spares the task's last entry.
	for scalar, value := range t.State.Scalars() {
		if name := b.Names.ClockName(scalar, t.r.Partition); coversStore(stores, scalar) {
			b.producer.WriteProgress(b.progressLog.Partition, name, progress.Entry{}.Reset().Add(name, *value))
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
	*output
	b *backfiller
}

// Put implements [task.Encoder].
func (o backfillOutput) Put(key, value []byte, m *task.Meta) error {
	b := o.b
	b.mu.Lock()
	defer b.mu.Unlock()
	if !o.DeadLetters {
		if err := b.use(o.Topic); err != nil {
			task.Abort(err)
		}
	}
	o.task.r.now = time.Now()
	if err := o.output.Put(key, value, m); err != nil || b.behind() {
		return err
	}
	if err := b.added(); err != nil {
		task.Abort(err)
	}
	return nil
}
