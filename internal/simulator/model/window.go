package model

import (
	"cmp"
	"maps"
	"slices"
)

// A Cell is the key of a table's row. Start and End are zero unless it is a window's.
type Cell struct{ Key, Start, End int64 }

// A Window is the records of one key in one window.
type Window struct {
	Cell
	Sum, Count int64

	// Last is the window's last instant, and the others are its records' times.
	Earliest, Latest, Last int64
}

type windows map[Cell]Window

func (ws windows) add(r Record, start, end, last int64) {
	cell := Cell{r.Key, start, end}
	w, ok := ws[cell]
	if !ok {
		w = Window{Cell: cell, Earliest: r.Time, Latest: r.Time, Last: last}
	}
	w.Sum, w.Count = w.Sum+r.Value, w.Count+1
	w.Earliest, w.Latest = min(w.Earliest, r.Time), max(w.Latest, r.Time)
	ws[cell] = w
}

func (ws windows) sorted() []Window {
	return slices.SortedFunc(maps.Values(ws), func(a, b Window) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
}

// Hopping puts each record in those of its windows that its watermark has not
// closed. It is late if there are none.
func Hopping(records []Record, size, advance, offset, lateness int64) (results []Window, late []Record) {
	ws := windows{}
	for _, r := range records {
		counted := false
		for start := r.Time - size + 1; start <= r.Time; start++ {
			if end := start + size; (start-offset)%advance == 0 && end+lateness > r.Watermark {
				ws.add(r, start, end, end-1)
				counted = true
			}
		}
		if !counted {
			late = append(late, r)
		}
	}
	return ws.sorted(), late
}

// Sliding has a window end at each record, and another start just after it. A
// late record still counts in the windows that its watermark has not closed.
func Sliding(records []Record, difference, lateness int64) (results []Window, late []Record) {
	ends := map[int64]map[int64]bool{}
	for _, r := range records {
		if ends[r.Key] == nil {
			ends[r.Key] = map[int64]bool{}
		}
		if r.Time+lateness >= r.Watermark {
			ends[r.Key][r.Time] = true
		} else {
			late = append(late, r)
		}
		if r.Time+difference+lateness >= r.Watermark {
			ends[r.Key][r.Time+1+difference] = true
		}
	}
	ws := windows{}
	for _, r := range records {
		for end := r.Time; end <= r.Time+difference; end++ {
			if ends[r.Key][end] && end+lateness >= r.Watermark {
				ws.add(r, end-difference, end, end)
			}
		}
	}
	return ws.sorted(), late
}

// RacingSessions returns the records whose place in [Sessions] depends on the order
// of arrival. One is more than a gap behind its watermark, and late unless it finds
// an open session. Another follows a record whose session its watermark has closed,
// unless that has been prolonged.
func RacingSessions(records []Record, gap, lateness int64) (racing []Record) {
	taken, _ := SplitLate(records, gap+lateness)
	sessions, late := Sessions(records, gap, lateness)
	closed := func(end int64, r Record) bool { return end+gap+lateness < r.Watermark }
	for _, r := range late {
		if slices.ContainsFunc(sessions, func(w Window) bool { return w.Key == r.Key && w.Start <= r.Time+gap && !closed(w.End, r) }) {
			racing = append(racing, r)
		}
	}
	keyed := byKey(taken)
	for _, r := range taken {
		if slices.ContainsFunc(keyed[r.Key], func(p Record) bool { return r.Time-gap <= p.Time && closed(p.Time, r) }) {
			racing = append(racing, r)
		}
	}
	return racing
}

// Sessions cuts each key's records wherever two are more than gap apart. A record
// is late if it is more than that behind its watermark. None may be racing.
func Sessions(records []Record, gap, lateness int64) (results []Window, late []Record) {
	counted, late := SplitLate(records, gap+lateness)
	slices.SortFunc(counted, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
	ws := windows{}
	for _, rest := range byKey(counted) {
		for len(rest) > 0 {
			n := 1
			for n < len(rest) && rest[n].Time-rest[n-1].Time <= gap {
				n++
			}
			for _, r := range rest[:n] {
				ws.add(r, rest[0].Time, rest[n-1].Time, rest[n-1].Time)
			}
			rest = rest[n:]
		}
	}
	return ws.sorted(), late
}
