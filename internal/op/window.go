package op

import (
	"fmt"
	"iter"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
	"github.com/millrace-streams/millrace/internal/task"
)

// A WindowKind is a way to cut a stream into windows.
type WindowKind int

// The kinds of window.
const (
	Fixed    WindowKind = iota // on a Grid; the end is excluded
	Sliding                    // of Width, around the records; the end is included
	Sessions                   // from the first record to the last, with gaps of up to Width
	Batches                    // of Width records, from the earliest to the latest
)

// A Stamp says which timestamp a window's results get.
type Stamp int

// The choices of timestamp.
const (
	StampEnd Stamp = iota // the window's last instant
	StampEarliest
	StampLatest
)

// Windowing says where windows lie, and when their results are emitted.
type Windowing struct {
	Kind  WindowKind
	Grid  Grid
	Width int64

	// WallClock puts the time of processing in the place of event time.
	WallClock bool

	// Lateness is how long a window takes records after it is complete.
	Lateness int64

	// Retention is how long after it has closed queries can still find it.
	Retention int64

	Stamp       Stamp
	EveryUpdate bool

	Early, Late Trigger
	Mode        PaneMode
}

// Triggered reports whether a window can have more than one pane.
func (w *Windowing) Triggered() bool {
	return !w.EveryUpdate && (w.Lateness > 0 || w.Early != Trigger{})
}

// Final reports whether each window has one result.
func (w *Windowing) Final() bool { return !w.EveryUpdate && !w.Triggered() }

// Combinable reports whether records can be merged before they come to the windows.
func (w *Windowing) Combinable() bool { return w.Kind == Fixed && w.Final() && !w.WallClock }

// ByEventTime reports whether the watermark closes the windows.
func (w *Windowing) ByEventTime() bool { return w.Kind != Batches && !w.WallClock }

// Uneven reports whether the output watermark can differ between tasks that have
// the same input watermark.
func (w *Windowing) Uneven() bool {
	return w.WallClock || w.Kind == Sessions && !w.EveryUpdate || w.Kind == Batches && w.Stamp != StampEnd
}

// reach is how far past a window's end the watermark is when it is complete.
func (w *Windowing) reach() int64 {
	switch w.Kind {
	case Sliding:
		return 1
	case Sessions:
		return w.Width + 1
	default:
		return 0
	}
}

// Linger is how far past a window's end the watermark is when it closes.
func (w *Windowing) Linger() int64 { return w.reach() + w.Lateness }

// Earliest returns the lowest timestamp that a result can have if its window is
// still incomplete at a watermark. A session's start has no such bound.
func (w *Windowing) Earliest(watermark int64) int64 {
	if w.Kind != Fixed {
		return state.Add(watermark, -w.Width)
	}
	start, _ := w.Grid.First(watermark)
	return start
}

// describe returns the kind of the store: all that its rows' meaning depends on.
func (w *Windowing) describe() string {
	var kind string
	switch w.Kind {
	case Fixed:
		kind = w.Grid.String()
	case Sliding:
		kind = "sliding windows of " + duration(w.Width)
	case Sessions:
		kind = "sessions with a gap of " + duration(w.Width)
	case Batches:
		kind = fmt.Sprintf("batches of %d", w.Width)
	}
	if w.WallClock {
		kind += " by the wall clock"
	}
	switch {
	case w.EveryUpdate:
		kind += ", emitting every update"
	case w.Triggered() && w.Mode == Discarding:
		kind += ", with discarding panes"
	case w.Triggered():
		kind += ", with panes"
	case w.Stamp == StampEarliest:
		kind += ", stamped with the earliest record"
	case w.Stamp == StampLatest && w.Kind == Batches:
		kind += ", stamped with the latest record"
	}
	return kind
}

func duration(millis int64) string { return (time.Duration(millis) * time.Millisecond).String() }

// Windows aggregates a stream in windows. WK is a key with its window.
type Windows[K, WK comparable, V, A any] struct {
	Windowing
	Spec Spec[K, A]
	Fold Fold[K, V, A]
	Key  func(k K, start, end int64) WK

	Out     *task.Outlet[WK, Change[A]]
	Panes   *task.Outlet[WK, Pane[A]]
	Refused *task.Outlet[K, V] // the late records

	// In is the edge of the input, and Partials that of what a [Combiner] makes of
	// it. Either may be nil.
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
	// and a watermark by which it must be called again.
	advance(before int64) (hold, next int64)

	each(visit func(k K, start, end int64, v A))

	// keys and find are for [tap.New].
	keys(state.Range[K]) iter.Seq[K]
	find(k K, f *tap.Filter, yield func(tap.Row) bool)
}

// windowOp is what the kinds of window share in one task.
type windowOp[K, WK comparable, V, A any] struct {
	Windows[K, WK, V, A]
	op        *task.Op
	watermark *int64
	meta      task.Meta // of the result in hand
	tell      Teller[K]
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
	w := &windowOp[K, WK, V, A]{Windows: spec, op: o, watermark: o.State.Scalar(spec.Spec.Name+"/watermark", state.Dawn)}
	kind, add := w.open()
	*task.Store[*WindowRows[K, A]](o.Task, w.Spec.Name) = &WindowRows[K, A]{Each: kind.each}
	w.serveWindows(kind)

	o.OnAdvance(func(in []int64) int64 {
		before, now := *w.watermark, in[0]
		if w.WallClock && now != state.End {
			now = o.Now
		}
		*w.watermark = max(before, now)
		hold, next := kind.advance(before)
		w.alarms.ring(o)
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
		arrival.Time, arrival.Watermark = max(o.Now, *w.watermark), state.Dawn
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
	case w.Final() && !w.Grid.overlaps():
		t := newTumbling(w)
		return t, t.add
	case w.Final() && w.Fold.Merge != nil && !w.WallClock:
		// Slices can be shared out anew only if all tasks are at the same window.
		s := newSliced(w)
		return s, s.add
	}
	f := newFixed(w)
	return f, f.add
}

// cutoff returns the watermark that a record is judged by, less the allowed
// lateness. The operator's own is the higher only after idleness or a replay.
func (w *windowOp[K, WK, V, A]) cutoff(m *task.Meta) int64 {
	return state.Add(max(m.Watermark, *w.watermark), -w.Lateness)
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
