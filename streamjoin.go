package millrace

import (
	"math"
	"time"

	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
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
	joined.flow, lateLeft.flow, lateRight.flow = innerJoin("JoinStreams", types.Of[V](), udf.Of3(join)).streams(left.flow, right.flow, within, options)
	return joined, lateLeft, lateRight
}

// LeftJoinStreams is like [JoinStreams], but also emits each left record that has
// no partner, with its own time, once the right watermark has passed its interval
// by the [AllowedLateness]. A partner that comes after that does not find it.
func LeftJoinStreams[K comparable, L, R, V any](left Stream[K, L], right Stream[K, R], within Within, join func(key K, l L, r Optional[R]) V, options ...Option) (joined Stream[K, V], lateLeft Stream[K, L], lateRight Stream[K, R]) {
	joined.flow, lateLeft.flow, lateRight.flow = leftJoin("LeftJoinStreams", types.Of[V](), leftJoiner(join)).streams(left.flow, right.flow, within, options)
	return joined, lateLeft, lateRight
}

// OuterJoinStreams is like [LeftJoinStreams] for the records of both sides.
func OuterJoinStreams[K comparable, L, R, V any](left Stream[K, L], right Stream[K, R], within Within, join func(key K, l Optional[L], r Optional[R]) V, options ...Option) (joined Stream[K, V], lateLeft Stream[K, L], lateRight Stream[K, R]) {
	joined.flow, lateLeft.flow, lateRight.flow = outerJoin("OuterJoinStreams", types.Of[V](), outerJoiner(join)).streams(left.flow, right.flow, within, options)
	return joined, lateLeft, lateRight
}

// streams adds the join of two streams.
func (j joining) streams(left, right flow, within Within, options []Option) (out, lateLeft, lateRight flow) {
	s := newStep(left.graph, j.kind, options)
	s.need(j.join != nil, "join")
	s.Stateful, s.Waits, s.Holds = true, true, true
	before := s.millis("the interval's Before", within.Before, math.MinInt64)
	after := s.millis("the interval's After", within.After, math.MinInt64)
	if before+after < 0 {
		s.buildError("the interval from %v before to %v after is empty; make Before plus After at least zero", within.Before, within.After)
	}
	lateness := s.allowedLateness()
	name := s.ownStore(left.lineage + "-join-" + right.lineage)
	leftRows, rightRows := s.storeFor(name+"/left", left), s.storeFor(name+"/right", right)

	leftIn, rightIn := s.connect(left), s.connect(right)
	out, lateLeft, lateRight = s.output(left, left.shape().Of(j.result)), s.output(left, left.shape()), s.output(right, right.shape())
	out.lineage = name
	spec := join.StreamJoin{
		Left:  join.StreamSide{Schema: leftRows, UpperBound: after, Outer: j.keepsLeft, Late: lateLeft.port},
		Right: join.StreamSide{Schema: rightRows, UpperBound: before, Outer: j.keepsRight, Late: lateRight.port},
		Join:  j.join, Lateness: lateness, Name: name,
	}
	s.Build = func(o *task.Op) {
		onLeft, onRight := spec.Build(o, o.Outlet(out.port))
		leftIn.Subscribe(o, onLeft)
		rightIn.Subscribe(o, onRight)
	}
	s.add()
	return out, lateLeft.with(left.codec), lateRight.with(right.codec)
}
