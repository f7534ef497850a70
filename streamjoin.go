package millrace

import (
	"math"
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Within says how near in time the records of two streams must be to join: the
// right one from Before the left one to After it, both ends included. Either may
// be negative. Within{Before: -time.Second, After: time.Minute} takes the right
// records that follow the left one by a second to a minute.
type Within struct{ Before, After time.Duration }

// JoinStreams joins each pair of a left and a right record that have one key and
// are within an interval. A pair is emitted once, when its second record arrives,
// with the time and headers of the later one (the left, on a tie). The set of
// results does not depend on how the inputs interleave.
//
// Both inputs need a [Watermark]. A record is late once the watermark of its own
// source partition, less any [AllowedLateness], has passed the last time at which
// it could have a partner. Late records are counted, join nothing, and go to
// lateLeft and lateRight.
func JoinStreams[K comparable, L, R, V any](left Stream[K, L], right Stream[K, R], within Within, join func(key K, l L, r R) V, options ...Option) (joined Stream[K, V], lateLeft Stream[K, L], lateRight Stream[K, R]) {
	st := newStep(left.flow.graph, "JoinStreams", options)
	st.need(join != nil, "join")
	return joinStreams(st, left, right, within, false, false, func(k K, l state.Maybe[L], r state.Maybe[R]) V {
		return join(k, l.Value, r.Value)
	})
}

// LeftJoinStreams is like [JoinStreams], but also emits each left record that has
// no partner, with its own time, once the right watermark has passed its interval
// by the [AllowedLateness]. A partner that comes after that does not find it.
func LeftJoinStreams[K comparable, L, R, V any](left Stream[K, L], right Stream[K, R], within Within, join func(key K, l L, r Optional[R]) V, options ...Option) (joined Stream[K, V], lateLeft Stream[K, L], lateRight Stream[K, R]) {
	st := newStep(left.flow.graph, "LeftJoinStreams", options)
	st.need(join != nil, "join")
	return joinStreams(st, left, right, within, true, false, func(k K, l state.Maybe[L], r state.Maybe[R]) V {
		return join(k, l.Value, Optional[R](r))
	})
}

// OuterJoinStreams is like [LeftJoinStreams] for the records of both sides.
func OuterJoinStreams[K comparable, L, R, V any](left Stream[K, L], right Stream[K, R], within Within, join func(key K, l Optional[L], r Optional[R]) V, options ...Option) (joined Stream[K, V], lateLeft Stream[K, L], lateRight Stream[K, R]) {
	st := newStep(left.flow.graph, "OuterJoinStreams", options)
	st.need(join != nil, "join")
	return joinStreams(st, left, right, within, true, true, func(k K, l state.Maybe[L], r state.Maybe[R]) V {
		return join(k, Optional[L](l), Optional[R](r))
	})
}

func joinStreams[K comparable, L, R, V any](st *step, left Stream[K, L], right Stream[K, R], within Within, outerLeft, outerRight bool, join func(K, state.Maybe[L], state.Maybe[R]) V) (Stream[K, V], Stream[K, L], Stream[K, R]) {
	st.Stateful, st.Waits, st.Holds = true, true, true
	before := st.millis("the interval's Before", within.Before, math.MinInt64)
	after := st.millis("the interval's After", within.After, math.MinInt64)
	if before+after < 0 {
		st.buildError("the interval from %v before to %v after is empty; make Before plus After at least zero", within.Before, within.After)
	}
	lateness := st.allowedLateness()
	name := st.ownStore(left.flow.lineage + "-join-" + right.flow.lineage)
	leftRows := schemaOf[K, L](st, name+"/left", nil, left.codec)
	rightRows := schemaOf[K, R](st, name+"/right", nil, right.codec)

	leftIn, rightIn := connect(st, left.flow), connect(st, right.flow)
	out, lateLeft, lateRight := output[K, V](st, left.flow), output[K, L](st, left.flow), output[K, R](st, right.flow)
	out.lineage, out.scattered, lateLeft.scattered, lateRight.scattered = name, false, false, false
	st.Build = func(o *task.Op) {
		l, r := op.StreamJoin[K, L, R, V]{
			Left:  op.JoinSide[K, L]{Schema: leftRows, UpperBound: after, Outer: outerLeft, Late: lateLeft.port.In(o.Task)},
			Right: op.JoinSide[K, R]{Schema: rightRows, UpperBound: before, Outer: outerRight, Late: lateRight.port.In(o.Task)},
			Join:  join, Out: out.port.In(o.Task), Lateness: lateness, Name: name,
		}.Build(o)
		leftIn.Subscribe(o.Task, l)
		rightIn.Subscribe(o.Task, r)
	}
	st.add()
	return Stream[K, V]{flow: out}, Stream[K, L]{lateLeft, left.codec}, Stream[K, R]{lateRight, right.codec}
}
