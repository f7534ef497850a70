package window

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// sliding keeps a window for each distinct set of a key's records: the one that
// ends with each record, and the one that starts just after it.
//
// A row's value holds for every start from its own up to the next row's, so a new
// window is a copy of the row before it, and no record is kept. That is why some
// rows are hidden: a closed window's, until the next one closes too, and those
// that mark the first start that a late record counts for.
type sliding struct {
	series
	filled []state.SortKey // the starts of windows that were empty before the record in hand

	partial bool // its rows are only a part of each result
}

func (s *sliding) input() task.Consumer { return task.EachRecord(s.add, s.windows) }

// add updates windows in the order that Kafka Streams does: those that had
// records, latest first, and then the new ones.
func (s *sliding) add(k, v types.Ptr, m *task.Meta) {
	own := m.Time - s.Width
	first := max(own, state.Add(s.cutoff(m), -s.Width))
	if first > own {
		// No other window need ever hold the record, so it would vanish unnoticed.
		if s.refuse(k, v, m); first > m.Time {
			return
		}
	}
	rows := s.windows.Open(k)
	s.split(k, rows, first)
	s.split(k, rows, m.Time+1)

	s.filled = s.filled[:0]
	for start, win := range rows.Scan(state.Range{Low: state.AtTime(first), High: state.AtTime(m.Time), Reverse: true}) {
		old := s.previous(k, &win)
		ok := s.fold(&win, k, v, m) && s.foldWhole(&win, k, v, m)
		switch {
		case !ok || win.hidden:
		case win.count == 1:
			s.filled = append(s.filled, start)
		case !s.partial:
			s.changed(k, &win, old, m)
		}
		if rows.Put(start, win); !ok {
			return
		}
	}
	s.members.cover(first, m.Time)
	for _, start := range s.filled {
		win, _ := rows.Get(start)
		s.announce(k, rows, &win, m)
	}
	if first == own {
		s.reveal(k, rows, own, m)
	}
	s.reveal(k, rows, m.Time+1, m)
}

// split adds a hidden row at start, unless there is a row.
func (s *sliding) split(k types.Ptr, rows *state.Sorted[window], start int64) {
	at, from, ok := rows.Seek(state.AtTime(start), true)
	if ok && at.Time == start {
		return
	}
	win := emptyWindow(start, start+s.Width)
	win.hidden = true
	s.inherit(&win, &from)
	rows.Put(state.ByTime(start), win)
	s.timers.add(k, s.due(&win, *s.watermark))
}

func (s *sliding) reveal(k types.Ptr, rows *state.Sorted[window], start int64, m *task.Meta) {
	if win, _ := rows.Get(state.ByTime(start)); win.hidden {
		win.hidden = false
		s.announce(k, rows, &win, m)
	}
}

// announce stores a window that has not been emitted yet.
func (s *sliding) announce(k types.Ptr, rows *state.Sorted[window], win *window, m *task.Meta) {
	if win.count > 0 && !s.partial {
		s.changed(k, win, nil, m)
	}
	rows.Put(state.ByTime(win.start), *win)
}

func (s *sliding) advance(before int64) (hold, next int64) {
	next = s.fireWindows(before, s.retire)
	return s.gridHold(), next
}

// retire hides a window that has closed, and deletes the one before. The rows
// that follow are copied from its value, which is never changed again.
func (s *sliding) retire(_ types.Ptr, rows *state.Sorted[window], win window) {
	if start, before, _ := rows.First(); start.Time < win.start {
		rows.Delete(start)
		s.boxes.Free(before.value)
	}
	if win.count == 0 {
		rows.Delete(state.ByTime(win.start))
	} else if !win.hidden {
		win.hidden = true
		rows.Put(state.ByTime(win.start), win)
	}
}
