package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// JoinTable joins each record of a stream to the table's row of the same key,
// and leaves out the records that have none. If the table is versioned, that is
// the row that was valid at the record's time. Updates of the table emit nothing.
//
// By default a record is looked up at once, and the sources of both inputs are
// read in time order. See [Waiting] and [Grace] for inputs that are out of order,
// and [OutsideHistory] for the records that come too late for the table.
func JoinTable[K comparable, V, W, R any](s Stream[K, V], t Table[K, W], join func(key K, v V, row W) R, options ...JoinOption) Stream[K, R] {
	return Stream[K, R]{flow: innerJoin("JoinTable", types.Of[R](), udf.Of3(join)).table(s.flow, t.rel, options)}
}

// LeftJoinTable is like [JoinTable], but keeps the records that have no row.
func LeftJoinTable[K comparable, V, W, R any](s Stream[K, V], t Table[K, W], join func(key K, v V, row Optional[W]) R, options ...JoinOption) Stream[K, R] {
	return Stream[K, R]{flow: leftJoin("LeftJoinTable", types.Of[R](), leftJoiner(join)).table(s.flow, t.rel, options)}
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
func (s *step) checkHolding(t relation) (grace int64) {
	grace = s.millis("the Grace", s.grace.Value, 0)
	switch {
	case s.waiting && s.grace.Present:
		s.buildError("it has both Waiting and Grace; keep Waiting if both inputs have watermarks, and Grace if not")
	case t.node == nil: // A zero Table has an error of its own.
	case !t.versioned && s.waiting:
		s.buildError("a Waiting join needs a versioned table, and %q is not one; %s", t.lineage, t.whyUnversioned())
	case !t.versioned:
		s.buildError("a join with Grace needs a versioned table, and %q is not one; %s", t.lineage, t.whyUnversioned())
	case grace > t.history:
		s.buildError("the Grace of %v is longer than the History of %q, %v, so a record's version could expire while it waits; shorten the one or lengthen the other",
			s.grace.Value, t.lineage, time.Duration(t.history)*time.Millisecond)
	}
	return grace
}

// table adds the join of a stream with a table.
func (j joining) table(stream flow, t relation, options []JoinOption) flow {
	s := newStep(stream.graph, j.kind, options)
	s.need(j.join != nil, "join")
	s.Stateful, s.Waits, s.Ordered = true, s.waiting, !s.waiting
	name := stream.lineage + "-join-" + t.lineage
	var buffer state.Schema
	var grace int64
	if s.waiting || s.grace.Present {
		grace, s.Holds = s.checkHolding(t), true
		buffer = s.storeFor(s.ownStore(name), stream)
	}
	t, copyOf := s.lookUp(t, stream, name)

	in := s.connect(stream)
	s.connect(t.flow)
	updates := s.readsRows(&t, copyOf)
	updates.SideInput, updates.Lookup, s.Transient = !s.waiting, true, true
	out, late := s.output(stream, stream.shape().Of(j.result)), s.output(stream, stream.shape())
	late.secondary = true
	out.late = &lateLookups{stream.port, late}
	lookup := join.Lookup{In: stream.shape(), Join: j.join, Inner: !j.keepsLeft}
	s.Build = func(o *task.Op) {
		rows := t.view.In(o.Task)
		emit := lookup.Build(o, rows, o.Outlet(out.port), o.Outlet(late.port))
		switch {
		case s.waiting:
			in.Subscribe(o, join.Wait(o, buffer, rows, emit))
		case s.grace.Present:
			in.Subscribe(o, join.Delay(o, buffer, rows, grace, emit))
		default:
			o.OnAdvance(func(in []int64) int64 { return in[0] })
			in.Subscribe(o, task.EachRecord(emit, rows))
		}
	}
	s.add()
	return out
}

// OutsideHistory returns the records of s that came too late for a table. joined
// must come straight from [JoinTable] or [LeftJoinTable] of s and that table.
//
// Such a record is further behind a versioned table than its History, or asks for a
// window after its Retention. The join treats it as having no row, although it may
// have had one. It is counted as late, and the first is logged.
func OutsideHistory[K comparable, V, R any](s Stream[K, V], joined Stream[K, R]) Stream[K, V] {
	s.flow = s.flow.outsideHistory(joined.flow)
	return s
}

func (f flow) outsideHistory(joined flow) flow {
	s := newStep[Option](joined.graph, "OutsideHistory", nil)
	if joined.late == nil || joined.late.of != f.port {
		s.buildError("the second stream is not a join of the first with a table; pass the stream that JoinTable or LeftJoinTable was given, and the one that it returned")
		return f
	}
	return joined.late.flow.with(f.codec)
}

// lateLookups are the records that came too late for a join with a table.
type lateLookups struct {
	of   *task.Port // the join's input
	flow flow
}
