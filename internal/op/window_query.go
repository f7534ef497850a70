package op

import (
	"iter"
	"slices"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
)

// How queries find the keys of each kind of window, and the windows of one key.

// meets reports whether a window has an instant in the filter's period.
func (w *Windowing) meets(f *queryable.Filter, start, end int64) bool {
	return start <= f.To && (end > f.From || end == f.From && w.Kind != Fixed)
}

// starts returns those of the fixed or sliding windows that meet a period.
func (w *Windowing) starts(f *queryable.Filter) state.Range[int64] {
	return state.Range[int64]{Low: state.At(w.Earliest(f.From)), High: state.At(f.To), Reverse: f.Reverse}
}

// offer passes win to a query, if it has a value to show, and reports whether
// to go on.
func offer[A any](w *Windowing, win *window[A], f *queryable.Filter, yield func(queryable.Row) bool) bool {
	return !win.value.Present || win.hidden || !w.meets(f, win.start, win.end) ||
		yield(queryable.Row{Value: win.value.Value, Start: win.start, End: win.end})
}

func seekers[K comparable, V any](s *state.Segments[K, V]) (all []state.Seeker[K]) {
	s.Scan(state.Range[int64]{})(func(_ int64, rows *state.Map[K, V]) bool {
		all = append(all, state.FirstOf(rows.Keys))
		return true
	})
	return all
}

func (b *bare[K, WK, V, A]) keys(r state.Range[K]) iter.Seq[K] {
	return state.Union(r, b.Spec.Order.Compare, seekers(b.windows))
}

func (b *bare[K, WK, V, A]) find(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
	b.windows.Scan(b.starts(f))(func(start int64, rows *state.Map[K, A]) bool {
		row := rows.Get(k)
		return !row.Present || yield(queryable.Row{Value: row.Value, Start: start, End: b.Grid.end(start)})
	})
}

func (f *fixed[K, WK, V, A]) keys(r state.Range[K]) iter.Seq[K] {
	return state.Union(r, f.Spec.Order.Compare, seekers(f.windows))
}

func (f *fixed[K, WK, V, A]) find(k K, filter *queryable.Filter, yield func(queryable.Row) bool) {
	f.windows.Scan(f.starts(filter))(func(_ int64, rows *state.Map[K, window[A]]) bool {
		row := rows.Get(k)
		return offer(&f.Windowing, &row.Value, filter, yield)
	})
}

func (s *series[K, WK, V, A]) keys(r state.Range[K]) iter.Seq[K] { return s.windows.Keys(r) }

func (s *series[K, WK, V, A]) find(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
	findIn(&s.Windowing, s.windows.Read(k), f, yield)
}

// findIn offers those of a key's windows, by start, that meet a period.
func findIn[A any](w *Windowing, rows *state.Sorted[int64, window[A]], f *queryable.Filter, yield func(queryable.Row) bool) {
	starts := w.starts(f)
	if w.Kind == Sessions {
		// They do not overlap, so only one can reach into the period from before it.
		starts.Low.Key, _, starts.Low.Set = rows.Seek(state.At(f.From), true)
	}
	rows.Scan(starts)(func(_ int64, win window[A]) bool { return offer(w, &win, f, yield) })
}

func (b *batches[K, WK, V, A]) keys(r state.Range[K]) iter.Seq[K] { return b.windows().Keys(r) }

func (b *batches[K, WK, V, A]) find(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
	row := b.windows().Get(k)
	offer(&b.Windowing, &row.Value, f, yield)
}

// eachStraggling visits the stragglers of the slices in a Range, once for each
// window that is the first to take some of them.
func (s *sliced[K, WK, V, A]) eachStraggling(r state.Range[int64], visit func(slice, firstEnd int64, rows *state.Map[state.Timed[K], A])) {
	s.stragglers.Scan(r)(func(at int64, rows *state.Map[state.Timed[K], A]) bool {
		for start, end := s.Grid.First(at); start <= at; start, end = s.Grid.First(end) {
			visit(at, end, rows)
		}
		return true
	})
}

// keys reads all the stragglers, which are few, since they are not in key order.
func (s *sliced[K, WK, V, A]) keys(r state.Range[K]) iter.Seq[K] {
	var late []K
	s.stragglers.Scan(state.Range[int64]{})(func(_ int64, rows *state.Map[state.Timed[K], A]) bool {
		rows.All()(func(at state.Timed[K], _ state.Row[A]) bool {
			late = append(late, at.Tie)
			return true
		})
		return true
	})
	compare := s.Spec.Order.Compare
	return state.Union(r, compare, append(seekers(s.slices), state.Among(late, compare)))
}

// find merges the key's own slices, in the order that a result would.
func (s *sliced[K, WK, V, A]) find(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
	type part struct {
		slice, firstEnd int64
		value           A
	}
	var parts []part
	from := max(f.From, min(*s.watermark, *s.firedTo))
	needed := state.Range[int64]{Low: state.At(s.Earliest(from)), High: state.At(state.Add(f.To, s.Grid.Size))}
	s.slices.Scan(needed)(func(at int64, rows *state.Map[K, A]) bool {
		if row := rows.Get(k); row.Present {
			parts = append(parts, part{at, state.MinTime, row.Value})
		}
		return true
	})
	s.eachStraggling(needed, func(at, firstEnd int64, rows *state.Map[state.Timed[K], A]) {
		if row := rows.Get(state.Timed[K]{Time: firstEnd, Tie: k}); row.Present {
			parts = append(parts, part{at, firstEnd, row.Value})
		}
	})

	var starts []int64
	for start, end := s.following(from); end != state.End && start <= f.To && parts != nil; start, end = s.following(end) {
		if !s.closed.has(k, start) {
			starts = append(starts, start)
		}
	}
	if f.Reverse {
		slices.Reverse(starts)
	}
	for _, start := range starts {
		var whole state.Maybe[A]
		end := start + s.Grid.Size
		for _, p := range parts {
			switch {
			case p.slice < start || p.slice >= end || p.firstEnd > end:
			case whole.Present:
				whole.Value = s.Fold.Merge(k, whole.Value, s.Spec.Copy(p.value))
			default:
				whole = state.Just(s.Spec.Copy(p.value))
			}
		}
		if whole.Present && !yield(queryable.Row{Value: whole.Value, Start: start, End: end}) {
			return
		}
	}
}
