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
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A replica is this instance's copy of one task of the group. It opens a
// checkpoint and follows the changelogs, as a standby. If it is promoted, it
// catches up and becomes active. It never goes back: a new one takes its place.
type replica struct {
	slot
	s      *session
	ctx    context.Context // ends when it is retired
	cancel context.CancelFunc

	promotion  chan struct{} // closed when it is to become active
	closed     chan struct{}
	moved      chan struct{} // a token after each batch of changelog records
	changelogs []*changelog
	purged     map[place]int64 // the monitor's

	// mu is held for each batch, so that a query can come between two.
	mu        sync.Mutex
	parts     []*part // by stage of the unit; nil unless it is open
	following bool
	active    bool
	outdated  bool // the Disk has changed beneath the parts' stores
	saver
	worker

	noteMu sync.Mutex
	view   view
}

// A part is one stage of a replica.
type part struct {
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

// A changelog is one partition of a store's topic.
type changelog struct {
	place
	store
	r    *replica
	keys keyFormat

	// next is the offset after the last record that the state reflects.
	next atomic.Int64

	// parts has the large rows that it has only read some of.
	parts assembler

	// restored is what next was when the replica became active.
	restored int64
}

func newReplica(s *session, at slot) *replica {
	r := &replica{slot: at, s: s, promotion: make(chan struct{}), closed: make(chan struct{}), moved: make(chan struct{}, 1), purged: map[place]int64{}}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	r.view.role = host.Standby
	for _, st := range at.stores {
		r.changelogs = append(r.changelogs, &changelog{place: place{st.topic, int32(at.partition)}, store: st, r: r, keys: keyFormatOf(st.Info)})
	}
	return r
}

func (r *replica) promote() {
	r.note(func(v *view) { v.role = host.Loading })
	close(r.promotion)
}

func (r *replica) promoted() bool { return closed(r.promotion) }

// live is the replica's goroutine.
func (r *replica) live(before *replica) (err error) {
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
	from, err := r.takeOver()
	if err != nil {
		return err
	}
	r.unfollow()
	r.s.cfg.Logger.Debug("a task is ready", "task", r.String(), "opening", opened.Sub(began), "following", time.Since(opened))
	r.s.mail.post(func() error { return r.s.activate(r, from) })
	<-r.ctx.Done()
	return nil
}

// newPart builds the task of a stage.
func (r *replica) newPart(stage *graph.Stage) *part {
	s, p := r.s, &part{r: r, stage: stage}
	env := task.Env{
		Context: r.ctx, Logger: s.cfg.Logger, Partition: r.partition, State: state.NewSet(s.storeID), Transport: p, Pace: &s.pace,
		Origins: s.origins, Original: r.original, CacheBytes: int(s.cfg.CacheBytes), MaxAhead: s.cfg.MaxAhead.Milliseconds(),
		Output: func(topic string) any { return s.output(topic).EncodeTo(p.newOutput(topic)) },
		Wake: func() {
			p.woken.Store(true)
			r.wake()
		},
	}
	switch {
	case stage.Global():
		env.Partition = 0
	case len(stage.Inputs) > 0:
		for _, name := range s.standings(stage, r.partition) {
			p.peers = append(p.peers, s.ledger.cell(name))
		}
		if env.Group = new(task.WatermarkGroup); s.cfg.MaxLead > 0 && len(p.peers) > 0 {
			env.Group.Lead = max(s.cfg.MaxLead/int64(len(p.peers)), task.BatchSize)
		}
		p.others = env.Group.RemoteTasks()
	}
	p.Task = s.NewTask(stage, s.tasks, env)
	return p
}

func (r *replica) part(stage int) *part {
	for _, p := range r.parts {
		if p.stage.ID == stage {
			return p
		}
	}
	return nil
}

func (p *part) attach(restored bool) error {
	if p.backend == nil {
		return nil
	}
	s := p.r.s
	p.State.ShareBudget(s.budget)
	return p.State.Attach(p.backend, job.HalfBudget(s.cfg.MemoryBytes, s.cfg.CacheBytes)/int64(s.stateful()), restored)
}

// refresh builds the parts anew if they may remember what the Disk no longer holds.
func (r *replica) refresh() error {
	if !r.outdated {
		return nil
	}
	r.outdated = false
	for i, old := range r.parts {
		old.State.ReleaseBudget()
		r.parts[i] = r.newPart(old.stage)
		r.parts[i].backend = old.backend
		if err := r.parts[i].attach(true); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) wake() {
	r.woken.Store(true)
	r.s.mail.ring()
}

// close keeps the state in a checkpoint, unless it has changes that were not committed.
func (r *replica) close() error {
	r.cancel()
	r.unfollow()
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.saveLast()
	deadline := time.Now().Add(r.s.cfg.StopTimeout)
	for _, p := range r.parts {
		p.AwaitCalls(deadline)
		if p.State.ReleaseBudget(); p.backend != nil {
			err = errors.Join(err, p.backend.Close())
		}
	}
	r.parts, r.active = nil, false
	r.note(func(v *view) { v.tasks = nil })
	return err
}
