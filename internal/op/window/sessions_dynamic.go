package window

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// dynamicSessions keeps sessions in which each record has a gap of its own. A record spans the
// times up to the end of its gap, and spans that meet are one session. So one record can join
// any number of sessions.
//
// A record leaves alone the sessions that its watermark has closed, even if they are still stored,
// and its own session can then start with one of those or span it. That is why sessions are kept
// by their ends, and why such a one is sealed: those that are not never overlap.
type dynamicSessions struct {
	*sessions

	// Scratch space.
	merging []window
	olds    []types.Ptr
}

func (s *dynamicSessions) input() task.Consumer { return task.EachRecord(s.add, s.windows) }

// gapOf returns a record's gap in milliseconds. Rounding down loses no record, since their
// times are whole.
func (s *dynamicSessions) gapOf(v types.Ptr) (int64, error) {
	var gap time.Duration
	if err := state.Try(func() { gap = s.Gap(v) }); err != nil {
		return 0, err
	}
	switch {
	case gap < 0:
		return 0, fmt.Errorf("its session's gap is %v; have the Gap function return zero or more", gap)
	case gap.Milliseconds() > s.Width:
		return 0, fmt.Errorf("its session's gap is %v, and MaxGap is %s; raise that, or have the Gap function return no more", gap, duration(s.Width))
	}
	return gap.Milliseconds(), nil
}

func (s *dynamicSessions) add(k, v types.Ptr, m *task.Meta) {
	gap, err := s.gapOf(v)
	if err != nil {
		s.op.Fail(err, s.Fold.In, k, v, m)
		return
	}
	rows, end, cutoff := s.windows.Open(k), m.Time+gap, s.cutoff(m)
	merging := s.findMerging(rows, max(m.Time, cutoff), end)
	if len(merging) == 0 && end < cutoff {
		s.refuse(k, v, m)
		return
	}
	s.olds = s.olds[:0]
	for i := 0; i < len(merging) && s.EveryUpdate; i++ {
		old := s.previous(k, &merging[i])
		if len(merging) > 1 {
			old = s.Spec.Value.Box(old)
		}
		s.olds = append(s.olds, old)
	}
	win, ok := s.join(merging, end, k, v, m)
	if !ok {
		if len(merging) == 1 {
			rows.Put(state.ByTime(win.end), win)
		}
		return
	}
	var old types.Ptr
	for i := range s.olds {
		if gone := &merging[i]; gone.start == win.start && gone.end == win.end {
			old = s.olds[i]
		} else {
			s.emitUpdate(k, gone, nil, s.olds[i], m)
		}
	}
	if s.replace(rows, k, &win, merging, old, m); m.Time < cutoff {
		s.seal(rows, m.Time, cutoff)
	}
	// The timer of a session that was not complete stands, since it is no later.
	if len(merging) == 0 || s.complete(&merging[0]) <= *s.watermark {
		s.timers.add(k, s.due(&win, *s.watermark))
	}
}

// findMerging returns the sessions that end no earlier than from, and start no later than to.
func (s *dynamicSessions) findMerging(rows *state.Sorted[window], from, to int64) []window {
	clear(s.merging)
	s.merging = s.merging[:0]
	at, win, ok := rows.Seek(state.AtTime(from), false)
	for ; ok && (win.sealed || win.start <= to); at, win, ok = rows.Seek(state.Past(at), false) {
		if !win.sealed {
			s.merging = append(s.merging, win)
		}
	}
	return s.merging
}

func (s *dynamicSessions) seal(rows *state.Sorted[window], from, to int64) {
	for at, win := range rows.Scan(state.Between(from, to)) {
		if !win.sealed {
			win.sealed = true
			rows.Put(at, win)
		}
	}
}

// join returns the session of a record whose gap has an end, and of those that it merges with.
func (s *dynamicSessions) join(merging []window, end int64, k, v types.Ptr, m *task.Meta) (win window, ok bool) {
	if win = emptyWindow(m.Time, end); len(merging) > 0 {
		win = merging[0]
	}
	kept := &win // whose accumulator goes on
	switch len(merging) {
	case 0, 1:
		ok = s.fold(&win, k, v, m)
	case 2:
		kept, ok = s.bridge(&merging[0], &merging[1], k, v, m)
	default:
		win.value, ok = s.bridgeAll(merging, k, v, m)
	}
	if !ok {
		return win, false
	}
	from := table.Slot{Start: kept.end}
	if len(merging) > 1 {
		win.value = kept.value
		for _, later := range merging[1:] {
			win.end, win.latest, win.count = later.end, later.latest, win.count+later.count
		}
		s.count(&win, m)
	}
	win.start, win.end = win.earliest, max(win.end, end)
	s.Fold.Move(k, from, table.Slot{Start: win.end})
	return win, true
}

// bridgeAll returns a new value with those of some sessions, in order, and then a record. If
// the task goes on after a failure, that leaves them as they were.
func (s *dynamicSessions) bridgeAll(merging []window, k, v types.Ptr, m *task.Meta) (acc types.Ptr, ok bool) {
	own := s.Spec.Value.Box
	if s.Fold.Undoes() {
		own = s.Spec.Snapshot
	}
	err := state.Try(func() {
		for i := range merging {
			switch value := own(merging[i].value); {
			case acc == nil:
				acc = value
			case value != nil: // or else a pane has discarded it
				s.Fold.Merge(acc, k, acc, value)
			}
		}
	})
	if err == nil {
		acc, err = s.apply(k, table.Slot{Start: merging[0].end}, acc, v)
	}
	if err != nil {
		s.op.Fail(err, s.Fold.In, k, v, m)
	}
	return acc, err == nil
}
