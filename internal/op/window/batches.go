package window

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// batches keeps each key's records since its last full batch, in order of arrival.
type batches struct {
	*operator
	all    *state.Segments
	stamps times // kept only if results are stamped with a record's time
}

func newBatches(w *operator) *batches {
	w.op.SaveWatermark(w.Spec.Name)
	b := &batches{operator: w}
	b.all = w.windowSegments()
	if w.Stamp != StampEnd {
		b.stamps = newTimes(w, "stamps")
	}
	return b
}

// windows is the only segment: a Map whose store has a kind of its own. It cannot
// be kept in a field, because a restore drops a segment whenever it empties.
func (b *batches) windows() *state.Map { return b.all.Open(0) }

func (b *batches) Load(keys types.Column, rows types.Selection) { b.windows().Load(keys, rows) }

func (b *batches) input() task.Consumer { return task.EachRecord(b.add, b) }

func (b *batches) add(k, v types.Ptr, m *task.Meta) {
	rows := b.windows()
	ref := rows.Ref(k)
	win := types.As[window](ref.Value)
	if !ref.Present {
		*win = emptyWindow(m.Time, m.Time)
	}
	held := b.stamp(win)
	if !b.fold(win, k, v, m) {
		rows.Abandon(ref)
		return
	}
	if b.notifier.Watched(k) {
		if win.start != win.earliest || win.end != win.latest {
			b.notifier.Changed(queryable.Row{Start: win.start, End: win.end, Deleted: true})
		}
		b.notifier.Changed(queryable.Row{Value: b.Spec.Value.Any(win.value), Start: win.earliest, End: win.latest})
	}
	win.start, win.end = win.earliest, win.latest
	if ref.Present {
		b.stamps.remove(k, held)
	}
	if win.count < b.Width {
		rows.Save(ref)
		b.stamps.add(k, b.stamp(win))
		return
	}
	full := *win
	rows.Remove(ref)
	b.emit(k, &full)
	b.boxes.Free(full.value)
}

// emit stamps a result no earlier than the output watermark. No batch is late, so
// its records can be older than that, and by default it holds nothing back: a
// key that falls silent would stop event time for good.
func (b *batches) emit(k types.Ptr, win *window) {
	b.emitFinal(k, win.start, win.end, win.value, max(b.stamp(win), b.op.Watermark))
	b.members.release(k, win.value)
}

func (b *batches) advance(int64) (hold, next int64) {
	if *b.watermark == state.End {
		for k, row := range b.windows().Scan(state.Range{}) {
			win := types.As[window](row.Value)
			b.windows().Delete(k)
			b.stamps.remove(k, b.stamp(win))
			if b.emit(k, win); b.op.Fired() {
				break
			}
		}
	}
	_, hold = b.stamps.first()
	return hold, state.End
}

func (b *batches) each(visit visitor) {
	for k, row := range b.windows().All() {
		show(k, types.As[window](row.Value), visit)
	}
}
