package window

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Suppress holds back each key's updates for a time, and emits only the last.
// Its clock is the highest timestamp that it has seen.
type Suppress struct {
	state.Schema
	For int64

	// MaxRecords and MaxBytes are no limit if they are zero.
	MaxRecords, MaxBytes int64
	FailWhenFull         bool
}

// A Suppressor is a [Suppress] in one task.
type Suppressor struct {
	Suppress
	op    *task.Op
	out   *task.Outlet
	clock *int64

	// held has each key's last update, with the row from before its first, as a [task.Held]
	// of a [task.Change] of boxes. A row's Time is that of the first, when the key's timer started.
	held   *state.Map
	timers *state.Queue[struct{}]

	// early has the times of the held updates that are older than their timers.
	// Between them, the two queues say where to hold the watermark.
	early *state.Queue[struct{}]

	// The totals are counted afresh at each start, so they fit whatever rows the
	// task has been given.
	counted        bool
	records, bytes int64

	cutShort bool // updates that are due may still be held

	meta    task.Meta
	scratch []byte
}

// Build adds the operator to o's task.
func (spec Suppress) Build(o *task.Op, out *task.Outlet) *Suppressor {
	queue := func(part string) *state.Queue[struct{}] {
		return state.NewKeyQueue(o.State, spec.Name+part, state.Order{Time: true, Key: spec.Key}, "suppression timers")
	}
	held := state.Schema{
		Name: spec.Name + "/held", Key: spec.Key, Value: heldType,
		Codec: coding.Erase[task.Held](task.HeldCodec{Value: changeCodec{state.OptionalCodec{Of: spec.BoxCodec()}}}),
		Weigh: func(row types.Ptr) (bytes int) {
			if _, c := updateIn(row); c != nil {
				bytes = int(unsafe.Sizeof(*c)) + spec.Value.WeighBox(c.New) + spec.Value.WeighBox(c.Old)
			}
			return bytes + heldType.Weigh(row)
		},
	}
	s := &Suppressor{
		Suppress: spec, op: o, out: out, clock: o.State.Scalar(spec.Name+"/clock", state.MinTime),
		held: state.NewMap(o.State, held, state.KeyValueKind), timers: queue("/timers"), early: queue("/early"),
	}
	o.SaveWatermark(spec.Name)
	o.OnAdvance(func(in []int64) int64 {
		for now := table.CatchUp(o, s.clock, in[0]); s.release(now); {
			if o.Fired() {
				s.cutShort = true
				break
			}
		}
		return min(in[0], s.timers.FirstTime(), s.early.FirstTime())
	})
	return s
}

var heldType = types.Of[task.Held]()

// updateIn returns the parts of a row of [Suppressor.held].
func updateIn(row types.Ptr) (*task.Meta, *task.Change) {
	h := types.As[task.Held](row)
	return &h.Meta, types.As[task.Change](h.Value)
}

// Input returns that of the operator.
func (s *Suppressor) Input() task.Consumer { return task.EachChange(s.update, s.held) }

func (s *Suppressor) update(k types.Ptr, c task.Change, m *task.Meta) {
	s.count()
	if s.cutShort {
		// An update that is due must not be replaced while it waits for its turn.
		if row := s.held.Get(k); row.Value != nil && state.Add(row.Time, s.For) <= *s.clock {
			s.emit(state.SortKey{Time: row.Time, Key: k})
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
		s.forget(k, ref)
	} else {
		ref.Time, types.As[task.Held](ref.Value).Value = timer, types.Ptr(&task.Change{Old: s.Value.Box(c.Old)})
		s.timers.Put(state.SortKey{Time: timer, Key: k}, struct{}{})
	}
	meta, held := updateIn(ref.Value)
	*meta, held.New = *m, s.Value.Box(c.New)
	if meta.Detach(); m.Time < ref.Time {
		s.early.Put(state.SortKey{Time: m.Time, Key: k}, struct{}{})
	}
	s.held.Save(ref)
	s.tally(k, held, 1)
	// The next advance releases what this leaves.
	for s.cutShort = false; !s.cutShort && s.release(*s.clock); {
		if s.op.Pace != nil {
			s.op.FlushOutlets() // What is slow may be downstream.
			s.cutShort = s.op.Pace.Yields() && !s.full()
		}
	}
}

// forget undoes what update has noted of a row, but for its timer.
func (s *Suppressor) forget(k types.Ptr, ref state.Ref) {
	m, c := updateIn(ref.Value)
	if m.Time < ref.Time {
		s.early.Delete(state.SortKey{Time: m.Time, Key: k})
	}
	s.tally(k, c, -1)
}

// release emits the oldest update, if it is due or the limits ask for it.
func (s *Suppressor) release(now int64) bool {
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
	s.timers.LoadAhead(state.Add(now, 1-s.For), s.held.Load)
	s.emit(timer)
	return true
}

func (s *Suppressor) emit(timer state.SortKey) {
	s.timers.Delete(timer)
	ref := s.held.Ref(timer.Key)
	s.forget(timer.Key, ref)
	m, c := updateIn(ref.Value)
	s.meta = *m
	s.meta.Watermark = s.op.Watermark
	s.held.Remove(ref)
	s.out.EmitChange(timer.Key, *c, &s.meta)
}

func (s *Suppressor) full() bool {
	return s.MaxRecords > 0 && s.records > s.MaxRecords || s.MaxBytes > 0 && s.bytes > s.MaxBytes
}

func (s *Suppressor) overflow() error {
	limit := fmt.Sprintf("%d keys, and MaxRecords is %d", s.records, s.MaxRecords)
	if s.MaxBytes > 0 && s.bytes > s.MaxBytes {
		limit = fmt.Sprintf("%d bytes, and MaxBytes is %d", s.bytes, s.MaxBytes)
	}
	return fmt.Errorf("%s: it has to hold %s; raise the limit, shorten For, or turn FailWhenFull off to emit the oldest early", s.op.Label, limit)
}

// count takes the totals before the first update, if there is a limit to keep.
func (s *Suppressor) count() {
	if s.counted || s.MaxRecords == 0 && s.MaxBytes == 0 {
		return
	}
	s.counted = true
	for k, row := range s.held.All() {
		_, c := updateIn(row.Value)
		s.tally(k, c, 1)
	}
}

// tally adds an update to the totals, or with a sign of -1 takes it off.
func (s *Suppressor) tally(k types.Ptr, c *task.Change, sign int64) {
	if !s.counted {
		return
	}
	if s.records += sign; s.MaxBytes == 0 {
		return
	}
	s.scratch = s.Key.Append(s.scratch[:0], k)
	for _, row := range [...]types.Ptr{c.New, c.Old} {
		if row == nil {
			continue
		}
		var err error
		if s.scratch, err = s.Codec.Append(s.scratch, row); err != nil {
			task.Abort(fmt.Errorf("%s: cannot encode the value of key %v: %w; mend the value or give its store another Codec", s.op.Label, s.Key.Any(k), err))
		}
	}
	s.bytes += sign * int64(len(s.scratch))
}

// View returns the table as it has been emitted, given the one that feeds it. A
// row that has an update held back has no timestamp.
func (s *Suppressor) View(parent *table.View) table.View {
	emitted := func(k types.Ptr) (types.Ptr, int64) {
		if row := s.held.Get(k); row.Value != nil {
			_, c := updateIn(row.Value)
			return c.Old, state.MinTime
		}
		return parent.Emitted(k)
	}
	return table.View{
		Emitted: emitted, Lookup: func(k types.Ptr, _ int64, _ *task.Meta) (types.Ptr, int64) { return emitted(k) },
		Keys: append(slices.Clip(parent.Keys), s.held.Keys), Stores: append(slices.Clip(parent.Stores), s.held),
		History: func(k types.Ptr, _ *task.Meta, visit func(types.Ptr, int64)) {
			row, time := emitted(k)
			if held := s.held.Get(k); held.Value != nil {
				time = held.Time
			}
			visit(row, time)
		},
	}
}

// changeCodec encodes a [task.Change] as its new row, its old row and the former's length.
type changeCodec struct{ row state.OptionalCodec }

func (c changeCodec) Append(dst []byte, p types.Ptr) ([]byte, error) {
	change, start := types.As[task.Change](p), len(dst)
	dst, err := c.row.Append(dst, change.New)
	if err != nil {
		return dst, err
	}
	length := len(dst) - start
	dst, err = c.row.Append(dst, change.Old)
	return binary.BigEndian.AppendUint32(dst, uint32(length)), err
}

func (c changeCodec) Decode(data []byte) (_ types.Ptr, err error) {
	end := len(data) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
		return nil, task.ErrTrailer
	}
	change, length := new(task.Change), binary.BigEndian.Uint32(data[end:])
	if change.New, err = c.row.Decode(data[:length]); err == nil {
		change.Old, err = c.row.Decode(data[length:end])
	}
	return types.Ptr(change), err
}
