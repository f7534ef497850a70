package source

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A topic with few partitions has a task, a goroutine and an open Reader for each.
// One with more is pooled: its partitions share a few of each.
const (
	fewFiles      = 16
	fewPartitions = 128 // of a source that may have to wait for its rows

	maxPooledTasks = 32 // for each topic

	// The pools of a Set share these evenly.
	pooledReaders = 64
	pooledBytes   = 32 << 20
)

// Tasks returns how many should read so many partitions, unless their stage is ordered.
func (s *Source) Tasks(partitions, keyPartitions int) int {
	switch {
	case partitions == 0: // Any number may appear.
		return min(keyPartitions, maxPooledTasks)
	case s.Pooled(partitions):
		return min(partitions, keyPartitions, maxPooledTasks)
	}
	return partitions
}

// A Set is the sources of the tasks that commit together: those of an embedded job, or
// the stages of one task on Kafka. Once it has started, any goroutine may call its methods.
type Set struct {
	settings *job.Settings
	afresh   string // the runtime's way to start over, for errors

	tasks       []*Task
	connections []*connection
	discoveries []*discovery
	discovered  sync.Map // by id, the origins that the tasks were not built with
	spawn       func(func() error)

	hurried atomic.Bool   // see [Set.Hurry]
	settled chan struct{} // a token when a connection has come to a boundary

	unsaved bool          // see [Listing]
	durable chan struct{} // closed at the first commit

	// rows counts those that have been read, and backlog those of them that more were known to follow.
	rows, backlog atomic.Int64

	acknowledgements []*acknowledgement
}

// NewSet returns a Set with no tasks. afresh is as in [ListOptions].
func NewSet(settings *job.Settings, afresh string) *Set {
	return &Set{settings: settings, afresh: afresh, settled: make(chan struct{}, 1), durable: make(chan struct{})}
}

// NewTask adds a task that reads nothing yet. Other goroutines call wake when it has work.
func (s *Set) NewTask(t *task.Task, stage *graph.Stage, wake func()) *Task {
	reader := &Task{set: s, task: t, stage: stage, wake: wake}
	s.tasks = append(s.tasks, reader)
	return reader
}

// Assign deals a source's partitions out to the tasks of its stage, in turn. Those of
// one task must come in the order of the stage's Inputs. It opens no Reader yet.
func (s *Set) Assign(from *Source, l Listing, tasks ...*Task) {
	s.unsaved = s.unsaved || l.unsaved
	var ack *acknowledgement
	if from.Acknowledges() {
		ack = &acknowledgement{source: from, ended: map[string]chan struct{}{}}
		s.acknowledgements = append(s.acknowledgements, ack)
	}
	var inputs []*input
	for i, t := range tasks {
		in := t.newInput(from)
		in.gated, in.acknowledgement, inputs = l.unsaved, ack, append(inputs, in)
		var share []*checkpoint.Input
		for ; i < len(l.Partitions); i += len(tasks) {
			share = append(share, &l.Partitions[i])
		}
		if from.Pooled(len(l.Partitions)) {
			in.addPooled(share)
		} else {
			in.addDedicated(share, batchRows(len(l.Partitions)))
		}
	}
	switch {
	case l.Discovering:
		s.discoveries = append(s.discoveries, newDiscovery(from, inputs))
	case len(l.Partitions) == 0:
		for _, t := range tasks {
			task.NewPlaceholder(t.task, from.Topic).End()
		}
	}
}

// Start starts the goroutines that read, with spawn. They end with ctx.
func (s *Set) Start(ctx context.Context, spawn func(func() error)) {
	s.spawn = spawn
	var pools []*pool
	for _, t := range s.tasks {
		pools, t.ctx = append(pools, t.pools...), ctx
	}
	for _, p := range pools {
		p.share(max(pooledReaders/len(pools), 2), pooledBytes/len(pools))
	}
	for _, t := range s.tasks {
		t.start()
	}
	for _, d := range s.discoveries {
		spawn(func() error { return d.run(ctx) })
	}
}

// Discovered is for [task.Env].
func (s *Set) Discovered(id uint32) (task.Origin, bool) {
	found, _ := s.discovered.Load(id)
	o, ok := found.(task.Origin)
	return o, ok
}

// Discovers reports whether partitions may appear in a topic.
func (s *Set) Discovers(topic string) bool {
	return slices.ContainsFunc(s.discoveries, func(d *discovery) bool { return d.source.Topic == topic })
}

// Unsaved reports whether some source is not read until the first commit.
func (s *Set) Unsaved() bool { return s.unsaved }

// Backlogged reports whether most of the rows since its last call were read from a backlog.
func (s *Set) Backlogged() bool { return 2*s.backlog.Swap(0) > s.rows.Swap(0) }

// Committed follows each commit, with all that [Task.Save] gave for it. One goroutine
// at a time may call it.
func (s *Set) Committed(ctx context.Context, inputs []checkpoint.Input) {
	select {
	case <-s.durable:
	default:
		close(s.durable)
	}
	for _, a := range s.acknowledgements {
		// A failure that repeats at every commit is logged once.
		err := a.send(ctx, inputs)
		if err != nil && !a.failing && ctx.Err() == nil {
			s.settings.Logger.Warn("a source could not be told what has been committed, and is told again after each commit", "topic", a.source.Topic, "cause", err)
		}
		a.failing = err != nil
	}
}

// Close closes the Readers that are still open, once the goroutines have ended.
func (s *Set) Close() (err error) {
	for _, t := range s.tasks {
		for _, p := range t.partitions {
			err = errors.Join(err, job.Try(func() error { p.closeReader(); return nil }))
		}
	}
	return err
}

// An acknowledgement tells one [connector.Acknowledger] of the commits.
type acknowledgement struct {
	source  *Source
	told    map[string]string
	failing bool

	mu    sync.Mutex
	ended map[string]chan struct{} // by partition: closed when its Reader may be
}

// acknowledgeWithin keeps a source that does wait for its server from holding up commits.
const acknowledgeWithin = 5 * time.Second

func (a *acknowledgement) send(ctx context.Context, inputs []checkpoint.Input) error {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(in checkpoint.Input) bool { return in.Topic != a.source.Topic })
	defer a.releaseEnded(inputs)
	positions := map[string]string{}
	for _, in := range inputs {
		if in.Position != "" {
			positions[in.Partition] = in.Position
		}
	}
	if len(positions) == 0 || maps.Equal(positions, a.told) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, acknowledgeWithin)
	defer cancel()
	err := job.Try(func() error { return a.source.acknowledger.Acknowledge(ctx, maps.Clone(positions)) })
	if err == nil {
		a.told = positions
	}
	return err
}

// awaitEnd returns a channel that is closed once the end of a partition has been acknowledged.
func (a *acknowledgement) awaitEnd(partition string) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended[partition] = make(chan struct{})
	return a.ended[partition]
}

func (a *acknowledgement) releaseEnded(inputs []checkpoint.Input) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, in := range inputs {
		if told := a.ended[in.Partition]; told != nil && in.Done {
			close(told)
			delete(a.ended, in.Partition)
		}
	}
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
