package dedup

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// last keeps a record for each id. The row's time is that of the id's earliest record, at
// which its period starts.
type last struct {
	filter
	records *state.Map             // of a task.Held each
	periods *state.Queue[struct{}] // the ids, by their starts
	meta    task.Meta
}

// Last returns the input that emits the last of an id's records that are less than For
// after its earliest, once no more can come. The Schema's Value is the records'.
func (s Spec) Last(o *task.Op, out, late *task.Outlet) task.Consumer {
	held := task.HeldRows(s.Schema, state.Order{}, false)
	schema := state.Schema{
		Name: s.Name, Key: s.Key, Value: types.Of[task.Held](), Codec: heldCodec{held},
		Weigh: func(h types.Ptr) int { return held.Weigh(types.As[task.Held](h)) },
	}
	l := &last{
		filter: s.filter(o, out, late), records: state.NewMap(o.State, schema, s.kind("last records")),
		periods: state.NewKeyQueue(o.State, s.Name+"/periods", state.Order{Time: true, Key: s.Key}, "periods of ids"),
	}
	l.notifier = table.Serve(o, s.Schema, l.records.Keys, func(id types.Ptr, _ *queryable.Filter, yield func(queryable.Row) bool) {
		if row := l.records.Get(id); row.Value != nil {
			yield(l.queryRow(types.As[task.Held](row.Value)))
		}
	})
	o.OnAdvance(l.advance)
	return task.EachRecord(l.take, l.records)
}

func (l *last) queryRow(h *task.Held) queryable.Row {
	return queryable.Row{Value: l.notifier.Value(h.Value), Time: h.Time}
}

func (l *last) take(id, v types.Ptr, m *task.Meta) {
	if l.isLate(m) {
		l.refuse(id, v, m)
		return
	}
	row := l.records.Ref(id)
	held := types.As[task.Held](row.Value)
	ended := row.Present && m.Time-row.Time >= l.For
	if ended {
		l.emit(id, held)
	}
	if !row.Present || ended || m.Time < row.Time {
		if row.Present {
			l.periods.Delete(state.SortKey{Time: row.Time, Key: id})
		}
		row.Time = m.Time
		l.periods.Put(state.SortKey{Time: row.Time, Key: id}, struct{}{})
	}
	if held.Value == nil {
		held.Value = l.Value.New()
	}
	l.Value.Copy(held.Value, v)
	held.Meta = *m
	held.Detach()
	if l.records.Save(row); l.notifier.Watched(id) {
		l.notifier.Changed(l.queryRow(held))
	}
}

func (l *last) emit(id types.Ptr, held *task.Held) {
	l.meta = held.Meta
	l.meta.Watermark = l.op.Watermark
	l.out.Emit(l.ownKey(id), held.Value, &l.meta)
}

func (l *last) advance(in []int64) int64 {
	l.tick(in[0])
	// A period that starts at this watermark or before it is complete, and the records of
	// any other are after it.
	watermark := state.Add(max(*l.clock, in[0]), -l.For-l.Lateness)
	for {
		at, _, ok := l.periods.First()
		if !ok || at.Time > watermark {
			break
		}
		l.periods.LoadAhead(state.Add(watermark, 1), l.records.Load)
		l.periods.Delete(at)
		row := l.records.Ref(at.Key)
		held := types.As[task.Held](row.Value)
		if l.emit(at.Key, held); l.notifier.Watched(at.Key) {
			l.notifier.Changed(queryable.Row{Time: held.Time, Deleted: true})
		}
		if l.records.Remove(row); l.op.Fired() {
			break
		}
	}
	return watermark
}

type heldCodec struct{ state.Rows[task.Held] }

func (c heldCodec) Append(dst []byte, h types.Ptr) ([]byte, error) {
	return c.Codec.Append(dst, *types.As[task.Held](h))
}

func (c heldCodec) Decode(data []byte, h types.Ptr) (err error) {
	*types.As[task.Held](h), err = c.Codec.Decode(data)
	return err
}
