package op

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
)

// closedWindows keeps the last value of each window that has closed, for queries,
// until the watermark is a Retention further on.
type closedWindows[K comparable, A any] struct {
	*Windowing
	rows    *state.Series[K, int64, window[A]] // by start
	expiry  times[K]                           // by end
	compare func(a, b K) int
}

// serveWindows lets queries read the windows of a kind, and any that are retained.
func (w *windowOp[K, WK, V, A]) serveWindows(kind windower[K, V, A]) {
	keys, find := kind.keys, kind.find
	if w.Retention > 0 && w.Kind != Batches {
		schema := windowSchema(&w.Spec, state.TimeOrder)
		schema.Name += "/closed"
		c := &closedWindows[K, A]{
			Windowing: &w.Windowing, compare: w.Spec.Order.Compare,
			rows: state.NewSeries(w.op.State, w.Spec.Order, schema, w.describe()), expiry: newTimes(w, "retention"),
		}
		w.closed = c
		keys = func(r state.Range[K]) iter.Seq[K] {
			return state.Union(r, c.compare, []state.Seeker[K]{state.FirstOf(c.rows.Keys), state.FirstOf(kind.keys)})
		}
		find = func(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
			// Each closed window of a key comes before all that are open.
			more := true
			note := func(row queryable.Row) bool {
				more = yield(row)
				return more
			}
			if f.Reverse {
				kind.find(k, f, note)
			}
			if more {
				findIn(c.Windowing, c.rows.Read(k), f, note)
			}
			if more && !f.Reverse {
				kind.find(k, f, note)
			}
		}
	}
	w.notifier = serve(w.op, w.Spec.Name, &w.Spec.Order, keys, find)
}

// keep takes a value that nothing changes again.
func (c *closedWindows[K, A]) keep(k K, start, end int64, v A) {
	c.rows.Open(k).Put(start, window[A]{start: start, end: end, earliest: start, latest: start, value: state.Just(v)})
	c.expiry.add(k, end)
}

// has reports whether a window is kept. c may be nil.
func (c *closedWindows[K, A]) has(k K, start int64) (ok bool) {
	if c != nil {
		_, ok = c.rows.Read(k).Get(start)
	}
	return ok
}

// expire drops the windows that a watermark has outlived. The end of the input
// says nothing about how far its time has come, so it drops none.
func (c *closedWindows[K, A]) expire(watermark int64, fired func() (stop bool)) {
	for watermark != state.End {
		k, end := c.expiry.first()
		if state.Add(end, c.Linger()+c.Retention) > watermark {
			return
		}
		c.expiry.remove(k, end)
		rows := c.rows.Open(k)
		// It is the first, unless a session has since grown backwards over it.
		for start, win, ok := rows.First(); ok && start <= end; start, win, ok = rows.Seek(state.Past(start), false) {
			if win.end == end {
				rows.Delete(start)
				break
			}
		}
		if fired() {
			return
		}
	}
}
