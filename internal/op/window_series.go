package op

import (
	"github.com/millrace-streams/millrace/internal/state"
)

// times is a set of keys with a time each, earliest first.
type times[K comparable] struct {
	*state.Queue[state.Timed[K], struct{}]
}

func newTimes[K, WK comparable, V, A any](w *windowOp[K, WK, V, A], part string) times[K] {
	return times[K]{state.NewQueue(w.op.State, state.Schema[state.Timed[K], struct{}]{
		Name: w.Spec.Name + "/" + part, Order: state.TimedOrder(w.Spec.Order), Codec: state.Nothing{},
	}, "window "+part)}
}

// add and remove do nothing to the zero times.
func (t times[K]) add(k K, time int64) {
	if t.Queue != nil {
		t.Put(state.Timed[K]{Time: time, Tie: k}, struct{}{})
	}
}

func (t times[K]) remove(k K, time int64) {
	if t.Queue != nil {
		t.Delete(state.Timed[K]{Time: time, Tie: k})
	}
}

// first returns the earliest time and its key, or [state.End].
func (t times[K]) first() (k K, time int64) {
	if t.Queue != nil {
		if at, _, ok := t.First(); ok {
			return at.Tie, at.Time
		}
	}
	return k, state.End
}

// series keeps windows whose bounds each key's records decide.
//
// A key has a timer no later than the first time that one of its windows is due,
// and each timer sets the next. So a window that grows needs no new one.
type series[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	windows *state.Series[K, int64, window[A]] // by start
	timers  times[K]
}

func newSeries[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) series[K, WK, V, A] {
	windows := state.NewSeries(w.op.State, w.Spec.Order, windowSchema(&w.Spec, state.TimeOrder), w.describe())
	w.openAlarms(func(k K, start int64, change func(K, *window[A])) {
		rows := windows.Open(k)
		if win, ok := rows.Get(start); ok {
			change(k, &win)
			rows.Put(start, win)
		}
	})
	return series[K, WK, V, A]{w, windows, newTimes(w, "timers")}
}

// due returns the first time after passed at which win is complete or closes.
func (s *series[K, WK, V, A]) due(win *window[A], passed int64) int64 {
	complete := s.complete(win)
	if complete > passed && !s.EveryUpdate {
		return complete
	}
	return complete + s.Lateness
}

// runTimers fires the windows that are due, and returns the time of the next
// timer. closed gets each window that closes, and must take it out of use.
func (s *series[K, WK, V, A]) runTimers(before int64, closed func(K, *state.Sorted[int64, window[A]], window[A])) int64 {
	for {
		k, time := s.timers.first()
		if time == state.End || time > *s.watermark {
			return time
		}
		s.timers.remove(k, time)
		rows, next := s.windows.Open(k), state.End
		for start, win := range rows.Scan(state.Range[int64]{}) {
			if s.emitDue(k, &win, before, time) {
				closed(k, rows, win)
				continue
			}
			complete := s.complete(&win)
			if complete == time && win.panes != nil {
				rows.Put(start, win)
			}
			passed := max(before, time)
			if next = min(next, s.due(&win, passed)); complete > passed || !s.triggered() {
				break
			}
		}
		if next != state.End {
			s.timers.add(k, next)
		}
		if s.op.Fired() {
			return time
		}
	}
}

func (s *series[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for k := range s.windows.Keys(state.Range[K]{}) {
		for _, win := range s.windows.Read(k).Scan(state.Range[int64]{}) {
			show(k, &win, visit)
		}
	}
}
