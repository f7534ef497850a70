// Package worker runs this instance's copy of one task: as a standby, and then as the
// task itself, whose stages it takes through batches, commits and barriers.
package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/input"
	"github.com/millrace-streams/millrace/kafka/internal/membership"
	"github.com/millrace-streams/millrace/kafka/internal/output"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/reshuffle"
	"github.com/millrace-streams/millrace/kafka/internal/restore"
	"github.com/millrace-streams/millrace/kafka/internal/routine"
	"github.com/millrace-streams/millrace/kafka/internal/table"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// An Env is what the replicas of a session need.
type Env struct {
	*app.Env
	Session    *routine.Group
	Producer   *txn.Producer
	Reshuffles *reshuffle.Detector
	Group      *membership.Membership
	States     *restore.Manager
	Barriers   *barrier.Tracker
	Origins    *bound.Origins
	Pace       *task.Pace
	WorkDir    string
	Loop       Loop
}

// A Loop is the goroutine of a session that runs its active replicas and commits.
// Any goroutine may call these.
type Loop interface {
	// Wake has it look for work.
	Wake()
	// RecordMetadata returns once it has recorded the application's metadata, as the
	// owner of the first task since so many missed generations.
	RecordMetadata(ctx context.Context, missed int) error
	// Activate has it set a replica that has caught up to work.
	Activate(*Replica, *Start)
	// CommitDocument has it add a document of the progress log to a commit.
	CommitDocument(key string, v any)
	// CommitAsOwner returns once it has committed a document, as the owner of the task of
	// ctx since so many missed generations.
	CommitAsOwner(ctx context.Context, missed int, key string, v any) error
}

// A Replica is this instance's copy of one task of the group. It opens a
// checkpoint and follows the changelogs, as a standby. If it is promoted, it
// catches up and becomes active. It never goes back: a new one takes its place.
//
// The loop has an active one between batches, and lends it to one goroutine for each.
type Replica struct {
	app.Task
	Inputs *input.Set
	Served int64 // the loop's note of when it last had its turn

	env    *Env
	cancel context.CancelFunc
	closed chan struct{}

	sources *bound.Sources
	sinks   *bound.Sinks
	leaving bool // its next commit is its last

	// mu is held for each batch, so that a query can come between two.
	mu              sync.Mutex
	state           *restore.State
	tasks           []*stageTask            // by stage of the subtopology, while the state is open
	reconciliations []*table.Reconciliation // come before all else
	barrier         *barrier.Task
	awaiting        []func() // the queries of committed state

	// These say when it next has work.
	woken        atomic.Bool
	nextTimer    int64
	progressSeen int64 // the version of the progress log that it has read

	worked, workedAtCommit uint64 // as by [task.Task.Worked]
	entry                  progress.Entry
	recorded               []byte // the entry at the last commit
	shuffled               bool

	noteMu sync.Mutex
	view   view
}

// A stageTask is one stage of a replica.
type stageTask struct {
	*task.Task
	r      *Replica
	stage  *graph.Stage
	others task.RemoteTasks // of its group of sources
	sinks  sink.Task
	sending

	// These are set once it is active.
	sources *source.Task // nil unless it reads any
	reader  *input.Reader
	stop    *barrier.Stage
	ends    map[admin.TopicPartition]int64 // of its inputs, once all that is upstream has stopped

	inRun bool
	// held keeps its wall clock still, from when it yields until it may read again.
	// Timers that set themselves anew could otherwise keep it from ever finishing.
	held bool
}

// New returns a standby, which does nothing until [Replica.Run].
func New(env *Env, id plan.TaskID) *Replica {
	r := &Replica{Task: app.Task{TaskID: id}, env: env, closed: make(chan struct{}), view: view{role: job.Standby}}
	r.Context, r.cancel = context.WithCancel(env.Session.Context())
	r.sources, r.sinks = bound.NewSources(env.Env, id, env.Origins), bound.NewSinks(env.Env, id.String(), env.Plan.SinksOf(id.Subtopology))
	r.state = env.States.NewState(r.Context, id, &r.mu, r.build)
	r.Inputs = input.NewSet(&input.Env{Env: env.Env, Session: env.Session, Producer: env.Producer, Reshuffles: env.Reshuffles}, &r.Task)
	return r
}

// Promote has the replica catch up and become active.
func (r *Replica) Promote() {
	r.updateView(func(v *view) { v.role = job.Loading })
	r.state.Promote()
}

// Promoted reports whether the replica is no standby.
func (r *Replica) Promoted() bool { return r.state.Promoted() }

// Retire ends the replica, which closes by itself.
func (r *Replica) Retire() { r.cancel() }

// Retired reports whether the replica has ended, though it may still be closing.
func (r *Replica) Retired() bool { return r.Context.Err() != nil }

// Closed reports whether [Replica.Run] has returned.
func (r *Replica) Closed() bool {
	select {
	case <-r.closed:
		return true
	default:
		return false
	}
}

// SetWarming says whether a standby is to take its task over once it keeps up.
func (r *Replica) SetWarming(warming bool) { r.askIfWarm(func(v *view) { v.warming = warming }) }

// askIfWarm asks for the task once the replica is both ready and warming.
func (r *Replica) askIfWarm(change func(*view)) {
	var warm bool
	r.updateView(func(v *view) {
		change(v)
		if warm = v.ready && v.warming; warm {
			v.warming = false
		}
	})
	if warm {
		r.env.Group.Rejoin()
	}
}

// Run is the replica's goroutine. It waits for the one before it, if any, to close.
func (r *Replica) Run(before *Replica) (err error) {
	defer close(r.closed)
	if before != nil {
		<-before.closed
	}
	defer func() {
		if r.Retired() {
			err = nil
		} else {
			r.env.Session.Fail(err) // The loop must not use it while it closes.
		}
		if closeErr := r.close(); closeErr != nil {
			r.env.Logger.Warn("a task did not close cleanly, so its next start may replay more of its changelog", "task", r.String(), "cause", closeErr)
		}
	}()
	began := time.Now()
	if err := r.state.Open(); err != nil {
		return err
	}
	opened := time.Now()
	r.state.Follow()
	if err := r.state.StandBy(func() { r.askIfWarm(func(v *view) { v.ready = true }) }); err != nil {
		return err
	}
	from, err := r.prepareActive()
	if err != nil {
		return err
	}
	r.state.Unfollow()
	r.env.Logger.Debug("a task is ready", "task", r.String(), "opening", opened.Sub(began), "following", time.Since(opened))
	r.env.Loop.Activate(r, from)
	<-r.Context.Done()
	return nil
}

// build builds the stage tasks anew, and returns their stores.
func (r *Replica) build() (stores []*state.Set) {
	r.tasks = nil
	for _, stage := range r.Stages {
		t := r.newTask(stage)
		r.tasks, stores = append(r.tasks, t), append(stores, t.State)
	}
	return stores
}

// newTask builds the task of a stage.
func (r *Replica) newTask(stage *graph.Stage) *stageTask {
	s, builder, t := r.env, r.env.Builder(), &stageTask{r: r, stage: stage}
	env := task.Env{
		Context: r.Context, Partition: r.Partition, Transport: t, Pace: s.Pace, Original: r.Inputs.Original, CacheBytes: builder.CacheShare(1),
		Discovered: r.sources.Origin,
		Wake: func() {
			t.woken.Store(true)
			r.Wake()
		},
	}
	switch {
	case stage.Global():
		env.Partition = 0
	case len(stage.Inputs) > 0:
		for _, name := range s.Plan.AlignmentPeers(stage, r.Partition) {
			t.peers = append(t.peers, s.Progress.Cell(name))
		}
		env.Group = builder.WatermarkGroup(len(t.peers))
		t.others = env.Group.RemoteTasks()
	}
	sender := &output.Sender{Context: s.Session.Context(), Plan: r.env.Plan, Producer: s.Producer, Owner: &r.Task, Stage: stage}
	t.Task = builder.Build(stage, env, func(out *graph.Output) task.Consumer {
		switch to := s.Plan.Bound.Sinks[out.Topic]; {
		case to == nil:
			return out.EncodeTo(sender.NewWriter(out))
		case sender.Muted():
			return func(*task.Batch, types.Selection) {}
		default:
			write := t.sinks.Add(to, out)
			return func(b *task.Batch, rows types.Selection) {
				r.Produced = true
				write(b, rows)
			}
		}
	})
	sender.Task, t.sinks.Task = t.Task, t.Task
	return t
}

func (r *Replica) task(stage int) *stageTask {
	for _, t := range r.tasks {
		if t.stage.ID == stage {
			return t
		}
	}
	return nil
}

// Wake gives the replica a turn. Any goroutine may call it.
func (r *Replica) Wake() {
	r.woken.Store(true)
	r.env.Loop.Wake()
}

// close keeps the state in a checkpoint, unless it has changes that were not committed.
func (r *Replica) close() error {
	r.cancel()
	r.state.Unfollow()
	r.mu.Lock()
	defer r.mu.Unlock()
	err := errors.Join(r.sources.Close(), r.sinks.Close(), r.state.SaveLast(r.Ran))
	deadline := time.Now().Add(r.env.Settings.StopTimeout)
	for _, t := range r.tasks {
		t.AwaitCalls(deadline)
	}
	err, r.tasks = errors.Join(err, r.state.Close()), nil
	r.updateView(func(v *view) { v.tasks = nil })
	return err
}
