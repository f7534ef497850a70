package window

import (
	"iter"
	"slices"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// slicedSliding keeps sliding windows that have one result each, at a cost that does not
// grow with the records in a window. A record is added to the slice of its key and
// millisecond, and a key's slices pass through a queue of two stacks.
//
// A slice enters with the window that it ends, and is merged into the head. It leaves with
// the window that starts just after it. If it is in the head then, the head's slices
// become tails: each takes in all that follow it. A result is the first tail and the head.
//
// That needs slices that stay as they are once they have entered. So a late record is
// added to each of its windows as in [sliding], whose rows are a third part of each result.
type slicedSliding struct {
	sliding
	slices *state.Series[window] // by time; a tail is hidden
}

// headKey is that of the head among a key's slices. Its end is the last to have entered.
var headKey = state.ByTime(state.End)

func newSlicedSliding(w *operator) *slicedSliding {
	return &slicedSliding{
		sliding: sliding{series: newSeries(w, w.describe()), partial: true},
		slices:  state.NewSeries(w.op.State, w.Spec.Key, w.windowRows("/slices"), w.describe()+", in slices"),
	}
}

func (s *slicedSliding) input() task.Consumer { return task.EachRecord(s.add, s.slices) }

func (s *slicedSliding) add(k, v types.Ptr, m *task.Meta) {
	if m.Time < s.cutoff(m) {
		s.sliding.add(k, v, m)
	} else {
		s.addToSlice(k, v, m)
	}
	if s.notifier.Watched(k) {
		s.notifier.ChangedIn(m.Time, m.Time+1)
	}
}

func (s *slicedSliding) addToSlice(k, v types.Ptr, m *task.Meta) {
	rows := s.slices.Open(k)
	before, slice, found := rows.Seek(state.AtTime(m.Time), true)
	if !found || before.Time < m.Time {
		slice = emptyWindow(m.Time, m.Time)
	}
	if s.fold(&slice, k, v, m); slice.value == nil {
		return
	}
	// An earlier slice that has yet to enter has a timer, which leads to this one's.
	if rows.Put(state.ByTime(m.Time), slice); !found || before.Time < *s.watermark {
		s.timers.add(k, m.Time+1)
	}
}

func (s *slicedSliding) advance(before int64) (hold, next int64) {
	next = s.runTimers(func(k types.Ptr, time int64) int64 { return s.slide(k, before, time) }, s.loadBoth)
	return s.gridHold(), next
}

func (s *slicedSliding) loadBoth(keys types.Column, rows types.Selection) {
	s.slices.Load(keys, rows)
	s.windows.Load(keys, rows)
}

// slide moves a key on to the window that is due at a time, and emits that if there is
// one. It returns when the next may be due.
func (s *slicedSliding) slide(k types.Ptr, before, time int64) (next int64) {
	win := emptyWindow(time-1-s.Width, time-1)
	rows, whole := s.slices.Open(k), s.windows.Open(k)
	head, ok := rows.Get(headKey)
	if !ok {
		head = emptyWindow(0, state.MinTime)
	}
	left := s.leave(k, rows, &head, win.start-1)
	entering, entered := rows.Get(state.ByTime(win.end))
	if entered {
		s.absorb(k, &head, &entering)
		head.end = win.end
	}
	at, first, ok := rows.First()
	if next = state.End; ok && at.Time <= win.end {
		rows.Put(headKey, head)
		next = at.Time + s.Width + 2
	} else if head.end != state.MinTime {
		rows.Delete(headKey)
	}
	if at, _, ok := rows.Seek(state.PastTime(win.end), false); ok && at != headKey {
		next = min(next, at.Time+1)
	}

	_, rest, ok := whole.Seek(state.AtTime(win.start), true)
	own := ok && rest.start == win.start
	if left || entered || own && !rest.hidden {
		if s.absorb(k, &win, &rest); first.hidden {
			s.absorb(k, &win, &first)
		}
		s.absorb(k, &win, &head)
		s.emitDue(k, &win, before, time)
		s.boxes.Free(win.value)
	}
	if own {
		s.retire(k, whole, rest)
	}
	if _, rest, ok := whole.Seek(state.PastTime(win.start), false); ok {
		next = min(next, s.complete(&rest))
	}
	return next
}

// leave takes out the slice of a time, and reports whether there was one.
func (s *slicedSliding) leave(k types.Ptr, rows *state.Sorted[window], head *window, time int64) bool {
	at, slice, ok := rows.First()
	if !ok || at.Time != time {
		return false
	}
	rows.Delete(at)
	if s.boxes.Free(slice.value); slice.hidden {
		return true
	}
	var later window
	for at, tail := range rows.Scan(state.Range{High: state.AtTime(head.end), Reverse: true}) {
		s.absorb(k, &tail, &later)
		tail.hidden = true
		rows.Put(at, tail)
		later = tail
	}
	s.boxes.Free(head.value)
	*head = emptyWindow(0, head.end)
	return true
}

// absorb is [slicedSliding.merge] for a result, which goes without a part that fails.
func (s *slicedSliding) absorb(k types.Ptr, win, part *window) {
	if err := s.merge(k, win, part); err != nil {
		s.failMerge(err, k, part.value, part.latest)
	}
}

// merge adds a copy of a part, which may be empty, to win.
func (s *slicedSliding) merge(k types.Ptr, win, part *window) error {
	switch {
	case part.count == 0:
		return nil
	case win.count == 0:
		win.value = s.Spec.Copy(s.boxes.New(), part.value)
	default:
		if err := s.mergeInto(k, win.value, part.value); err != nil {
			return err
		}
	}
	win.earliest, win.latest, win.count = min(win.earliest, part.earliest), max(win.latest, part.latest), win.count+part.count
	return nil
}

// open returns a key's windows that have yet to be emitted, in order. It passes copies
// of the slices through the two stacks, and panics if Merge does.
func (s *slicedSliding) open(k types.Ptr) (windows []window) {
	merged := func(win window, parts ...window) window {
		for i := range parts {
			if err := s.merge(k, &win, &parts[i]); err != nil {
				panic(err)
			}
		}
		return win
	}
	rows, whole, none := s.slices.Read(k), s.windows.Read(k), emptyWindow(0, 0)
	stored, hasHead := rows.Get(headKey)
	var parts []window
	var starts []int64
	var tails int
	for at, slice := range rows.Scan(state.Range{High: state.Past(headKey)}) {
		parts, starts = append(parts, merged(emptyWindow(at.Time, at.Time), slice)), append(starts, at.Time+1)
		if slice.hidden {
			tails++
		} else if !hasHead || at.Time > stored.end {
			starts = append(starts, at.Time-s.Width)
		}
	}
	for _, win := range whole.Scan(state.Range{}) {
		if !win.hidden {
			starts = append(starts, win.start)
		}
	}
	slices.Sort(starts)

	head, first, entered := none, 0, tails
	for _, start := range slices.Compact(starts) {
		for ; entered < len(parts) && parts[entered].start <= start+s.Width; entered++ {
			head = merged(head, parts[entered])
		}
		for first < len(parts) && parts[first].start < start {
			first++
		}
		if first > tails {
			for i := entered - 2; i >= first; i-- {
				parts[i] = merged(parts[i], parts[i+1])
			}
			head, tails = none, entered
		}
		_, rest, _ := whole.Seek(state.AtTime(start), true)
		win := merged(emptyWindow(start, start+s.Width), rest)
		windows = append(windows, merged(merged(win, parts[first:min(first+1, tails)]...), head))
	}
	return windows
}

func (s *slicedSliding) keys(r state.Range) iter.Seq[types.Ptr] {
	return state.Union(s.Spec.Key, s.slices.Keys, s.windows.Keys)(r)
}

func (s *slicedSliding) find(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	s.findAmong(s.open(k), f, yield)
}

func (s *slicedSliding) each(visit visitor) {
	for k := range s.keys(state.Range{}) {
		for _, win := range s.open(k) {
			show(k, &win, visit)
		}
	}
}
