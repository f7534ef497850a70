package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
	"github.com/millrace-streams/millrace/internal/task"
)

// sessions keeps each key's runs of records with no gap wider than Width.
type sessions[K, WK comparable, V, A any] struct {
	series[K, WK, V, A]

	// starts is kept only if a result can be stamped before its session's end.
	starts times[K]

	final bool // each session has one result
}

func newSessions[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *sessions[K, WK, V, A] {
	s := &sessions[K, WK, V, A]{series: newSeries(w), final: w.Final()}
	if w.Stamp == StampEarliest || w.triggered() {
		s.starts = newTimes(w, "starts")
	}
	return s
}

func (s *sessions[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	// Whether a session is there to take an older record depends on how the
	// partitions have interleaved, so the record's own time must decide.
	if m.Time < s.cutoff(m) {
		s.refuse(k, v, m)
		return
	}
	rows := s.windows.Open(k)

	// Most records only prolong their key's last session, whose timer then stands.
	// Watchers need the long way.
	if s.final && !s.tell.On {
		if last := rows.EditLast(); last != nil && m.Time >= last.start && m.Time <= last.end+s.Width && last.end+s.Width >= *s.watermark {
			if s.fold(last, k, v, m) {
				last.end = last.latest
			}
			return
		}
	}

	// Sessions are more than a gap apart, so a record meets two at most.
	var found [2]window[A]
	met := found[:0]
	if start, last, ok := rows.Seek(state.At(m.Time+s.Width), true); ok && last.end >= m.Time-s.Width {
		if start > m.Time {
			if _, earlier, ok := rows.Seek(state.Past(start), true); ok && earlier.end >= m.Time-s.Width {
				met = append(met, earlier)
			}
		}
		met = append(met, last)
	}
	var olds [2]state.Maybe[A]
	for i := range met {
		olds[i] = s.previous(k, &met[i])
	}

	win, ok := s.join(met, k, v, m)
	if !ok {
		// What the failure changed in place stays changed, so the backend must have it.
		for _, old := range met {
			rows.Put(old.start, old)
		}
		return
	}
	var old state.Maybe[A]
	switch {
	case !s.EveryUpdate:
	case win.start == win.end:
		old = olds[0]
	default:
		for i := range met {
			s.emitUpdate(k, &met[i], state.Maybe[A]{}, olds[i], m)
		}
	}
	if s.tell.On && s.tell.Watched(k) {
		for i := range met {
			if gone := &met[i]; gone.start != win.start || gone.end != win.end {
				s.tell.Changed(tap.Row{Start: gone.start, End: gone.end, Deleted: true})
			}
		}
	}
	s.inherit(k, &win, met)
	s.changed(k, &win, old, m)
	rows.Put(win.start, win)

	for i := range met {
		if start := met[i].start; start != win.start {
			rows.Delete(start)
			s.starts.remove(k, start)
		}
	}
	if len(met) == 0 || met[0].start != win.start {
		s.starts.add(k, win.start)
	}
	// A session that was complete has a timer only for when it closes.
	if len(met) == 0 || s.complete(&met[0]) <= *s.watermark {
		s.timers.add(k, s.due(&win, *s.watermark))
	}
}

// join returns the session of a record and of the sessions that it has met.
func (s *sessions[K, WK, V, A]) join(met []window[A], k K, v V, m *task.Meta) (win window[A], ok bool) {
	win = emptyWindow[A](m.Time, m.Time)
	if len(met) > 0 {
		win = met[0]
	}
	if len(met) == 2 {
		later := &met[1]
		win.latest, win.count = later.latest, win.count+later.count
		// If the record fails, both sessions must be left as they were.
		value := later.value
		if value.Present {
			value.Value = s.Spec.Copy(value.Value)
		}
		var err error
		switch {
		case !win.value.Present:
			win.value = value
		case value.Present:
			win.value.Value, err = task.Try3(s.Fold.Merge, k, s.Spec.Copy(win.value.Value), value.Value)
		}
		if err != nil {
			task.Fail(s.op, err, k, v, m)
			return win, false
		}
	}
	ok = s.fold(&win, k, v, m)
	win.start, win.end = win.earliest, win.latest
	return win, ok
}

// inherit gives win the panes and alarms of the sessions that it replaces. It
// shares the first one's already.
func (s *sessions[K, WK, V, A]) inherit(k K, win *window[A], met []window[A]) {
	p := win.panes
	if p == nil || len(met) == 0 || len(met) == 1 && met[0].start == win.start {
		return
	}
	s.alarms.clear(k, met[0].start, p.alarm)
	if len(met) == 2 {
		later := met[1].panes
		s.alarms.clear(k, met[1].start, later.alarm)
		p.index, p.fresh, p.alarm = max(p.index, later.index), p.fresh+later.fresh, min(p.alarm, later.alarm)
		p.shown = append(p.shown, later.shown...)
	}
	s.alarms.set(k, win.start, p.alarm)
}

func (s *sessions[K, WK, V, A]) advance(before int64) (hold, next int64) {
	next = s.runTimers(before, s.retire)
	// A new session can begin as far back as the allowed lateness.
	hold = state.Add(*s.watermark, -s.Lateness)
	if s.Stamp == StampEarliest || s.Mode == Retracting {
		_, start := s.starts.first()
		return min(hold, start), next
	}
	return max(min(hold, state.Add(next, -s.reach())), s.Earliest(*s.watermark)), next
}

func (s *sessions[K, WK, V, A]) retire(k K, rows *state.Sorted[int64, window[A]], win window[A]) {
	rows.Delete(win.start)
	s.starts.remove(k, win.start)
}
