package op

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Suppress holds back each key's updates for a time, and emits only the last.
// Its clock is the highest timestamp that it has seen.
type Suppress[K comparable, V any] struct {
	state.Schema[K, V]
	For int64

	// MaxRecords and MaxBytes are no limit if they are zero.
	MaxRecords, MaxBytes int64
	FailWhenFull         bool
}

// A Suppressor is a [Suppress] in one task.
type Suppressor[K comparable, V any] struct {
	Suppress[K, V]
	op    *task.Op
	out   *task.Outlet[K, Change[V]]
	clock *int64

	// held has each key's last update, with the row from before its first. A
	// row's Time is that of the first, when the key's timer started.
	held   *state.Map[K, keyless[Change[V]]]
	timers *state.Queue[state.Timed[K], struct{}]

	// early has the times of the held updates that are older than their timers.
	// Between them, the two queues say where to hold the watermark.
	early *state.Queue[state.Timed[K], struct{}]

	// The totals are counted afresh at each start, so they fit whatever rows the
	// task has been given.
	counted        bool
	records, bytes int64

	cutShort bool // updates that are due may still be held

	meta    task.Meta
	scratch []byte
}

// Build adds the operator to o's task.
func (spec Suppress[K, V]) Build(o *task.Op, out *task.Outlet[K, Change[V]]) *Suppressor[K, V] {
	queue := func(part string) *state.Queue[state.Timed[K], struct{}] {
		schema := state.Schema[state.Timed[K], struct{}]{Name: spec.Name + part, Order: state.TimedOrder(spec.Order), Codec: state.Nothing{}}
		return state.NewQueue(o.State, schema, "suppression timers")
	}
	held := state.Schema[K, keyless[Change[V]]]{
		Name: spec.Name + "/held", Order: spec.Order, Codec: keylessCodec[Change[V]](heldCodec[V]{state.MaybeCodec[V]{Of: spec.Codec}}),
	}
	s := &Suppressor[K, V]{
		Suppress: spec, op: o, out: out, clock: o.State.Scalar(spec.Name+"/clock", state.MinTime),
		held: state.NewMap(o.State, held), timers: queue("/timers"), early: queue("/early"),
	}
	o.SaveWatermark(spec.Name)
	o.OnAdvance(func(in []int64) int64 {
		for now := catchUp(o, s.clock, in[0]); s.release(now); {
			if o.Fired() {
				s.cutShort = true
				break
			}
		}
		return min(in[0], firstTime(s.timers), firstTime(s.early))
	})
	return s
}

// Update is the operator's input.
func (s *Suppressor[K, V]) Update(k K, c Change[V], m *task.Meta) {
	s.count()
	if s.cutShort {
		// An update that is due must not be replaced while it waits for its turn.
		if row := s.held.Get(k); row.Present && state.Add(row.Time, s.For) <= *s.clock {
			s.emit(state.Timed[K]{Time: row.Time, Tie: k})
		}
	}
	timer := m.Time
	if m.Time <= s.op.Horizon {
		*s.clock = max(*s.clock, m.Time)
	} else {
		// The clock may never get there, and the key's later updates would wait too.
		timer = *s.clock
	}
	ref := s.held.Ref(k)
	if ref.Present {
		s.forget(k, ref.Row)
		c.Old = ref.Value.Value.Old
	} else {
		ref.Time = timer
		s.timers.Put(state.Timed[K]{Time: timer, Tie: k}, struct{}{})
	}
	ref.Value = keyless[Change[V]]{Value: c, Meta: *m}
	if m.Time < ref.Time {
		s.early.Put(state.Timed[K]{Time: m.Time, Tie: k}, struct{}{})
	}
	s.held.Save(ref)
	s.tally(k, &ref.Value.Value, 1)
	// The next advance releases what this leaves.
	for s.cutShort = false; !s.cutShort && s.release(*s.clock); {
		s.cutShort = s.op.Pace.Yields() && !s.full()
	}
}

// forget undoes what Update has noted of a row, but for its timer.
func (s *Suppressor[K, V]) forget(k K, row *state.Row[keyless[Change[V]]]) {
	if row.Value.Time < row.Time {
		s.early.Delete(state.Timed[K]{Time: row.Value.Time, Tie: k})
	}
	s.tally(k, &row.Value.Value, -1)
}

// release emits the oldest update, if it is due or the limits ask for it.
func (s *Suppressor[K, V]) release(now int64) bool {
	timer, _, ok := s.timers.First()
	if !ok {
		return false
	}
	if state.Add(timer.Time, s.For) > now {
		if !s.full() {
			return false
		}
		if s.FailWhenFull {
			task.Abort(s.overflow())
		}
	}
	s.emit(timer)
	return true
}

func (s *Suppressor[K, V]) emit(timer state.Timed[K]) {
	s.timers.Delete(timer)
	ref := s.held.Ref(timer.Tie)
	s.forget(timer.Tie, ref.Row)
	update := ref.Value
	s.held.Remove(ref)
	s.meta = update.Meta
	s.meta.Watermark = s.op.Watermark
	restore := s.op.Detach()
	s.out.Emit(timer.Tie, update.Value, &s.meta)
	restore()
}

func (s *Suppressor[K, V]) full() bool {
	return s.MaxRecords > 0 && s.records > s.MaxRecords || s.MaxBytes > 0 && s.bytes > s.MaxBytes
}

func (s *Suppressor[K, V]) overflow() error {
	limit := fmt.Sprintf("%d keys, and MaxRecords is %d", s.records, s.MaxRecords)
	if s.MaxBytes > 0 && s.bytes > s.MaxBytes {
		limit = fmt.Sprintf("%d bytes, and MaxBytes is %d", s.bytes, s.MaxBytes)
	}
	return fmt.Errorf("%s: it has to hold %s; raise the limit, shorten For, or turn FailWhenFull off to emit the oldest early", s.op.Label, limit)
}

// count takes the totals before the first update, if there is a limit to keep.
func (s *Suppressor[K, V]) count() {
	if s.counted || s.MaxRecords == 0 && s.MaxBytes == 0 {
		return
	}
	s.counted = true
	for k, row := range s.held.All() {
		s.tally(k, &row.Value.Value, 1)
	}
}

// tally adds an update to the totals, or with a sign of -1 takes it off.
func (s *Suppressor[K, V]) tally(k K, c *Change[V], sign int64) {
	if !s.counted {
		return
	}
	if s.records += sign; s.MaxBytes == 0 {
		return
	}
	s.scratch = s.Order.Append(s.scratch[:0], k)
	for _, row := range [...]*state.Maybe[V]{&c.New, &c.Old} {
		if !row.Present {
			continue
		}
		var err error
		if s.scratch, err = s.Codec.Append(s.scratch, row.Value); err != nil {
			task.Abort(fmt.Errorf("%s: cannot encode the value of key %v: %w; mend the value or give its store another Codec", s.op.Label, k, err))
		}
	}
	s.bytes += sign * int64(len(s.scratch))
}

// View returns the table as it has been emitted, given the one that feeds it. A
// row that has an update held back has no timestamp.
func (s *Suppressor[K, V]) View(parent *View[K, V]) View[K, V] {
	emitted := func(k K) (state.Maybe[V], int64) {
		if row := s.held.Get(k); row.Present {
			return row.Value.Value.Old, state.MinTime
		}
		return parent.Emitted(k)
	}
	return View[K, V]{
		Emitted: emitted, Lookup: func(k K, _ int64, _ *task.Meta) (state.Maybe[V], int64) { return emitted(k) },
		Keys: append(slices.Clip(parent.Keys), s.held.Keys),
		History: func(k K, _ *task.Meta, visit func(state.Maybe[V], int64)) {
			row, time := emitted(k)
			if held := s.held.Get(k); held.Present {
				time = held.Time
			}
			visit(row, time)
		},
	}
}

// heldCodec encodes a Change as its new row, its old row and the former's length.
type heldCodec[V any] struct{ row codec.Codec[state.Maybe[V]] }

func (c heldCodec[V]) Append(dst []byte, change Change[V]) ([]byte, error) {
	start := len(dst)
	dst, err := c.row.Append(dst, change.New)
	if err != nil {
		return dst, err
	}
	length := len(dst) - start
	dst, err = c.row.Append(dst, change.Old)
	return binary.BigEndian.AppendUint32(dst, uint32(length)), err
}

func (c heldCodec[V]) Decode(data []byte) (change Change[V], err error) {
	end := len(data) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
		return change, errors.New("the update is cut short")
	}
	length := binary.BigEndian.Uint32(data[end:])
	if change.New, err = c.row.Decode(data[:length]); err == nil {
		change.Old, err = c.row.Decode(data[length:end])
	}
	return change, err
}
