package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An External is a table outside the job. Its settings are those of a millrace.Lookup.
type External struct {
	Key *types.Type

	// Find answers for the first keys of a column.
	Find func(ctx context.Context, keys types.Ptr, answers []Answer) error

	MaxBatch, CacheRows  int
	Timeout, CacheFor    time.Duration
	NoCache, CacheMisses bool
	Err                  error
}

// An Answer is what an [External] has for a key. Its Row is nil if there is none.
type Answer struct {
	Row types.Ptr
	Err error
}

// heldPerKey is how many records may wait for each key of a call.
const heldPerKey = 4

// externalTask holds records back, in order, from the first whose row is not in the cache.
// It asks for their keys together, by the end of the task's Run at the latest. So no record
// is held when the watermark moves, and none is state.
type externalTask struct {
	Lookup
	External
	op  *task.Op
	out *task.Outlet
	key KeyFunc

	wanted, result types.Ptr // scratch
	held           []heldRecord
	quota          task.Quota // of held

	// keys are those of the next call, and asked has the place of each.
	keys  types.Column
	count int
	asked map[any]int

	cache rowCache
}

type heldRecord struct {
	task.Held
	answer Answer
	call   int // the place of its key in the call, or -1 if it has its answer
}

// BuildExternal returns the input that joins each record to the row which key picks from a table.
func (j Lookup) BuildExternal(o *task.Op, table External, key KeyFunc, out *task.Outlet) task.Consumer {
	t := &externalTask{
		Lookup: j, External: table, op: o, out: out, key: key, wanted: table.Key.New(), result: out.Shape().Value.New(),
		quota: o.Pace.Quota(1, heldPerKey*table.MaxBatch), keys: table.Key.NewColumn(table.MaxBatch), asked: map[any]int{},
		cache: rowCache{size: table.CacheRows},
	}
	o.OnAdvance(func(in []int64) int64 {
		t.flush()
		return in[0]
	})
	o.OnDrain(t.flush)
	return task.EachRecord(t.take)
}

func (t *externalTask) take(k, v types.Ptr, m *task.Meta) {
	r := heldRecord{call: -1}
	r.answer.Err = state.Try(func() {
		if !t.key(t.wanted, k, v) {
			return
		}
		id := t.Key.Any(t.wanted)
		row, cached := t.cache.get(id, t.op.Now)
		if r.answer.Row = row; !cached {
			r.call = t.ask(id)
		}
	})
	if r.call < 0 && len(t.held) == 0 {
		t.finish(k, v, m, r.answer)
		return
	}
	r.Held = task.Hold(t.In.Value, v, m)
	r.Key = t.In.Key.Box(k)
	if t.held = append(t.held, r); t.count == t.MaxBatch || len(t.held) >= t.quota.Size() {
		t.flush()
	}
}

// ask adds the wanted key to the next call.
func (t *externalTask) ask(id any) int {
	i, ok := t.asked[id]
	if !ok {
		i, t.asked[id] = t.count, t.count
		t.Key.Copy(t.keys.At(int32(i)), t.wanted)
		t.count++
	}
	return i
}

func (t *externalTask) finish(k, v types.Ptr, m *task.Meta, a Answer) {
	if a.Err != nil {
		t.op.Fail(a.Err, t.In, k, v, m)
	} else {
		t.emit(t.op, t.out, t.result, k, v, a.Row, m)
	}
}

func (t *externalTask) flush() {
	if len(t.held) == 0 {
		return
	}
	var answers []Answer
	for again := true; again; {
		answers, again = t.call()
	}
	for id, i := range t.asked {
		if a := answers[i]; !t.NoCache && a.Err == nil && (a.Row != nil || t.CacheMisses) {
			t.cache.put(id, a.Row, state.Add(t.op.Now, t.CacheFor.Milliseconds()))
		}
	}
	for i := range t.held {
		r := &t.held[i]
		if r.call >= 0 {
			r.answer = answers[r.call]
		}
		t.finish(r.Key, r.Value, &r.Meta, r.answer)
	}
	t.quota.Flushed(len(t.held))
	clear(t.held)
	clear(t.asked)
	t.held, t.count = t.held[:0], 0
}

// An outage is the error of a Find whose time ran out while its server was down. That is
// no fault of the records, so they wait, as they would for a sink.
type outage interface {
	error
	Outage()
}

// call asks on a goroutine of its own, so that even a function that ignores its context has a time limit.
func (t *externalTask) call() (_ []Answer, again bool) {
	ctx, cancel := context.WithTimeout(t.op.Context, t.Timeout)
	defer cancel()
	keys, answers, done := t.keys, make([]Answer, t.count), make(chan error, 1)
	t.op.Calls.Go(func() {
		err := errors.New("the function ended its goroutine without returning")
		defer func() { done <- err }()
		if panicked := state.Try(func() { err = t.Find(ctx, keys.Base, answers) }); panicked != nil {
			err = panicked
		}
	})
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done: // It may say what it was waiting for.
		case <-time.After(t.Timeout / 10):
			err, t.keys = ctx.Err(), t.Key.NewColumn(t.MaxBatch)
		}
	}
	if t.op.Beat(); err == nil {
		return answers, false
	}
	if task.StopIfCancelled(t.op.Context); ctx.Err() == nil {
		task.Abort(fmt.Errorf("%s: %w", t.op.Label, err))
	}
	if errors.As(err, new(outage)) {
		return nil, true
	}
	if !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	err = fmt.Errorf("the lookup took more than %v: %w; raise Lookup.Timeout if that is too little", t.Timeout, err)
	failed := make([]Answer, t.count)
	for i := range failed {
		failed[i].Err = err
	}
	return failed, false
}

// A rowCache keeps two generations of rows, and drops the older when the newer is full.
type rowCache struct {
	size         int
	newer, older map[any]cachedRow
}

type cachedRow struct {
	row     types.Ptr
	expires int64
}

func (c *rowCache) get(id any, now int64) (types.Ptr, bool) {
	found, ok := c.newer[id]
	if !ok {
		found, ok = c.older[id]
	}
	if !ok || now >= found.expires {
		return nil, false
	}
	return found.row, true
}

func (c *rowCache) put(id any, row types.Ptr, expires int64) {
	if _, replaces := c.newer[id]; !replaces && (c.newer == nil || len(c.newer) >= max(c.size/2, 1)) {
		c.newer, c.older = map[any]cachedRow{}, c.newer
	}
	delete(c.older, id)
	c.newer[id] = cachedRow{row, expires}
}
