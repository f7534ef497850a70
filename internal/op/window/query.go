package window

import (
	"iter"
	"slices"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// How queries find the keys of each kind of window, and the windows of one key.

// meets reports whether a window has an instant in the filter's period.
func (w *Windowing) meets(f *queryable.Filter, start, end int64) bool {
	return start <= f.To && (end > f.From || end == f.From && !w.ExcludesEnd())
}

// starts returns those of the fixed or sliding windows that meet a period.
func (w *Windowing) starts(f *queryable.Filter) state.Range {
	return state.Range{Low: state.AtTime(w.Earliest(f.From)), High: state.AtTime(f.To), Reverse: f.Reverse}
}

// offer passes win to a query, if it has a value to show, and reports whether
// to go on.
func (w *operator) offer(win *window, f *queryable.Filter, yield func(queryable.Row) bool) bool {
	return win.value == nil || win.hidden || !w.meets(f, win.start, win.end) ||
		yield(queryable.Row{Value: w.Spec.Value.Any(win.value), Start: win.start, End: win.end})
}

// keysIn returns the keys that are in any of some segments.
func (w *operator) keysIn(s *state.Segments, r state.Range, others ...state.KeyScan) iter.Seq[types.Ptr] {
	for _, rows := range s.Scan(state.Range{}) {
		others = append(others, rows.Keys)
	}
	return state.Union(w.Spec.Key, others...)(r)
}

func (b *bare) keys(r state.Range) iter.Seq[types.Ptr] { return b.keysIn(b.slices, r) }

func (b *bare) find(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	for start, rows := range b.slices.Scan(b.starts(f)) {
		if v := rows.Get(k).Value; v != nil && !yield(queryable.Row{Value: b.Spec.Value.Any(v), Start: start, End: b.Grid.end(start)}) {
			return
		}
	}
}

func (f *fixed) keys(r state.Range) iter.Seq[types.Ptr] { return f.keysIn(f.windows, r) }

func (f *fixed) find(k types.Ptr, filter *queryable.Filter, yield func(queryable.Row) bool) {
	for _, rows := range f.windows.Scan(f.starts(filter)) {
		if win := rows.Get(k).Value; win != nil && !f.offer(types.As[window](win), filter, yield) {
			return
		}
	}
}

func (s *series) keys(r state.Range) iter.Seq[types.Ptr] { return s.windows.Keys(r) }

func (s *series) find(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	s.findIn(s.windows.Read(k), f, yield)
}

// findIn offers those of a key's windows, by place, that meet a period.
func (w *operator) findIn(rows *state.Sorted[window], f *queryable.Filter, yield func(queryable.Row) bool) {
	var places state.Range
	if w.byEnd() {
		places = state.Range{Low: state.AtTime(f.From), Reverse: f.Reverse}
	} else if places = w.starts(f); w.Kind == Sessions {
		// They do not overlap, so only one can reach into the period from before it.
		places.Low.SortKey, _, places.Low.Set = rows.Seek(state.AtTime(f.From), true)
	}
	for _, win := range rows.Scan(places) {
		if !w.offer(&win, f, yield) {
			return
		}
	}
}

func (b *batches) keys(r state.Range) iter.Seq[types.Ptr] { return b.windows().Keys(r) }

func (b *batches) find(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	if win := b.windows().Get(k).Value; win != nil {
		b.offer(types.As[window](win), f, yield)
	}
}

// keys reads all the stragglers, which are few, since they are not in key order.
func (s *sliced) keys(r state.Range) iter.Seq[types.Ptr] {
	var late []types.Ptr
	for _, rows := range s.stragglers.Scan(state.Range{}) {
		for key := range rows.All() {
			_, k := s.splitStraggler(key)
			late = append(late, s.Spec.Key.Box(k))
		}
	}
	return s.keysIn(s.slices, r, state.Among(s.Spec.Key, late))
}

// find merges the key's own slices, in the order that a result would.
func (s *sliced) find(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	type part struct {
		slice, firstEnd int64
		value           types.Ptr
	}
	var parts []part
	note := func(slice, firstEnd int64, row state.Row) {
		if row.Value != nil {
			parts = append(parts, part{slice, firstEnd, s.Spec.Value.Box(row.Value)})
		}
	}
	from := max(f.From, min(*s.watermark, *s.firedTo))
	needed := state.Range{Low: state.AtTime(s.Earliest(from)), High: state.AtTime(state.Add(f.To, s.Grid.Size))}
	for at, rows := range s.slices.Scan(needed) {
		note(at, state.MinTime, rows.Get(k))
	}
	for at, rows := range s.stragglers.Scan(needed) {
		for start, end := s.Grid.First(at); start <= at; start, end = s.Grid.First(end) {
			note(at, end, rows.Get(s.joinStraggler(s.stragglerKey.New(), end, k)))
		}
	}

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
		var whole types.Ptr
		end := start + s.Grid.Size
		for _, p := range parts {
			switch {
			case p.slice < start || p.slice >= end || p.firstEnd > end:
			case whole != nil:
				s.Fold.Merge(whole, k, whole, s.Spec.Snapshot(p.value))
			default:
				whole = s.Spec.Snapshot(p.value)
			}
		}
		if whole != nil && !yield(queryable.Row{Value: s.Spec.Value.Any(whole), Start: start, End: end}) {
			return
		}
	}
}

// findAmong is [operator.findIn] for windows that have been put together for the query.
func (w *operator) findAmong(windows []window, f *queryable.Filter, yield func(queryable.Row) bool) {
	if f.Reverse {
		slices.Reverse(windows)
	}
	for i := range windows {
		if !w.offer(&windows[i], f, yield) {
			return
		}
	}
}
