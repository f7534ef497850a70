package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// sliding keeps a window for each distinct set of a key's records: the one that
// ends with each record, and the one that starts just after it.
//
// A row's value holds for every start from its own up to the next row's, so a new
// window is a copy of the row before it, and no record is kept. That is why some
// rows are hidden: a closed window's, until the next one closes too, and those
// that mark the first start that a late record counts for.
type sliding[K, WK comparable, V, A any] struct {
	series[K, WK, V, A]
	filled []int64 // the starts of windows that were empty before the record in hand
}

func newSliding[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *sliding[K, WK, V, A] {
	return &sliding[K, WK, V, A]{series: newSeries(w)}
}

// add updates windows in the order that Kafka Streams does: those that had
// records, latest first, and then the new ones.
func (s *sliding[K, WK, V, A]) add(k K, v V, m *task.Meta) {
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
	for start, win := range rows.Scan(state.Range[int64]{Low: state.At(first), High: state.At(m.Time), Reverse: true}) {
		old := s.previous(k, &win)
		ok := s.fold(&win, k, v, m) && s.foldWhole(&win, k, v, m)
		switch {
		case !ok || win.hidden:
		case win.count == 1:
			s.filled = append(s.filled, start)
		default:
			s.changed(k, &win, old, m)
		}
		if rows.Put(start, win); !ok {
			return
		}
	}
	for _, start := range s.filled {
		win, _ := rows.Get(start)
		s.announce(k, rows, &win, m)
	}
	if first == own {
		s.reveal(k, rows, own, m)
	}
	s.reveal(k, rows, m.Time+1, m)
}

// foldWhole keeps the value that new windows are copied from when panes discard.
func (s *sliding[K, WK, V, A]) foldWhole(win *window[A], k K, v V, m *task.Meta) bool {
	if s.Mode != Discarding || win.panes == nil {
		return true
	}
	whole := &win.panes.whole
	acc, err := s.Fold.Apply(k, slot{win.start, true}, whole.Value, whole.Present, v)
	if err != nil {
		whole.Value = acc
		task.Fail(s.op, err, k, v, m)
		return false
	}
	*whole = state.Just(acc)
	return true
}

// split adds a hidden row at start, unless there is a row.
func (s *sliding[K, WK, V, A]) split(k K, rows *state.Sorted[int64, window[A]], start int64) {
	at, from, ok := rows.Seek(state.At(start), true)
	if ok && at == start {
		return
	}
	win := emptyWindow[A](start, start+s.Width)
	if win.hidden = true; from.count > 0 {
		win.earliest, win.latest, win.count = from.earliest, from.latest, from.count
		value := from.value.Value
		if from.panes != nil {
			win.panes = &paneState[A]{fresh: win.count, alarm: state.End}
			if whole := from.panes.whole; whole.Present {
				value, win.panes.whole = whole.Value, state.Just(s.Spec.Copy(whole.Value))
			}
		}
		win.value = state.Just(s.Spec.Copy(value))
	}
	rows.Put(start, win)
	s.timers.add(k, s.due(&win, *s.watermark))
}

func (s *sliding[K, WK, V, A]) reveal(k K, rows *state.Sorted[int64, window[A]], start int64, m *task.Meta) {
	if win, _ := rows.Get(start); win.hidden {
		win.hidden = false
		s.announce(k, rows, &win, m)
	}
}

// announce stores a window that has not been emitted yet.
func (s *sliding[K, WK, V, A]) announce(k K, rows *state.Sorted[int64, window[A]], win *window[A], m *task.Meta) {
	if win.count > 0 {
		s.changed(k, win, state.Maybe[A]{}, m)
	}
	rows.Put(win.start, *win)
}

func (s *sliding[K, WK, V, A]) advance(before int64) (hold, next int64) {
	next = s.runTimers(before, s.retire)
	return s.gridHold(), next
}

// retire hides a window that has closed, and deletes the one before. The rows
// that follow are copied from its value, which is never changed again.
func (s *sliding[K, WK, V, A]) retire(_ K, rows *state.Sorted[int64, window[A]], win window[A]) {
	if start, _, _ := rows.First(); start < win.start {
		rows.Delete(start)
	}
	if win.count == 0 {
		rows.Delete(win.start)
	} else if !win.hidden {
		win.hidden = true
		rows.Put(win.start, win)
	}
}
