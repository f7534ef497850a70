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
//
// A record that is behind its watermark is taken until that has passed its last
// possible partner. Each side keeps its records for such partners too, so an inner
// join loses none. An outer join does not wait for them: a record is emitted alone
// once no partner can be on time, and is then gone.
type StreamJoin[K comparable, L, R, V any] struct {
	Left  JoinSide[K, L]
	Right JoinSide[K, R]
	Join  func(K, state.Maybe[L], state.Maybe[R]) V
	Out   *task.Outlet[K, V]

	// Lateness sets every watermark back.
	Lateness int64

	// Name is that of the join's state.
	Name string
}

// A JoinSide is one input of a [StreamJoin].
type JoinSide[K comparable, V any] struct {
	state.Schema[K, V]

	// UpperBound is how much later than a record of this side its partners may be.
	UpperBound int64

	// Outer says that a record with no partner is emitted alone.
	Outer bool

	Late *task.Outlet[K, V]
}

// Build adds the operator to o's task, and returns its inputs.
func (j StreamJoin[K, L, R, V]) Build(o *task.Op) (task.Emit[K, L], task.Emit[K, R]) {
	kind := fmt.Sprintf("records joined from %v before to %v after",
		time.Duration(j.Right.UpperBound)*time.Millisecond, time.Duration(j.Left.UpperBound)*time.Millisecond)
	span := j.Left.UpperBound + j.Right.UpperBound
	left, right := newSide(o, j.Left, kind, span, j.Lateness), newSide(o, j.Right, kind, span, j.Lateness)

	// A result takes after the later of its records, and not the one that came
	// second, so that it is the same however the inputs interleave.
	var result task.Meta
	emit := func(k K, l state.Maybe[L], r state.Maybe[R], later *task.Meta) error {
		v, err := task.Try3(j.Join, k, l, r)
		if err == nil {
			result = *later
			result.Time, result.Watermark = o.OnTime(later.Time), o.Watermark
			j.Out.Emit(k, v, &result)
		}
		return err
	}
	left.alone = func(k K, l L, m *task.Meta) error { return emit(k, state.Just(l), state.Maybe[R]{}, m) }
	right.alone = func(k K, r R, m *task.Meta) error { return emit(k, state.Maybe[L]{}, state.Just(r), m) }

	held := func() int64 {
		return min(*left.watermark, *right.watermark, left.oldestUnmatched(), right.oldestUnmatched())
	}
	o.SaveWatermarkOr(j.Name, held)
	o.OnAdvance(func(in []int64) int64 {
		left.advance(in[0])
		right.advance(in[1])
		leftLimit, rightLimit := left.limit(*right.watermark), right.limit(*left.watermark)
		for {
			switch l, r := left.oldestUnmatched(), right.oldestUnmatched(); {
			case l < leftLimit && (l <= r || r >= rightLimit):
				left.emitOldestUnmatched()
			case r < rightLimit:
				right.emitOldestUnmatched()
			default:
				left.expire(left.limit(right.oldest()))
				right.expire(right.limit(left.oldest()))
				if o.InputIdle() {
					// Waiting for records from behind would keep the output from going idle.
					return min(in[0], in[1], l, r)
				}
				return min(left.oldest(), right.oldest(), l, r)
			}
			if o.Fired() {
				return o.Watermark
			}
		}
	})

	return joinInput(left, right, func(k K, l L, m *task.Meta, r *keyless[R]) error {
			if r.Time > m.Time {
				m = &r.Meta
			}
			return emit(k, state.Just(l), state.Just(r.Value), m)
		}), joinInput(right, left, func(k K, r R, m *task.Meta, l *keyless[L]) error {
			if l.Time >= m.Time {
				m = &l.Meta
			}
			return emit(k, state.Just(l.Value), state.Just(r), m)
		})
}

// joinInput returns the input of one side, which calls pair for each partner that the
// other side has kept.
func joinInput[K comparable, A, B any](own *side[K, A], other *side[K, B], pair func(K, A, *task.Meta, *keyless[B]) error) task.Emit[K, A] {
	o := own.op
	return func(k K, v A, m *task.Meta) {
		// The side's watermark is ahead of a record's only if its partition is new.
		if m.Time+own.slack < max(state.Add(m.Watermark, -own.lateness), *own.watermark) {
			o.Counts.Late++
			own.Late.Emit(k, v, m)
			return
		}
		unmatched := own.Outer
		rows, from := other.rows.Read(k), state.At(state.Timed[int64]{Time: m.Time - other.UpperBound})
		for {
			at, partner, ok := rows.Seek(from, false)
			if !ok || at.Time > m.Time+own.UpperBound {
				break
			}
			from, unmatched = state.Past(at), false
			if partner.unmatched {
				partner.unmatched = false
				other.rows.Open(k).Put(at, partner)
				other.unmatched.Delete(bufferKeyOf(at.Time, at.Tie, k))
			}
			other.taken = partner.record
			if err := pair(k, v, m, &other.taken); err != nil {
				task.Fail(o, err, k, v, m)
			}
		}
		if unmatched && m.Time < own.limit(*other.watermark) {
			own.emitAlone(k, v, m)
		} else if m.Time >= own.limit(other.oldest()) {
			own.keep(k, v, m, unmatched)
		}
	}
}

// A side keeps the records of one input for as long as a partner can be taken.
type side[K comparable, V any] struct {
	JoinSide[K, V]
	op    *task.Op
	alone func(K, V, *task.Meta) error

	rows      *state.Series[K, state.Timed[int64], candidate[V]] // by time and number
	expiry    *state.Expiry[K]
	unmatched *state.Queue[bufferKey[K], struct{}] // the keys of the unmatched rows; nil unless Outer

	// slack is how far behind the watermark a record is still taken. It is at least
	// 1 ms, which Flink allows whatever the interval.
	slack, lateness int64

	watermark *int64 // the input's, less the lateness
	count     *int64
	taken     keyless[V]
}

// A candidate is a kept record. It is unmatched while an outer join still owes it a result.
type candidate[V any] struct {
	record    keyless[V]
	unmatched bool
}

func newSide[K comparable, V any](o *task.Op, spec JoinSide[K, V], kind string, span, lateness int64) *side[K, V] {
	if spec.Outer {
		kind += ", or emitted alone"
	}
	rows := state.Schema[state.Timed[int64], candidate[V]]{
		Name: spec.Name, Order: state.TimedOrder(state.TimeOrder), Codec: candidateCodec[V]{keylessCodec(spec.Codec)},
	}
	s := &side[K, V]{
		JoinSide: spec, op: o, slack: max(spec.UpperBound, 1), lateness: lateness,
		rows:      state.NewSeries(o.State, spec.Order, rows, kind),
		expiry:    state.NewExpiry(o.State, spec.Name, spec.Order, span),
		watermark: o.State.Scalar(spec.Name+"/watermark", state.MinTime),
		count:     o.State.Scalar(spec.Name+"/count", 0),
	}
	if spec.Outer {
		unmatched := state.Schema[bufferKey[K], struct{}]{Name: spec.Name + "/lone", Order: bufferKeyOrder(spec.Order), Codec: state.Nothing{}}
		s.unmatched = state.NewQueue(o.State, unmatched, "tickets")
	}
	return s
}

func (s *side[K, V]) advance(watermark int64) {
	*s.watermark = max(*s.watermark, state.Add(watermark, -s.lateness))
}

// oldest returns the lowest timestamp that this side can still take.
func (s *side[K, V]) oldest() int64 { return state.Add(*s.watermark, -s.slack) }

// limit returns the time below which this side's records have no partners at or
// after a time.
func (s *side[K, V]) limit(time int64) int64 { return state.Add(time, -s.UpperBound) }

func (s *side[K, V]) keep(k K, v V, m *task.Meta, unmatched bool) {
	*s.count++
	s.rows.Open(k).Put(state.Timed[int64]{Time: m.Time, Tie: *s.count}, candidate[V]{keyless[V]{Value: v, Meta: *m}, unmatched})
	s.expiry.Note(k, m.Time)
	if unmatched {
		s.unmatched.Put(bufferKeyOf(m.Time, *s.count, k), struct{}{})
	}
}

func (s *side[K, V]) oldestUnmatched() int64 {
	if !s.Outer {
		return state.End
	}
	return firstTime(s.unmatched)
}

// emitOldestUnmatched emits the oldest unmatched record without a partner.
func (s *side[K, V]) emitOldestUnmatched() {
	first, _, _ := s.unmatched.First()
	s.unmatched.Delete(first)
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
	}, s.op.Fired)
}

// candidateCodec encodes a candidate as 1 if it is unmatched or else 0, and the record.
type candidateCodec[V any] struct{ record codec.Codec[keyless[V]] }

func (c candidateCodec[V]) Append(dst []byte, v candidate[V]) ([]byte, error) {
	var unmatched byte
	if v.unmatched {
		unmatched = 1
	}
	return c.record.Append(append(dst, unmatched), v.record)
}

func (c candidateCodec[V]) Decode(data []byte) (candidate[V], error) {
	if len(data) == 0 || data[0] > 1 {
		return candidate[V]{}, errors.New("it is not a record of a join")
	}
	r, err := c.record.Decode(data[1:])
	return candidate[V]{r, data[0] == 1}, err
}
