package window

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// closedWindows keeps the last value of each window that has closed, for queries,
// until the watermark is a Retention further on.
type closedWindows struct {
	w      *operator
	rows   *state.Series[window] // by place
	expiry times                 // by end
}

// serve lets queries read the windows of a kind, and any that are retained.
func (w *operator) serve(kind windower) {
	keys, find := kind.keys, kind.find
	if w.Retention > 0 && w.Kind != Batches {
		c := &closedWindows{w: w, rows: state.NewSeries(w.op.State, w.Spec.Key, w.windowRows("/closed"), w.describe()), expiry: newTimes(w, "retention")}
		w.closed, keys = c, state.Union(w.Spec.Key, c.rows.Keys, kind.keys)
		find = func(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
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
				w.findIn(c.rows.Read(k), f, note)
			}
			if more && !f.Reverse {
				kind.find(k, f, note)
			}
		}
	}
	w.notifier = table.Serve(w.op, w.Spec.Schema, keys, find)
}

// keep takes a shallow copy of v. Nothing may change what that points to again.
func (c *closedWindows) keep(k types.Ptr, start, end int64, v types.Ptr) {
	win := window{start: start, end: end, earliest: start, latest: start, value: c.w.Spec.Value.Box(v)}
	c.rows.Write(k).Put(state.ByTime(c.w.place(&win)), win)
	c.expiry.add(k, end)
}

// has reports whether a window is kept. c may be nil.
func (c *closedWindows) has(k types.Ptr, start int64) (ok bool) {
	if c != nil {
		_, ok = c.rows.Read(k).Get(state.ByTime(start))
	}
	return ok
}

// expire drops the windows that a watermark has outlived. The end of the input
// says nothing about how far its time has come, so it drops none.
func (c *closedWindows) expire(watermark int64) {
	for watermark != state.End {
		k, end := c.expiry.first()
		if state.Add(end, c.w.Linger()+c.w.Retention) > watermark {
			return
		}
		c.expiry.LoadAhead(state.Add(watermark, 1-c.w.Linger()-c.w.Retention), c.rows.Load)
		c.expiry.remove(k, end)
		rows := c.rows.Open(k)
		// It is the first, unless a session has since grown backwards over it.
		for start, win, ok := rows.First(); ok && start.Time <= end; start, win, ok = rows.Seek(state.Past(start), false) {
			if win.end == end {
				rows.Delete(start)
				break
			}
		}
		if c.w.op.Fired() {
			return
		}
	}
}
