package op

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Windows aggregates a stream in windows. WK is a key with its window.
type Windows[K, WK comparable, V, A any] struct {
	Windowing
	Spec Spec[K, A]
	Fold Fold[K, V, A]
	Key  func(k K, start, end int64) WK

	Out     *task.Outlet[WK, Change[A]]
	Panes   *task.Outlet[WK, Pane[A]]
	Refused *task.Outlet[K, V] // the late records

	// In is the edge of the input, and Partials that of what a [Combiner] makes of it, or nil.
	In       *task.Edge[K, V]
	Partials *task.Edge[K, Partial[A]]
}

// WindowRows is how a window store is read from outside its operator.
type WindowRows[K comparable, A any] struct {
	Each func(visit func(k K, start, end int64, v A))
}

// A windower keeps the windows of one kind.
type windower[K comparable, V, A any] interface {
	add(k K, v V, m *task.Meta)

	// advance emits and drops what is due now that the watermark has moved on from
	// before. It returns the lowest timestamp that an on-time result can still have,
	// and a watermark by which it must be called again. If it yields, it is called
	// again with the same watermark, and before is then what it has left in firedTo.
	advance(before int64) (hold, next int64)

	each(visit func(k K, start, end int64, v A))

	// keys and find are for [queryable.New].
	keys(state.Range[K]) iter.Seq[K]
	find(k K, f *queryable.Filter, yield func(queryable.Row) bool)
}

// windowOp is what the kinds of window share in one task.
type windowOp[K, WK comparable, V, A any] struct {
	Windows[K, WK, V, A]
	op        *task.Op
	watermark *int64
	closedAt  *int64    // the highest that the watermark less the lateness has been
	firedTo   *int64    // while it has yielded, the watermark up to which all has fired
	meta      task.Meta // of the result in hand
	notifier  Notifier[K]
	ahead     locator[K]
	slice     slice // the last record's, which spares most a division

	updates *updateCache[K, A]   // nil unless updates are cached
	closed  *closedWindows[K, A] // nil unless they are retained
	alarms  *alarms[K]           // nil unless the windows are triggered
}

// wallClockTick is how often, in milliseconds, the watermark of wall-clock
// windows moves when only the operators downstream are waiting for it.
const wallClockTick = 1000

// Build adds the operator to o's task, and returns its input.
func (spec Windows[K, WK, V, A]) Build(o *task.Op) task.Emit[K, V] {
	w := &windowOp[K, WK, V, A]{Windows: spec, op: o, watermark: o.State.Scalar(spec.Spec.Name+"/watermark", state.MinTime)}
	w.Fold, w.firedTo = w.Fold.In(o), o.State.Scalar(spec.Spec.Name+"/settled", state.End)
	if w.closedAt = w.watermark; !w.Final() {
		// A longer AllowedLateness must not open again the windows that have closed.
		w.closedAt = o.State.Scalar(spec.Spec.Name+"/closed-at", state.MinTime)
	}
	kind, add := w.open()
	*task.Store[*WindowRows[K, A]](o.Task, w.Spec.Name) = &WindowRows[K, A]{Each: kind.each}
	w.serveWindows(kind)

	o.OnAdvance(func(in []int64) int64 {
		if *w.firedTo < *w.watermark {
			if kind.advance(*w.firedTo); o.Yielded() {
				return o.Watermark
			}
		}
		before, now := *w.watermark, in[0]
		if w.WallClock && now != state.End {
			now = o.Now
		}
		*w.firedTo, *w.watermark = before, max(before, now)
		*w.closedAt = max(*w.closedAt, state.Add(*w.watermark, -w.Lateness))
		hold, next := kind.advance(before)
		if o.Yielded() {
			return o.Watermark
		}
		*w.firedTo = state.End
		w.alarms.fireDue(o)
		if w.closed != nil {
			w.closed.expire(*w.watermark, o.Fired)
		}
		if w.WallClock && now != state.End {
			if o.SetAlarm(next); o.Timely {
				o.SetAlarm(o.Now + wallClockTick)
			}
		}
		if w.EveryUpdate {
			return *w.watermark
		}
		return min(*w.watermark, hold)
	})
	if w.EveryUpdate && !w.Spec.NoCache {
		w.updates = newUpdateCache(o, &w.Spec, func(s span[K], c Change[A], m *task.Meta) {
			w.Out.Emit(w.Key(s.key, s.start, s.end), c, m)
		})
	}
	if !w.WallClock {
		return add
	}
	var arrival task.Meta
	return func(k K, v V, m *task.Meta) {
		arrival = *m
		arrival.Time, arrival.Watermark = max(o.Now, *w.watermark), state.MinTime
		add(k, v, &arrival)
	}
}

// open adds the stores. It returns the windower's add apart, to spare each record
// a call through the interface.
func (w *windowOp[K, WK, V, A]) open() (windower[K, V, A], task.Emit[K, V]) {
	switch {
	case w.Kind == Sliding:
		s := newSliding(w)
		return s, s.add
	case w.Kind == Sessions:
		s := newSessions(w)
		return s, s.add
	case w.Kind == Batches:
		b := newBatches(w)
		return b, b.add
	case w.EveryUpdate:
		u := newUpdating(w)
		return u, u.add
	case w.Final() && !w.Grid.overlaps():
		t := newTumbling(w)
		return t, t.add
	case w.Final() && w.Fold.Merge != nil && !w.WallClock:
		// Slices can be rescaled only if all tasks are at the same window.
		s := newSliced(w)
		return s, s.add
	}
	f := newFixed(w)
	return f, f.add
}

// cutoff returns the watermark that a record is judged by, less the allowed
// lateness. The operator's own is the higher only after idleness or a replay.
func (w *windowOp[K, WK, V, A]) cutoff(m *task.Meta) int64 {
	return max(state.Add(max(m.Watermark, *w.watermark), -w.Lateness), *w.closedAt)
}

func (w *windowOp[K, WK, V, A]) refuse(k K, v V, m *task.Meta) {
	w.op.Counts.Late++
	w.Refused.Emit(k, v, m)
}

// stamped returns the Meta of a result.
func (w *windowOp[K, WK, V, A]) stamped(time int64) *task.Meta {
	w.meta = task.Meta{Time: time, Watermark: w.op.Watermark}
	return &w.meta
}

// emitFinal emits a window's only result, which the store must not change again.
func (w *windowOp[K, WK, V, A]) emitFinal(k K, start, end int64, v A, time int64) {
	key, m := w.Key(k, start, end), w.stamped(time)
	w.Out.Emit(key, Change[A]{New: state.Just(v)}, m)
	if w.Panes.Subscribed() {
		w.Panes.Emit(key, Pane[A]{Value: v, Timing: OnTime, Last: true}, m)
	}
}
