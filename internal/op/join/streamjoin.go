package join

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A StreamJoin pairs the records of two streams that have one key and are near
// in time. Input 0 is the left stream, and 1 the right.
//
// A record that is behind its watermark is taken until that has passed its last
// possible partner. Each side keeps its records for such partners too, so an inner
// join loses none. An outer join does not wait for them: a record is emitted alone
// once no partner can be on time, and is then gone.
type StreamJoin struct {
	Left, Right StreamSide
	Join        Joiner

	// Lateness sets every watermark back.
	Lateness int64

	// Name is that of the join's state.
	Name string
}

// A StreamSide is one input of a [StreamJoin].
type StreamSide struct {
	state.Schema

	// UpperBound is how much later than a record of this side its partners may be.
	UpperBound int64

	// Outer says that a record with no partner is emitted alone.
	Outer bool

	Late *task.Port
}

// Build adds the operator to o's task, and returns its inputs.
func (j StreamJoin) Build(o *task.Op, out *task.Outlet) (lefts, rights task.Consumer) {
	left, right := j.newSide(o, j.Left), j.newSide(o, j.Right)
	left.other, right.other = right, left

	// A result takes after the later of its records, and not the one that came
	// second, so that it is the same however the inputs interleave.
	var meta task.Meta
	result := out.Shape().Value.New()
	emit := func(k, l, r types.Ptr, later *task.Meta) error {
		err := call(j.Join, result, k, l, r)
		if err == nil {
			meta = *later
			meta.Time, meta.Watermark = o.OnTime(later.Time), o.Watermark
			out.Emit(k, result, &meta)
		}
		return err
	}
	left.emit, left.winsTies = emit, true
	right.emit = func(k, r, l types.Ptr, later *task.Meta) error { return emit(k, l, r, later) }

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
				left.emitOldestUnmatched(leftLimit)
			case r < rightLimit:
				right.emitOldestUnmatched(rightLimit)
			default:
				left.expire()
				right.expire()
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
	return task.EachRecord(left.take, touch(left.rows.Touch), right.rows), task.EachRecord(right.take, touch(right.rows.Touch), left.rows)
}

// A side keeps the records of one input for as long as a partner can be taken.
type side struct {
	StreamSide
	op    *task.Op
	other *side
	late  *task.Outlet

	// emit passes on the result for a value of this side and its partner, which may be nil.
	emit func(k, v, partner types.Ptr, later *task.Meta) error

	// winsTies says that its record counts as the later of two with one time.
	winsTies bool

	rows      *state.Series[candidate] // by time and number
	expiry    *state.Expiry
	pruner    state.Pruner
	unmatched *state.Queue[struct{}] // the keys of the unmatched rows; nil unless Outer

	keys, values *types.Pool // of unmatched, and of rows

	// slack is how far behind the watermark a record is still taken. It is at least
	// 1 ms, which Flink allows whatever the interval.
	slack, lateness int64

	watermark *int64 // the input's, less the lateness
	count     *int64
	taken     task.Meta
}

// A candidate is a kept record. It is unmatched while an outer join still owes it a result.
type candidate struct {
	task.Held
	unmatched bool
}

func (j StreamJoin) newSide(o *task.Op, spec StreamSide) *side {
	kind := fmt.Sprintf("records joined from %v before to %v after",
		time.Duration(j.Right.UpperBound)*time.Millisecond, time.Duration(j.Left.UpperBound)*time.Millisecond)
	if spec.Outer {
		kind += ", or emitted alone"
	}
	held := task.HeldRows(spec.Schema, state.Order{Time: true, Seq: true}, false)
	rows := state.Rows[candidate]{
		Name: held.Name, Order: held.Order, Codec: candidateCodec{held.Codec},
		Weigh: func(c *candidate) int { return held.Weigh(&c.Held) },
	}
	s := &side{
		StreamSide: spec, op: o, late: o.Outlet(spec.Late), slack: max(spec.UpperBound, 1), lateness: j.Lateness,
		values:    types.NewPool(spec.Value),
		rows:      state.NewSeries(o.State, spec.Key, rows, kind),
		expiry:    state.NewExpiry(o.State, spec.Name, spec.Key, j.Left.UpperBound+j.Right.UpperBound),
		watermark: o.State.Scalar(spec.Name+"/watermark", state.MinTime),
		count:     o.State.Scalar(spec.Name+"/count", 0),
	}
	free := func(c candidate) { s.values.Free(c.Value) }
	s.pruner = state.Pruner{Load: s.rows.Prefetch, Stop: o.Fired, Prune: func(k types.Ptr) bool {
		return s.rows.Prune(k, s.cutoff(), nil, free)
	}}
	if spec.Outer {
		key, keys := spec.Key.Pooled()
		s.unmatched, s.keys = state.NewKeyQueue(o.State, spec.Name+"/lone", bufferOrder(key), "tickets"), keys
	}
	return s
}

// take joins a record to each partner that the other side has kept.
func (s *side) take(k, v types.Ptr, m *task.Meta) {
	// The side's watermark is ahead of a record's only if its partition is new.
	if m.Time+s.slack < max(state.Add(m.Watermark, -s.lateness), *s.watermark) {
		s.op.Counts.Late++
		s.late.Emit(k, v, m)
		return
	}
	other, unmatched := s.other, s.Outer
	rows, from := other.rows.Read(k), state.AtTime(m.Time-other.UpperBound)
	for {
		at, partner, ok := rows.Seek(from, false)
		if !ok || at.Time > m.Time+s.UpperBound {
			break
		}
		from, unmatched = state.Past(at), false
		if partner.unmatched {
			partner.unmatched = false
			rows.Put(at, partner)
			other.keys.Free(other.unmatched.Remove(state.SortKey{Time: at.Time, Seq: at.Seq, Key: k}))
		}
		later := m
		if partner.Time > m.Time || partner.Time == m.Time && other.winsTies {
			other.taken = partner.Meta
			later = &other.taken
		}
		s.report(s.emit(k, v, partner.Value, later), k, v, m)
	}
	if unmatched && m.Time < s.limit(*other.watermark) {
		s.emitAlone(k, v, m)
	} else if m.Time >= s.cutoff() {
		s.keep(k, v, m, unmatched)
	}
}

func (s *side) report(err error, k, v types.Ptr, m *task.Meta) {
	if err != nil {
		s.op.Fail(err, s.Late.Shape, k, v, m)
	}
}

func (s *side) advance(watermark int64) {
	*s.watermark = max(*s.watermark, state.Add(watermark, -s.lateness))
}

// oldest returns the lowest timestamp that this side can still take.
func (s *side) oldest() int64 { return state.Add(*s.watermark, -s.slack) }

// limit returns the time below which this side's records have no partners at or
// after a time.
func (s *side) limit(time int64) int64 { return state.Add(time, -s.UpperBound) }

// cutoff returns the time below which no partner of this side's records can be taken.
func (s *side) cutoff() int64 { return s.limit(s.other.oldest()) }

func (s *side) keep(k, v types.Ptr, m *task.Meta, unmatched bool) {
	*s.count++
	s.rows.Write(k).Put(state.SortKey{Time: m.Time, Seq: *s.count}, candidate{task.Hold(s.values.Type, v, m), unmatched})
	s.expiry.Note(k, m.Time)
	if unmatched {
		s.unmatched.Put(state.SortKey{Time: m.Time, Seq: *s.count, Key: k}, struct{}{})
	}
}

func (s *side) oldestUnmatched() int64 {
	if !s.Outer {
		return state.End
	}
	return s.unmatched.FirstTime()
}

// emitOldestUnmatched emits the oldest unmatched record without a partner. It is one
// of those before limit.
func (s *side) emitOldestUnmatched(limit int64) {
	s.unmatched.LoadAhead(limit, s.rows.Load)
	first, _, _ := s.unmatched.First()
	key := s.unmatched.Remove(first)
	rows, at := s.rows.Open(first.Key), state.SortKey{Time: first.Time, Seq: first.Seq}
	_, row, _ := rows.Seek(state.At(at), false) // Unlike Get, it reads on towards the next.
	rows.Delete(at)
	s.taken = row.Meta
	s.emitAlone(first.Key, row.Value, &s.taken)
	s.keys.Free(key)
	s.values.Free(row.Value)
}

func (s *side) emitAlone(k, v types.Ptr, m *task.Meta) { s.report(s.emit(k, v, nil, m), k, v, m) }

func (s *side) expire() {
	if cutoff := s.cutoff(); cutoff != state.End || !s.rows.Clearable() {
		s.expiry.Expire(cutoff, &s.pruner)
	} else if s.expiry.Clear() {
		s.rows.Clear() // The other input has ended.
	}
}

// candidateCodec encodes a candidate as 1 if it is unmatched or else 0, and the record.
type candidateCodec struct{ record codec.Codec[task.Held] }

func (c candidateCodec) Append(dst []byte, v candidate) ([]byte, error) {
	var unmatched byte
	if v.unmatched {
		unmatched = 1
	}
	return c.record.Append(append(dst, unmatched), v.Held)
}

func (c candidateCodec) Decode(data []byte) (candidate, error) {
	if len(data) == 0 || data[0] > 1 {
		return candidate{}, errors.New("it is not a record of a join")
	}
	r, err := c.record.Decode(data[1:])
	return candidate{r, data[0] == 1}, err
}
