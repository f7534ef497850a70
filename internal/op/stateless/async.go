package stateless

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Async maps records by calls that run beside the task. Calls in progress are
// not state: a snapshot waits for them.
type Async struct {
	Function
	Timeout time.Duration

	// Slots has a token for each call in progress, in all the operator's tasks.
	Slots chan struct{}
}

// backlog is how many records a task keeps for each slot, so that results that
// wait for an earlier one of their key do not leave the slots unused.
const backlog = 4

type asyncTask struct {
	Async
	op  *task.Op
	out *task.Outlet

	finished chan *asyncCall // has room for all that are pending
	pending  map[*asyncCall]struct{}
	newest   map[any]*asyncCall // by key
	quota    task.Quota         // of pending
}

type asyncCall struct {
	task.Held
	id any // its Key

	// Whoever sets decided writes the outcome, and then hands the call to the task.
	decided atomic.Bool
	result  types.Ptr
	err     error

	done, waits bool // the task has the outcome; an earlier call of its key is pending
	next        *asyncCall
}

// Build adds the operator to o's task, and returns its input.
func (a Async) Build(o *task.Op, out *task.Outlet) task.Consumer {
	t := &asyncTask{
		Async: a, op: o, out: out, finished: make(chan *asyncCall, backlog*cap(a.Slots)),
		pending: map[*asyncCall]struct{}{}, newest: map[any]*asyncCall{},
	}
	t.quota = o.Pace.Quota(cap(t.finished), cap(t.finished))
	o.OnAdvance(t.advance)
	o.OnDrain(func() { t.await(0) })
	return task.EachRecord(t.start)
}

func (t *asyncTask) start(k, v types.Ptr, m *task.Meta) {
	t.await(t.quota.Size() - 1)
	c := &asyncCall{Held: task.Hold(t.In.Value, v, m), id: t.In.Key.Any(k)}
	c.Key = t.In.Key.Box(k)
	if before := t.newest[c.id]; before != nil {
		before.next, c.waits = c, true
	}
	t.newest[c.id], t.pending[c] = c, struct{}{}
	t.op.Calls.Go(func() { t.run(c) })
	if t.op.Wake == nil {
		t.await(0)
	}
}

// run makes a call, on a goroutine of its own.
func (t *asyncTask) run(c *asyncCall) {
	select {
	case t.Slots <- struct{}{}:
		defer func() { <-t.Slots }()
	case <-t.op.Context.Done():
		return
	}
	ctx, cancel := context.WithTimeout(t.op.Context, t.Timeout)
	defer cancel()
	result := t.Result.New()
	err := errors.New("the function ended its goroutine without returning")
	expire := func() {
		t.deliver(c, nil, fmt.Errorf("the call took more than %v: %w; raise Async.Timeout if that is too little", t.Timeout, ctx.Err()))
	}
	// A function that ignores its context keeps its slot, but not its record.
	stop := context.AfterFunc(ctx, expire)
	defer func() {
		if stop(); ctx.Err() != nil {
			expire()
		} else {
			t.deliver(c, result, err)
		}
	}()
	if ctx.Err() == nil {
		if panicked := state.Try(func() { err = t.Fallible(ctx, result, c.Key, c.Value) }); panicked != nil {
			err = panicked
		}
	}
}

func (t *asyncTask) deliver(c *asyncCall, result types.Ptr, err error) {
	if c.decided.Swap(true) {
		return
	}
	c.result, c.err = result, err
	t.finished <- c
	if t.op.Wake != nil {
		t.op.Wake()
	}
}

// await emits results until at most n records are pending.
func (t *asyncTask) await(n int) {
	for len(t.pending) > n {
		// The batch may take long yet, and what it has emitted need not wait for it.
		if len(t.finished) == 0 && t.op.Wake != nil {
			t.out.Flush()
			if err := t.op.Flush(); err != nil {
				task.Abort(err)
			}
		}
		select {
		case c := <-t.finished:
			t.op.Beat()
			t.emit(c)
		case <-t.op.Context.Done():
			task.StopIfCancelled(t.op.Context)
		}
	}
}

// emit passes on c, if its turn has come, and those of its key that waited for it.
func (t *asyncTask) emit(c *asyncCall) {
	for c.done = true; c.done && !c.waits; c = c.next {
		delete(t.pending, c)
		if err := task.Failed(t.op.Context, c.err, nil); err != nil {
			t.op.Fail(err, t.In, c.Key, c.Value, &c.Meta)
		} else {
			t.out.Emit(c.Key, c.result, &c.Meta)
		}
		if c.next == nil {
			delete(t.newest, c.id)
			return
		}
		c.next.waits = false
	}
}

// advance keeps the watermark at or below the one that each pending record came
// with, so that the wait makes none of them late.
func (t *asyncTask) advance(in []int64) int64 {
	for len(t.finished) > 0 {
		t.emit(<-t.finished)
	}
	watermark := in[0]
	for c := range t.pending {
		watermark = min(watermark, c.Watermark)
	}
	return watermark
}
