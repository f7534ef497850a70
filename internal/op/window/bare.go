package window

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// bare keeps fixed windows whose rows are only their accumulators, in a segment each.
// Either they do not overlap and have one result, so that each is a slice, or they
// emit every update.
type bare struct{ slicer }

func (b *bare) input() task.Consumer {
	if b.EveryUpdate {
		return b.eachWindow(b.slices, b.update)
	}
	return b.slicer.input()
}

func (b *bare) update(rows *state.Map, start, end int64, k, v types.Ptr, m *task.Meta) bool {
	ref := rows.Ref(k)
	win := window{start: start, end: end, value: ref.Current()}
	old := b.previous(k, &win)
	if err := b.Fold.Apply(k, table.Slot{Start: start}, ref.Value, ref.Present, v); err != nil {
		rows.Abandon(ref)
		b.failFold(err, &win, k, v, m)
		return false
	}
	b.save(rows, ref, m.Time)
	win.value, win.latest = ref.Value, ref.Time
	b.changed(k, &win, old, m)
	return true
}

func (b *bare) advance(int64) (hold, next int64) {
	for {
		start, rows, ok := b.slices.Seek(state.Bound{}, false)
		if !ok {
			return b.gridHold(), state.End
		}
		end := b.Grid.end(start)
		if end+b.Lateness > *b.watermark || !b.close(rows, start, end) {
			return b.gridHold(), end + b.Lateness
		}
		b.slices.Drop(start)
	}
}

// close comes just before a window is dropped, and reports whether it has got through the rows.
func (b *bare) close(rows *state.Map, start, end int64) (done bool) {
	switch {
	case !b.EveryUpdate:
		return b.emitRows(rows, start, end)
	case b.closed == nil:
		return dropSegment(b.op, b.slices, start, nil)
	}
	return rows.Drain(func(k types.Ptr, row state.Row) bool {
		b.closed.keep(k, start, end, row.Value)
		return b.op.Fired()
	})
}

func (b *bare) each(visit visitor) {
	for start, rows := range b.slices.Scan(state.Range{}) {
		for k, row := range rows.All() {
			visit(k, start, b.Grid.end(start), row.Value)
		}
	}
}
