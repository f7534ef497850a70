package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// JoinTable joins each record of a stream to the table's row of the same key,
// and leaves out the records that have none. If the table is versioned, that is
// the row that was valid at the record's time. Updates of the table emit nothing.
//
// By default a record is looked up at once, and the sources of both inputs are
// read in time order. See [Waiting] and [Grace] for inputs that are out of order,
// and [OutsideHistory] for the records that come too late for the table.
func JoinTable[K comparable, V, W, R any](s Stream[K, V], t Table[K, W], join func(key K, v V, row W) R, options ...JoinOption) Stream[K, R] {
	st := newStep(s.flow.graph, "JoinTable", options)
	st.need(join != nil, "join")
	return joinTable(st, s, t, true, func(k K, v V, row state.Maybe[W]) R { return join(k, v, row.Value) })
}

// LeftJoinTable is like [JoinTable], but keeps the records that have no row.
func LeftJoinTable[K comparable, V, W, R any](s Stream[K, V], t Table[K, W], join func(key K, v V, row Optional[W]) R, options ...JoinOption) Stream[K, R] {
	st := newStep(s.flow.graph, "LeftJoinTable", options)
	st.need(join != nil, "join")
	return joinTable(st, s, t, false, func(k K, v V, row state.Maybe[W]) R { return join(k, v, Optional[W](row)) })
}

type joinSettings struct {
	waiting bool
	grace   Optional[time.Duration]
}

// Waiting makes a join hold each record, in state, until the table's watermark
// has passed the record's time. The record then meets the right version however
// the inputs interleave, and none is dropped as late. The table must be
// versioned, and both inputs need a [Watermark].
func Waiting() JoinOption { return setting(func(s *settings) { s.waiting = true }) }

// Grace makes a join hold each record, in state, until the stream's highest
// timestamp is d past it, so that the table's updates have that long to arrive.
// A record that is already further behind is joined at once. The table must be
// versioned, with a History of at least d. Unlike [Waiting] it needs no
// watermarks, and its results can depend on how the inputs interleave.
func Grace(d time.Duration) JoinOption { return setting(func(s *settings) { s.grace = Some(d) }) }

// checkHolding checks the options that make a join hold records, and returns the grace.
func checkHolding[K comparable, W any](st *step, t Table[K, W]) (grace int64) {
	grace = st.millis("the Grace", st.grace.Value, 0)
	switch {
	case st.waiting && st.grace.Present:
		st.buildError("it has both Waiting and Grace; keep Waiting if both inputs have watermarks, and Grace if not")
	case !t.versioned && st.waiting:
		st.buildError("a Waiting join needs a versioned table, and %q is not one; %s", t.flow.lineage, t.whyUnversioned())
	case !t.versioned:
		st.buildError("a join with Grace needs a versioned table, and %q is not one; %s", t.flow.lineage, t.whyUnversioned())
	case grace > t.history:
		st.buildError("the Grace of %v is longer than the History of %q, %v, so a record's version could expire while it waits; shorten the one or lengthen the other",
			st.grace.Value, t.flow.lineage, time.Duration(t.history)*time.Millisecond)
	}
	return grace
}

func joinTable[K comparable, V, W, R any](st *step, s Stream[K, V], t Table[K, W], inner bool, join func(K, V, state.Maybe[W]) R) Stream[K, R] {
	st.Stateful, st.Waits, st.Ordered = true, st.waiting, !st.waiting
	name := s.flow.lineage + "-join-" + t.flow.lineage
	var buffer state.Schema[K, V]
	var grace int64
	if st.waiting || st.grace.Present {
		grace, st.Holds = checkHolding(st, t), true
		buffer = schemaOf[K, V](st, st.ownStore(name), nil, s.codec)
	}
	t = colocate(st, t, s.flow, name)

	in := connect(st, s.flow)
	connect(st, t.flow)
	st.Inputs[1].SideInput, st.Inputs[1].Lookup, st.Transient = !st.waiting, true, true
	out, late := output[K, R](st, s.flow), output[K, V](st, s.flow)
	out.scattered, late.scattered, late.secondary = false, false, true
	out.late = lateLookups[K, V]{s.flow.port, late}
	st.Build = func(o *task.Op) {
		table := t.view.In(o.Task)
		emit := op.DivertExpired(o, table, late.port.In(o.Task), op.JoinTable(o, table, inner, join, out.port.In(o.Task)))
		switch {
		case st.waiting:
			emit = op.Wait(o, buffer, table, emit)
		case st.grace.Present:
			emit = op.Delay(o, buffer, grace, emit)
		default:
			o.OnAdvance(func(in []int64) int64 { return in[0] })
		}
		in.Subscribe(o.Task, emit)
	}
	st.add()
	return Stream[K, R]{flow: out}
}
