package kafka

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
)

// A worker is what an active replica has besides its state. The loop has it
// between batches, and lends it to one goroutine for each.
type worker struct {
	inputs []*input
	global *globalReader // nil if it joins no global table
	sweeps []*sweep      // come before all else
	now    time.Time

	// These say when it next has work.
	woken   atomic.Bool
	more    bool
	alarm   int64
	news    int64 // the version of the ledger that it has heard
	listens bool
	served  int64 // when it last had its turn

	// These say what it has done since its last commit. It has stirred if more
	// than the wall clock has moved it.
	ran, stirred, produced bool
	awaiting               []func() // the queries of committed state

	worked, workedAtCommit uint64 // as by [task.Task.Worked]

	entry    entry
	recorded []byte // the entry at the last commit
	fields   []field
	cut      cutState
}

// A field is a name in the ledger, and how a task gives its numbers.
type field struct {
	name string
	save func(dst []int64) []int64
}

// resume gives the parts the positions, watermarks and clocks of their last commit.
func (r *replica) resume(from *start) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		return context.Cause(r.ctx)
	}
	if err := r.refresh(); err != nil {
		return err
	}
	for _, c := range r.changelogs {
		c.restored = c.next.Load()
	}
	r.sweeps = from.sweeps
	for _, p := range r.parts {
		p.State.SetJournal(r.newJournal(p))
		p.resumeScalars()
		p.resumeLinks()
		if err := p.resumeInputs(from); err != nil {
			return err
		}
		p.resumeReading()
		p.resumeStopping()
		p.due = true
	}
	if r.global, err = r.readGlobals(); err != nil {
		return err
	}
	r.active, r.more, r.stirred, r.news = true, true, true, -1
	r.listens = r.listens || r.s.cfg.Bounded
	r.cut.next = r.s.active
	if len(r.changelogs) > 0 && !r.saving() {
		r.share(r.claim)
	}
	r.publish(true)
	return nil
}

func (r *replica) keep(name string, save func(dst []int64) []int64) {
	r.fields = append(r.fields, field{name, save})
}

func (p *part) resumeScalars() {
	scalars := p.State.Scalars()
	for _, scalar := range slices.Sorted(maps.Keys(scalars)) {
		name, value := p.r.s.names.clockName(scalar, p.r.partition), scalars[scalar]
		if saved := p.r.s.ledger.get(name); len(saved) > 0 {
			*value = saved[0]
		}
		p.r.keep(name, func(dst []int64) []int64 { return append(dst, *value) })
	}
}

// work runs the task, for at least one batch, until it has no more to do or the time is up.
func (r *replica) work(until time.Time) error {
	for first := true; first || r.more && r.now.Before(until) && !r.s.pace.Yields(); first = false {
		if err := r.step(first); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) step(first bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		return context.Cause(r.ctx)
	}
	defer state.Recover(&err)
	r.now, r.more, r.alarm = time.Now(), false, state.End
	if len(r.sweeps) > 0 {
		return r.sweepBatch()
	}
	if err := r.global.receive(); err != nil {
		return err
	}
	if first {
		if err := r.followCut(); err != nil {
			return err
		}
	}
	parts := r.unfinished()
	for _, p := range parts {
		if err := p.step(first); err != nil {
			return err
		}
	}
	r.more = r.more || len(parts) < len(r.parts)
	for _, p := range r.parts {
		if p.phase == running {
			r.alarm = min(r.alarm, p.Alarm())
		}
	}
	r.stirred = r.stirred || r.produced
	r.publish(false)
	return nil
}

// step does one batch of a part, if it has any reason to.
func (p *part) step(first bool) error {
	r := p.r
	if p.held && !p.Unfinished() {
		// It can stop for a cut or the end before more is due.
		if err := p.approach(); err != nil {
			return err
		}
		p.held, p.due = p.Unfinished(), true
	}
	if p.phase == running {
		if first {
			p.listen()
		}
		readable := !p.held && p.load()
		if p.due || p.held || readable || p.woken.Swap(false) || p.Alarm() <= r.now.UnixMilli() {
			paused := p.Paused()
			if err := p.run(func() { p.read(readable) }); err != nil {
				return err
			}
			r.more = r.more || readable || p.held || paused && !p.Paused()
		}
	}
	return p.approach()
}

// run does work in the task, and passes what it made on to the rest of the unit.
func (p *part) run(work func()) error {
	p.due, p.r.ran = false, true
	p.inRun, p.Began = true, p.r.now.UnixMilli()
	before := p.Worked()
	err := p.Run(p.clock(), work)
	p.inRun = false
	if p.r.worked += p.Worked() - before; err != nil {
		return err
	}
	if p.Unfinished() {
		p.held, p.r.more, p.r.stirred = true, true, true
	}
	return p.flushNearby()
}

// drain has a part emit all that it keeps outside its stores.
func (p *part) drain() error {
	if err := p.run(p.Drain); err != nil {
		return err
	}
	p.Busy(p.Began)
	defer p.Busy(state.End)
	return p.Flush()
}

// prepare writes all that the task has changed, and makes its entry for the ledger.
func (r *replica) prepare() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		return context.Cause(r.ctx)
	}
	defer state.Recover(&err)
	r.now = time.Now()
	for _, p := range r.parts {
		if p.phase != running {
			continue
		}
		paused := p.Paused()
		if err := p.drain(); err != nil {
			return err
		}
		r.more, r.alarm = r.more || paused && !p.Paused(), min(r.alarm, p.Alarm())
	}
	for _, p := range r.parts {
		p.Busy(r.now.UnixMilli())
		p.State.Commit()
		p.Busy(state.End)
	}
	r.entry = r.entry.reset()
	var numbers []int64
	for _, f := range r.fields {
		numbers = f.save(numbers[:0])
		r.entry = r.entry.add(f.name, numbers...)
	}
	return nil
}

// settle follows a commit, which had the marks of the tasks that had changed.
func (r *replica) settle(marks map[place]mark) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		return context.Cause(r.ctx)
	}
	for _, in := range r.inputs {
		if m, ok := marks[in.place]; ok && !in.global {
			in.committed = m
		}
	}
	r.ran, r.stirred, r.produced = false, false, false
	for _, answer := range r.awaiting {
		answer()
	}
	r.awaiting = nil
	r.publish(true)
	if r.cut.id != 0 {
		r.wake() // It may be waiting to be committed.
	}
	return r.saveIfDue()
}
