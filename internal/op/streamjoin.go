package op

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A StreamJoin pairs the records of two streams that have one key and are near
// in time. Input 0 is the left stream, and 1 the right.
type StreamJoin[K comparable, L, R, V any] struct {
	Left  JoinSide[K, L]
	Right JoinSide[K, R]
	Join  func(K, state.Maybe[L], state.Maybe[R]) V
	Out   *task.Outlet[K, V]
}

// A JoinSide is one input of a [StreamJoin].
type JoinSide[K comparable, V any] struct {
	state.Schema[K, V]

	// Reach is how much later than a record of this side its partners may be.
	Reach int64

	// Outer says that a record with no partner is emitted alone.
	Outer bool

	Late *task.Outlet[K, V]
}

// Build adds the operator to o's task, and returns its inputs.
func (j StreamJoin[K, L, R, V]) Build(o *task.Op) (task.Emit[K, L], task.Emit[K, R]) {
	kind := fmt.Sprintf("records joined from %v before to %v after",
		time.Duration(j.Right.Reach)*time.Millisecond, time.Duration(j.Left.Reach)*time.Millisecond)
	span := j.Left.Reach + j.Right.Reach
	left, right := newSide(o, j.Left, kind, span), newSide(o, j.Right, kind, span)

	// A result takes after the later of its records, and not the one that came
	// second, so that it is the same however the inputs interleave.
	var result task.Meta
	emit := func(k K, l state.Maybe[L], r state.Maybe[R], later *task.Meta) error {
		v, err := task.Try3(j.Join, k, l, r)
		if err == nil {
			result = *later
			result.Watermark = o.Watermark
			j.Out.Emit(k, v, &result)
		}
		return err
	}
	left.alone = func(k K, l L, m *task.Meta) error { return emit(k, state.Just(l), state.Maybe[R]{}, m) }
	right.alone = func(k K, r R, m *task.Meta) error { return emit(k, state.Maybe[L]{}, state.Just(r), m) }

	o.OnAdvance(func(in []int64) int64 {
		*left.watermark, *right.watermark = max(*left.watermark, in[0]), max(*right.watermark, in[1])
		leftLimit, rightLimit := left.limit(*right.watermark), right.limit(*left.watermark)
		for {
			switch l, r := left.oldestLone(), right.oldestLone(); {
			case l < leftLimit && (l <= r || r >= rightLimit):
				left.giveUp()
			case r < rightLimit:
				right.giveUp()
			default:
				left.expire(leftLimit)
				right.expire(rightLimit)
				return min(*left.watermark, *right.watermark, l, r)
			}
			o.Fired()
		}
	})

	return meet(left, right, func(k K, l L, m *task.Meta, r *keyless[R]) error {
			if r.Time > m.Time {
				m = &r.Meta
			}
			return emit(k, state.Just(l), state.Just(r.Value), m)
		}), meet(right, left, func(k K, r R, m *task.Meta, l *keyless[L]) error {
			if l.Time >= m.Time {
				m = &l.Meta
			}
			return emit(k, state.Just(l.Value), state.Just(r), m)
		})
}

// meet returns the input of one side, which calls pair for each partner that the
// other side has kept.
func meet[K comparable, A, B any](own *side[K, A], other *side[K, B], pair func(K, A, *task.Meta, *keyless[B]) error) task.Emit[K, A] {
	o := own.op
	return func(k K, v A, m *task.Meta) {
		// The side's watermark is ahead of a record's only if its partition is new.
		if m.Time < max(m.Watermark, *own.watermark) {
			o.Counts.Late++
			own.Late.Emit(k, v, m)
			return
		}
		lone := own.Outer
		rows, from := other.rows.Read(k), state.At(state.Timed[int64]{Time: m.Time - other.Reach})
		for {
			at, partner, ok := rows.Seek(from, false)
			if !ok || at.Time > m.Time+own.Reach {
				break
			}
			from, lone = state.Past(at), false
			if partner.lone {
				partner.lone = false
				other.rows.Open(k).Put(at, partner)
				other.lone.Delete(ticketOf(at.Time, at.Tie, k))
			}
			other.taken = partner.record
			if err := pair(k, v, m, &other.taken); err != nil {
				task.Fail(o, err, k, v, m)
			}
		}
		if m.Time >= own.limit(*other.watermark) {
			own.keep(k, v, m, lone)
		} else if lone {
			own.emitAlone(k, v, m)
		}
	}
}

// A side keeps the records of one input for as long as a partner can be on time.
type side[K comparable, V any] struct {
	JoinSide[K, V]
	op    *task.Op
	alone func(K, V, *task.Meta) error

	rows   *state.Series[K, state.Timed[int64], candidate[V]] // by time and number
	expiry *state.Expiry[K]
	lone   *state.Queue[ticket[K], struct{}] // the rows that are; nil unless Outer

	watermark, count *int64
	taken            keyless[V]
}

// A candidate is a kept record. It is lone while it is still owed a result.
type candidate[V any] struct {
	record keyless[V]
	lone   bool
}

func newSide[K comparable, V any](o *task.Op, spec JoinSide[K, V], kind string, span int64) *side[K, V] {
	if spec.Outer {
		kind += ", or emitted alone"
	}
	rows := state.Schema[state.Timed[int64], candidate[V]]{
		Name: spec.Name, Order: state.TimedOrder(state.TimeOrder), Codec: candidateCodec[V]{keylessCodec(spec.Codec)},
	}
	s := &side[K, V]{
		JoinSide: spec, op: o,
		rows:      state.NewSeries(o.State, spec.Order, rows, kind),
		expiry:    state.NewExpiry(o.State, spec.Name, spec.Order, span),
		watermark: o.State.Scalar(spec.Name+"/watermark", state.Dawn),
		count:     o.State.Scalar(spec.Name+"/count", 0),
	}
	if spec.Outer {
		lone := state.Schema[ticket[K], struct{}]{Name: spec.Name + "/lone", Order: ticketOrder(spec.Order), Codec: state.Nothing{}}
		s.lone = state.NewQueue(o.State, lone, "tickets")
	}
	return s
}

// limit returns the time below which this side's records can get no more
// partners, given the other side's watermark.
func (s *side[K, V]) limit(watermark int64) int64 { return state.Add(watermark, -s.Reach) }

func (s *side[K, V]) keep(k K, v V, m *task.Meta, lone bool) {
	*s.count++
	s.rows.Open(k).Put(state.Timed[int64]{Time: m.Time, Tie: *s.count}, candidate[V]{keyless[V]{Value: v, Meta: *m}, lone})
	s.expiry.Note(k, m.Time)
	if lone {
		s.lone.Put(ticketOf(m.Time, *s.count, k), struct{}{})
	}
}

func (s *side[K, V]) oldestLone() int64 {
	if !s.Outer {
		return state.End
	}
	return firstTime(s.lone)
}

// giveUp emits the oldest lone record.
func (s *side[K, V]) giveUp() {
	first, _, _ := s.lone.First()
	s.lone.Delete(first)
	k, at := first.Tie.Tie, state.Timed[int64]{Time: first.Time, Tie: first.Tie.Time}
	rows := s.rows.Open(k)
	row, _ := rows.Get(at)
	rows.Delete(at)
	s.taken = row.record
	s.emitAlone(k, s.taken.Value, &s.taken.Meta)
}

func (s *side[K, V]) emitAlone(k K, v V, m *task.Meta) {
	if err := s.alone(k, v, m); err != nil {
		task.Fail(s.op, err, k, v, m)
	}
}

func (s *side[K, V]) expire(limit int64) {
	s.expiry.Expire(limit, func(k K) {
		rows := s.rows.Open(k)
		for at, _, ok := rows.First(); ok && at.Time < limit; at, _, ok = rows.Seek(state.Past(at), false) {
			rows.Delete(at)
		}
		s.op.Fired()
	})
}

// candidateCodec encodes a candidate as 1 if it is lone or else 0, and the record.
type candidateCodec[V any] struct{ record codec.Codec[keyless[V]] }

func (c candidateCodec[V]) Append(dst []byte, v candidate[V]) ([]byte, error) {
	var lone byte
	if v.lone {
		lone = 1
	}
	return c.record.Append(append(dst, lone), v.record)
}

func (c candidateCodec[V]) Decode(data []byte) (candidate[V], error) {
	if len(data) == 0 || data[0] > 1 {
		return candidate[V]{}, errors.New("it is not a record of a join")
	}
	r, err := c.record.Decode(data[1:])
	return candidate[V]{r, data[0] == 1}, err
}
