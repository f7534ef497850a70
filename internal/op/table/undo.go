package table

import (
	"fmt"
	"strconv"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// An undoLog recovers an accumulator that a function has changed in place before
// it failed.
//
// A small accumulator is copied for each call. Doing that to one that grows would
// take quadratic time, so a large one is copied only now and then, and the calls
// since are logged. After a failure they are made again, on the copy.
type undoLog struct {
	*Fold
	label string

	histories map[string]*history // by the encoding of a key and a Slot
	bytes     int                 // of their copies, which their logs do not exceed

	id      []byte
	scratch types.Ptr // an accumulator
}

const (
	smallAccumulator = 1 << 10  // bytes
	maxUndoBytes     = 32 << 20 // of copies, unless one alone is more
	loggedCallBytes  = 32       // the least that a call is taken to weigh
)

// A history is a copy of an accumulator, and the calls that lead from it to last.
type history struct {
	id          string
	base, last  types.Ptr
	calls       []loggedCall
	bytes, room int // of base, and what is left of that for calls
}

type loggedCall struct {
	change udf.Func3
	value  types.Ptr
}

func newUndoLog(o *task.Op, f *Fold) *undoLog {
	u := &undoLog{Fold: f, label: o.Label, histories: map[string]*history{}, scratch: f.Acc.New()}
	// A snapshot encodes each accumulator that has changed, which costs more than a new copy.
	o.OnDrain(u.reset)
	return u
}

func (u *undoLog) reset() {
	clear(u.histories)
	u.bytes = 0
}

// guard returns a function that changes its accumulator as change does or, if that panics,
// leaves it what it was.
func (u *undoLog) guard(change udf.Func3) udf.Func3 {
	return func(_, k, acc, v types.Ptr) { u.call(change, 0, k, acc, v) }
}

// call is what guard returns, for a function that holds so many bytes.
func (u *undoLog) call(change udf.Func3, holds int, k, acc, v types.Ptr) {
	h := u.historyOf(k, u.slot, acc)
	if h == nil {
		u.copy(u.scratch, acc)
		change(acc, k, u.scratch, v)
		return
	}
	logged := u.In.Value.Box(v)
	if u.Keep != nil {
		u.Keep(logged)
	}
	if err := state.Try(func() { change(acc, k, acc, v) }); err != nil {
		u.forget(h)
		u.Acc.Copy(acc, u.replay(k, h))
		panic(err)
	}
	u.Acc.Copy(h.last, acc)
	h.calls = append(h.calls, loggedCall{change, logged})
	if h.room -= loggedCallBytes + holds + u.In.Value.Weigh(logged); h.room < 0 {
		u.forget(h)
	}
}

// historyOf returns the history that ends in acc, or nil if acc is small.
func (u *undoLog) historyOf(k types.Ptr, at Slot, acc types.Ptr) *history {
	if h := u.find(k, at); h != nil {
		// The row may have been deleted or merged, or read again from the backend.
		if u.Acc.Identical(h.last, acc) {
			return h
		}
		u.forget(h)
	}
	bytes := u.Acc.Weigh(acc)
	if bytes <= smallAccumulator {
		return nil
	}
	if u.bytes+bytes > maxUndoBytes {
		u.reset()
	}
	h := &history{id: string(u.id), base: u.Acc.Box(acc), last: u.Acc.New(), bytes: bytes, room: bytes}
	u.Clone(h.base)
	u.histories[h.id] = h
	u.bytes += bytes
	return h
}

// find returns the history of a key and Slot, if any, and leaves their encoding in id.
func (u *undoLog) find(k types.Ptr, at Slot) *history {
	u.id = strconv.AppendBool(state.AppendTime(u.In.Key.Append(u.id[:0], k), at.Start), at.Whole)
	return u.histories[string(u.id)]
}

func (u *undoLog) move(k types.Ptr, from, to Slot) {
	h := u.find(k, from)
	if h == nil {
		return
	}
	if replaced := u.find(k, to); replaced != nil {
		u.forget(replaced)
	}
	delete(u.histories, h.id)
	h.id = string(u.id)
	u.histories[h.id] = h
}

func (u *undoLog) forget(h *history) {
	delete(u.histories, h.id)
	u.bytes -= h.bytes
}

func (u *undoLog) replay(k types.Ptr, h *history) types.Ptr {
	for _, c := range h.calls {
		if err := state.Try(func() { c.change(h.base, k, h.base, c.value) }); err != nil {
			task.Abort(fmt.Errorf("millrace: %s: the accumulator of key %v cannot be rebuilt after a failure, because the function has now failed for a value that it took before: %w\n\tnothing committed is lost: make it depend only on its arguments, and run again", u.label, u.In.Key.Any(k), err))
		}
	}
	return h.base
}
