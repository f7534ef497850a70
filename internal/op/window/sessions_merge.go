package window

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// How sessions are merged and closed, whether their gap is fixed or dynamic.

// bridge adds a record and the smaller of two sessions to the value of the larger, which it
// returns. So whatever has to be copied at least doubles its session.
func (s *sessions) bridge(earlier, later *window, k, v types.Ptr, m *task.Meta) (kept *window, ok bool) {
	kept, other := earlier, later
	if kept.value == nil || other.value != nil && other.count > kept.count {
		kept, other = other, kept
	}
	var err error
	if at := (table.Slot{Start: s.place(kept)}); other.value == nil { // after a discarding pane
		kept.value, err = s.apply(k, at, kept.value, v)
	} else {
		err = s.Fold.Join(k, at, kept.value, other.value, other == earlier, v)
	}
	if err != nil {
		s.failFold(err, kept, k, v, m)
	}
	return kept, err == nil
}

// takePanes gives win the panes and alarms of the sessions that it replaces. It
// shares the first one's already.
func (s *sessions) takePanes(k types.Ptr, win *window, merging []window) {
	p := win.panes
	if p == nil || len(merging) == 0 || len(merging) == 1 && s.place(&merging[0]) == s.place(win) {
		return
	}
	s.alarms.clear(k, s.place(&merging[0]), p.alarm)
	for i := 1; i < len(merging); i++ {
		later := merging[i].panes
		s.alarms.clear(k, s.place(&merging[i]), later.alarm)
		p.index, p.fresh, p.alarm = max(p.index, later.index), p.fresh+later.fresh, min(p.alarm, later.alarm)
		p.shown = append(p.shown, later.shown...)
	}
	s.alarms.set(k, s.place(win), p.alarm)
}

// replace puts win in the place of the sessions that it has been made from, and emits what
// that calls for. old is the result of [operator.previous] for it.
func (s *sessions) replace(rows *state.Sorted[window], k types.Ptr, win *window, merging []window, old types.Ptr, m *task.Meta) {
	if s.notifier.Watched(k) {
		for i := range merging {
			if gone := &merging[i]; gone.start != win.start || gone.end != win.end {
				s.notifier.Changed(queryable.Row{Start: gone.start, End: gone.end, Deleted: true})
			}
		}
	}
	s.takePanes(k, win, merging)
	s.changed(k, win, old, m)
	rows.Put(state.ByTime(s.place(win)), *win)

	for i := range merging {
		gone := &merging[i]
		if s.place(gone) != s.place(win) {
			rows.Delete(state.ByTime(s.place(gone)))
		}
		if gone.start != win.start {
			s.starts.remove(k, gone.start)
		}
	}
	if len(merging) == 0 || merging[0].start != win.start {
		s.starts.add(k, win.start)
	}
}

func (s *sessions) advance(before int64) (hold, next int64) {
	next = s.fireWindows(before, s.retire)
	// Waiting for records from behind would keep the output from going idle.
	if s.WallClock || s.op.InputIdle() {
		return s.hold(0), next
	}
	return s.hold(s.Width), next
}

// hold returns the lowest timestamp of an on-time result, if a new session can
// begin so far behind the cutoff.
func (s *sessions) hold(behind int64) int64 {
	hold := state.Add(*s.watermark, -s.Lateness-behind)
	if s.Stamp == StampEarliest || s.Mode == Retracting {
		_, start := s.starts.first()
		return min(hold, start)
	}
	_, next := s.timers.first()
	return max(min(hold, state.Add(next, -s.Width-1)), s.Earliest(*s.watermark))
}

func (s *sessions) retire(k types.Ptr, rows *state.Sorted[window], win window) {
	rows.Delete(state.ByTime(s.place(&win)))
	if s.starts.remove(k, win.start); win.sealed {
		s.restoreStart(k, rows)
	}
	s.members.release(k, win.value)
	s.boxes.Free(win.value)
}

// restoreStart follows the closing of a sealed session, whose start may also be that of the
// session which has grown over it.
func (s *sessions) restoreStart(k types.Ptr, rows *state.Sorted[window]) {
	for _, win := range rows.Scan(state.Range{}) {
		if !win.sealed {
			s.starts.add(k, win.start)
			return
		}
	}
}
