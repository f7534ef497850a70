package op

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// An undoLog recovers an accumulator that a function has changed in place before
// it failed.
//
// A small accumulator is copied for each call. Doing that to one that grows would
// take quadratic time, so a large one is copied only now and then, and the calls
// since are logged. After a failure they are made again, on the copy.
type undoLog[K comparable, V, A any] struct {
	label string
	clone func(A) A
	keep  func(V) V
	size  func(*A) int
	weigh func(*V) int

	histories map[accumulator[K]]*history[K, V, A]
	bytes     int // of their copies, which their logs do not exceed

	acc   A // the arguments of size and weigh, which would otherwise escape
	value V
}

const (
	smallAccumulator = 1 << 10  // bytes
	maxUndoBytes     = 32 << 20 // of copies, unless one alone is more
	loggedCallBytes  = 32       // the least that a call is taken to weigh
)

// A slot tells the accumulators of one key apart.
type slot struct {
	start int64 // of the window
	whole bool  // as in paneState
}

var noWindow slot

type accumulator[K comparable] struct {
	key K
	at  slot
}

// A history is a copy of an accumulator, and the calls that lead from it to last.
type history[K comparable, V, A any] struct {
	base, last  A
	calls       []loggedCall[K, V, A]
	bytes, room int // of base, and what is left of that for calls
}

type loggedCall[K comparable, V, A any] struct {
	change func(K, A, V) A
	value  V
}

func newUndoLog[K comparable, V, A any](o *task.Op, clone func(A) A, keep func(V) V) *undoLog[K, V, A] {
	u := &undoLog[K, V, A]{
		label: o.Label, clone: clone, keep: keep, size: typeinfo.Sizer[A](), weigh: typeinfo.Sizer[V](),
		histories: map[accumulator[K]]*history[K, V, A]{},
	}
	// A snapshot encodes each accumulator that has changed, which costs more than a new copy.
	o.OnDrain(u.reset)
	return u
}

func (u *undoLog[K, V, A]) reset() {
	clear(u.histories)
	u.bytes = 0
}

// call returns what change makes of acc or, if it fails, what acc was.
func (u *undoLog[K, V, A]) call(change func(K, A, V) A, k K, at slot, acc A, v V) (A, error) {
	id := accumulator[K]{k, at}
	h := u.historyOf(id, acc)
	if h == nil {
		next, err := task.Try3(change, k, u.clone(acc), v)
		if err != nil {
			return acc, err
		}
		return next, nil
	}
	logged := v
	if u.keep != nil {
		logged = u.keep(v)
	}
	next, err := task.Try3(change, k, acc, v)
	if err != nil {
		u.forget(id, h)
		return u.replay(k, h), err
	}
	h.last, h.calls = next, append(h.calls, loggedCall[K, V, A]{change, logged})
	if h.room -= loggedCallBytes; u.weigh != nil {
		u.value = logged
		h.room -= u.weigh(&u.value)
	}
	if h.room < 0 {
		u.forget(id, h)
	}
	return next, nil
}

// mustCall is call in place, for a caller that expects the function's panic.
func (u *undoLog[K, V, A]) mustCall(change func(K, A, V) A, k K, at slot, acc *A, v V) {
	var err error
	if *acc, err = u.call(change, k, at, *acc, v); err != nil {
		panic(err)
	}
}

// historyOf returns the history that ends in acc, or nil if acc is small.
func (u *undoLog[K, V, A]) historyOf(id accumulator[K], acc A) *history[K, V, A] {
	u.acc = acc
	if h := u.histories[id]; h != nil {
		// The row may have been deleted or merged, or read again from the backend.
		if typeinfo.Identical(&h.last, &u.acc) {
			return h
		}
		u.forget(id, h)
	}
	if u.size == nil {
		return nil
	}
	bytes := u.size(&u.acc)
	if bytes <= smallAccumulator {
		return nil
	}
	if u.bytes+bytes > maxUndoBytes {
		u.reset()
	}
	h := &history[K, V, A]{base: u.clone(acc), bytes: bytes, room: bytes}
	u.histories[id] = h
	u.bytes += bytes
	return h
}

func (u *undoLog[K, V, A]) forget(id accumulator[K], h *history[K, V, A]) {
	delete(u.histories, id)
	u.bytes -= h.bytes
}

func (u *undoLog[K, V, A]) replay(k K, h *history[K, V, A]) A {
	acc := h.base
	for _, c := range h.calls {
		var err error
		if acc, err = task.Try3(c.change, k, acc, c.value); err != nil {
			task.Abort(fmt.Errorf("millrace: %s: the accumulator of key %v cannot be rebuilt after a failure, because the function has now failed for a value that it took before: %w\n\tnothing committed is lost: make it depend only on its arguments, and run again", u.label, k, err))
		}
	}
	return acc
}
