package op

import "github.com/millrace-streams/millrace/internal/state"

// bare is fixed windows whose rows are only their accumulators.
type bare[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	windows *state.Segments[K, A] // by start
}

func newBare[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) bare[K, WK, V, A] {
	return bare[K, WK, V, A]{w, state.NewSegments(w.op.State, w.Spec.Schema, w.describe())}
}

// closeEach is advance, with a function for each window just before it is dropped,
// which reports whether it has got through the rows.
func (b *bare[K, WK, V, A]) closeEach(last func(rows *state.Map[K, A], start, end int64) bool) (hold, next int64) {
	for {
		start, rows, ok := b.windows.Seek(state.Bound[int64]{}, false)
		if !ok {
			return b.gridHold(), state.End
		}
		end := b.Grid.end(start)
		if end+b.Lateness > *b.watermark || !last(rows, start, end) {
			return b.gridHold(), end + b.Lateness
		}
		b.windows.Drop(start)
	}
}

func (b *bare[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for start, rows := range b.windows.Scan(state.Range[int64]{}) {
		for k, row := range rows.All() {
			visit(k, start, b.Grid.end(start), row.Value)
		}
	}
}
