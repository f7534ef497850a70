package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A replica is this instance's copy of one task of the group. It opens a
// checkpoint and follows the changelogs, as a standby. If it is promoted, it
// catches up and becomes active. It never goes back: a new one takes its place.
type replica struct {
	plan.TaskID
	s      *session
	ctx    context.Context // ends when it is retired
	cancel context.CancelFunc

	promotion  chan struct{} // closed when it is to become active
	closed     chan struct{}
	moved      chan struct{} // a token after each batch of changelog records
	changelogs []*changelogPartition
	purged     map[admin.TopicPartition]int64 // the monitor's

	// mu is held for each batch, so that a query can come between two.
	mu        sync.Mutex
	tasks     []*stageTask // by stage of the subtopology; nil unless it is open
	following bool
	active    bool
	outdated  bool // the Disk has changed beneath the stage tasks' stores
	checkpointer
	worker

	noteMu sync.Mutex
	view   view
}

// A stageTask is one stage of a replica.
type stageTask struct {
	*task.Task
	r       *replica
	stage   *graph.Stage
	backend backend.Instance // nil if it has no stores
	others  task.RemoteTasks // of its group of sources
	pausing
	sending
	reading
	stopping
}

// A changelogPartition is one partition of a store's topic.
type changelogPartition struct {
	admin.TopicPartition
	plan.Store
	r      *replica
	format changelog.Format

	// next is the offset after the last record that the state reflects.
	next atomic.Int64

	// parts has the large rows that it has only read some of.
	parts changelog.Assembler

	// restored is what next was when the replica became active.
	restored int64
}

func newReplica(s *session, id plan.TaskID) *replica {
	r := &replica{TaskID: id, s: s, promotion: make(chan struct{}), closed: make(chan struct{}), moved: make(chan struct{}, 1), purged: map[admin.TopicPartition]int64{}}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	r.view.role = host.Standby
	for _, st := range id.Stores {
		tp := admin.TopicPartition{Topic: st.Changelog, Partition: int32(id.Partition)}
		r.changelogs = append(r.changelogs, &changelogPartition{TopicPartition: tp, Store: st, r: r, format: changelog.FormatOf(st.Info)})
	}
	return r
}

func (r *replica) promote() {
	r.updateView(func(v *view) { v.role = host.Loading })
	close(r.promotion)
}

func (r *replica) promoted() bool { return closed(r.promotion) }

// run is the replica's goroutine.
func (r *replica) run(before *replica) (err error) {
	defer close(r.closed)
	if before != nil {
		<-before.closed
	}
	defer func() {
		if r.ctx.Err() != nil {
			err = nil
		} else {
			r.s.fail(err) // The loop must not use it while it closes.
		}
		if closeErr := r.close(); closeErr != nil {
			r.s.cfg.Logger.Warn("a task did not close cleanly, so its next start may replay more of its changelog", "task", r.String(), "cause", closeErr)
		}
	}()
	began := time.Now()
	if err := r.open(); err != nil {
		return err
	}
	opened := time.Now()
	r.follow()
	if err := r.standBy(); err != nil {
		return err
	}
	from, err := r.prepareActive()
	if err != nil {
		return err
	}
	r.unfollow()
	r.s.cfg.Logger.Debug("a task is ready", "task", r.String(), "opening", opened.Sub(began), "following", time.Since(opened))
	r.s.mail.post(func() error { return r.s.activate(r, from) })
	<-r.ctx.Done()
	return nil
}

// newTask builds the task of a stage.
func (r *replica) newTask(stage *graph.Stage) *stageTask {
	s, t := r.s, &stageTask{r: r, stage: stage}
	env := task.Env{
		Context: r.ctx, Partition: r.Partition, Transport: t, Pace: &s.pace, Original: r.original, CacheBytes: s.builder.CacheShare(1),
		Wake: func() {
			t.woken.Store(true)
			r.wake()
		},
	}
	switch {
	case stage.Global():
		env.Partition = 0
	case len(stage.Inputs) > 0:
		for _, name := range s.AlignmentPeers(stage, r.Partition) {
			t.peers = append(t.peers, s.progressLog.Cell(name))
		}
		env.Group = s.builder.WatermarkGroup(len(t.peers))
		t.others = env.Group.RemoteTasks()
	}
	t.Task = s.builder.Build(stage, env, func(out *graph.Output) any { return out.EncodeTo(t.newOutput(out.Topic)) })
	return t
}

func (r *replica) task(stage int) *stageTask {
	for _, t := range r.tasks {
		if t.stage.ID == stage {
			return t
		}
	}
	return nil
}

func (t *stageTask) attach(restored bool) error {
	if t.backend == nil {
		return nil
	}
	return t.r.s.backends.Attach(t.State, t.backend, restored)
}

// refresh builds the stage tasks anew if they may remember what the Disk no longer holds.
func (r *replica) refresh() error {
	if !r.outdated {
		return nil
	}
	r.outdated = false
	for i, old := range r.tasks {
		old.State.ReleaseBudget()
		r.tasks[i] = r.newTask(old.stage)
		r.tasks[i].backend = old.backend
		if err := r.tasks[i].attach(true); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) wake() {
	r.woken.Store(true)
	r.s.mail.wake()
}

// close keeps the state in a checkpoint, unless it has changes that were not committed.
func (r *replica) close() error {
	r.cancel()
	r.unfollow()
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.saveLast()
	deadline := time.Now().Add(r.s.cfg.StopTimeout)
	for _, t := range r.tasks {
		t.AwaitCalls(deadline)
		if t.State.ReleaseBudget(); t.backend != nil {
			err = errors.Join(err, t.backend.Close())
		}
	}
	r.tasks, r.active = nil, false
	r.updateView(func(v *view) { v.tasks = nil })
	return err
}
