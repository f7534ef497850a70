package op

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/task"
)

// Async maps records by calls that run beside the task. Calls in progress are
// not state: a snapshot waits for them.
type Async[K comparable, V, W any] struct {
	Call    func(context.Context, K, V) (W, error)
	Timeout time.Duration

	// Slots has a token for each call in progress, in all the operator's tasks.
	Slots chan struct{}
}

// backlog is how many records a task keeps for each slot, so that results that
// wait for an earlier one of their key do not leave the slots unused.
const backlog = 4

type asyncTask[K comparable, V, W any] struct {
	Async[K, V, W]
	op  *task.Op
	out *task.Outlet[K, W]

	finished chan *asyncCall[K, V, W] // has room for all that are pending
	pending  map[*asyncCall[K, V, W]]struct{}
	newest   map[K]*asyncCall[K, V, W]
	quota    task.Quota // of pending
}

type asyncCall[K comparable, V, W any] struct {
	task.Record[K, V]

	// Whoever sets decided writes the outcome, and then hands the call to the task.
	decided atomic.Bool
	result  W
	err     error

	done, waits bool // the task has the outcome; an earlier call of its key is pending
	next        *asyncCall[K, V, W]
}

// Build adds the operator to o's task, and returns its input.
func (a Async[K, V, W]) Build(o *task.Op, out *task.Outlet[K, W]) task.Emit[K, V] {
	t := &asyncTask[K, V, W]{
		Async: a, op: o, out: out, finished: make(chan *asyncCall[K, V, W], backlog*cap(a.Slots)),
		pending: map[*asyncCall[K, V, W]]struct{}{}, newest: map[K]*asyncCall[K, V, W]{},
	}
	t.quota = o.Pace.Quota(cap(t.finished), cap(t.finished))
	o.OnAdvance(t.advance)
	o.OnDrain(func() { t.await(0) })
	return t.start
}

func (t *asyncTask[K, V, W]) start(k K, v V, m *task.Meta) {
	t.await(t.quota.Size() - 1)
	c := &asyncCall[K, V, W]{Record: task.Record[K, V]{Key: k, Value: v, Meta: *m}}
	if before := t.newest[k]; before != nil {
		before.next, c.waits = c, true
	}
	t.newest[k], t.pending[c] = c, struct{}{}
	t.op.Calls.Go(func() { t.run(c) })
	if t.op.Wake == nil {
		t.await(0)
	}
}

// run makes a call, on a goroutine of its own.
func (t *asyncTask[K, V, W]) run(c *asyncCall[K, V, W]) {
	select {
	case t.Slots <- struct{}{}:
		defer func() { <-t.Slots }()
	case <-t.op.Context.Done():
		return
	}
	ctx, cancel := context.WithTimeout(t.op.Context, t.Timeout)
	defer cancel()
	var result W
	err := errors.New("the function ended its goroutine without returning")
	expire := func() {
		var none W
		t.deliver(c, none, fmt.Errorf("the call took more than %v: %w; raise Async.Timeout if that is too little", t.Timeout, ctx.Err()))
	}
	// A function that ignores its context keeps its slot, but not its record.
	stop := context.AfterFunc(ctx, expire)
	defer func() {
		if r := recover(); r != nil {
			err = &task.Panic{Value: r, Stack: string(debug.Stack())}
		}
		if stop(); ctx.Err() != nil {
			expire()
		} else {
			t.deliver(c, result, err)
		}
	}()
	if ctx.Err() == nil {
		result, err = t.Call(ctx, c.Key, c.Value)
	}
}

func (t *asyncTask[K, V, W]) deliver(c *asyncCall[K, V, W], result W, err error) {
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
func (t *asyncTask[K, V, W]) await(n int) {
	for len(t.pending) > n {
		// The batch may take long yet, and what it has emitted need not wait for it.
		if len(t.finished) == 0 && t.op.Wake != nil {
			if err := t.op.Flush(); err != nil {
				task.Abort(err)
			}
		}
		select {
		case c := <-t.finished:
			t.op.Beat()
			t.emit(c)
		case <-t.op.Context.Done():
			stopIfCancelled(t.op.Context)
		}
	}
}

// emit passes on c, if its turn has come, and those of its key that waited for it.
func (t *asyncTask[K, V, W]) emit(c *asyncCall[K, V, W]) {
	defer t.op.Detach()()
	for c.done = true; c.done && !c.waits; c = c.next {
		delete(t.pending, c)
		if err := Failure(t.op.Context, c.err, nil); err != nil {
			task.Fail(t.op, err, c.Key, c.Value, &c.Meta)
		} else {
			t.out.Emit(c.Key, c.result, &c.Meta)
		}
		if c.next == nil {
			delete(t.newest, c.Key)
			return
		}
		c.next.waits = false
	}
}

// advance keeps the watermark at or below the one that each pending record came
// with, so that the wait makes none of them late.
func (t *asyncTask[K, V, W]) advance(in []int64) int64 {
	for len(t.finished) > 0 {
		t.emit(<-t.finished)
	}
	watermark := in[0]
	for c := range t.pending {
		watermark = min(watermark, c.Watermark)
	}
	return watermark
}
