package op

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// batches keeps each key's records since its last full batch, in order of arrival.
type batches[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	all    *state.Segments[K, window[A]]
	stamps times[K] // kept only if results are stamped with a record's time
}

func newBatches[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *batches[K, WK, V, A] {
	w.op.SaveWatermark(w.Spec.Name)
	b := &batches[K, WK, V, A]{windowOp: w}
	b.all = state.NewSegments(w.op.State, windowSchema(&w.Spec, w.Spec.Order), w.describe())
	if w.Stamp != StampEnd {
		b.stamps = newTimes(w, "stamps")
	}
	return b
}

// windows is the only segment: a Map whose store has a kind of its own. It cannot
// be kept in a field, because a restore drops a segment whenever it empties.
func (b *batches[K, WK, V, A]) windows() *state.Map[K, window[A]] { return b.all.Open(0) }

func (b *batches[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	row := b.windows().Get(k)
	win := &row.Value
	if !row.Present {
		*win = emptyWindow[A](m.Time, m.Time)
	}
	held := b.stamp(win)
	if !b.fold(win, k, v, m) {
		if row.Present {
			b.windows().Put(k, *win, 0)
		}
		return
	}
	if b.notifier.On && b.notifier.Watched(k) {
		if win.start != win.earliest || win.end != win.latest {
			b.notifier.Changed(queryable.Row{Start: win.start, End: win.end, Deleted: true})
		}
		b.notifier.Changed(queryable.Row{Value: win.value.Value, Start: win.earliest, End: win.latest})
	}
	win.start, win.end = win.earliest, win.latest
	if row.Present {
		b.stamps.remove(k, held)
	}
	if win.count < b.Width {
		b.windows().Put(k, *win, 0)
		b.stamps.add(k, b.stamp(win))
		return
	}
	b.windows().Delete(k)
	b.emit(k, win)
}

// emit stamps a result no earlier than the output watermark. No batch is late, so
// its records can be older than that, and by default it holds nothing back: a
// key that falls silent would stop event time for good.
func (b *batches[K, WK, V, A]) emit(k K, win *window[A]) {
	b.emitFinal(k, win.start, win.end, win.value.Value, max(b.stamp(win), b.op.Watermark))
}

func (b *batches[K, WK, V, A]) advance(int64) (hold, next int64) {
	if *b.watermark == state.End {
		for k, row := range b.windows().Scan(state.Range[K]{}) {
			b.windows().Delete(k)
			b.stamps.remove(k, b.stamp(&row.Value))
			if b.emit(k, &row.Value); b.op.Fired() {
				break
			}
		}
	}
	_, hold = b.stamps.first()
	return hold, state.End
}

func (b *batches[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for k, row := range b.windows().All() {
		show(k, &row.Value, visit)
	}
}
