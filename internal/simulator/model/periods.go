package model

import (
	"cmp"
	"slices"
)

// Cumulating puts each record in the windows from the start of its period to each later end,
// unless its watermark has closed them. period returns the start and the ends of a time's.
func Cumulating(records []Record, period func(time int64) (start int64, ends []int64), lateness int64) (results []Window, late []Record) {
	ws := windows{}
	for _, r := range records {
		start, ends := period(r.Time)
		for _, end := range ends {
			if end > r.Time && end+lateness > r.Watermark {
				ws.add(r, start, end, end-1)
			}
		}
		if slices.Max(ends)+lateness <= r.Watermark {
			late = append(late, r)
		}
	}
	return ws.sorted(), late
}

// DynamicSessions joins the spans from each record's time to its reach wherever they meet. A
// record is late if its watermark has passed its reach. None may be racing.
func DynamicSessions(records []Record, reach func(Record) int64, lateness int64) (results []Window, late []Record) {
	var counted []Record
	for _, r := range records {
		if reach(r)+lateness < r.Watermark {
			late = append(late, r)
		} else {
			counted = append(counted, r)
		}
	}
	slices.SortFunc(counted, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
	ws := windows{}
	for _, rest := range byKey(counted) {
		for len(rest) > 0 {
			n, end := 1, reach(rest[0])
			for ; n < len(rest) && rest[n].Time <= end; n++ {
				end = max(end, reach(rest[n]))
			}
			for _, r := range rest[:n] {
				ws.add(r, rest[0].Time, end, end)
			}
			rest = rest[n:]
		}
	}
	return ws.sorted(), late
}

// RacingDynamicSessions is [RacingSessions] for [DynamicSessions].
func RacingDynamicSessions(records []Record, reach func(Record) int64, lateness int64) (racing []Record) {
	sessions, _ := DynamicSessions(records, reach, lateness)
	keyed := byKey(records)
	for _, r := range records {
		closed := func(end int64) bool { return end+lateness < r.Watermark }
		findsOpen := func(w Window) bool { return w.Key == r.Key && w.Start <= reach(r) && !closed(w.End) }
		meetsClosed := func(p Record) bool { return r.Time <= reach(p) && closed(reach(p)) }
		if late := closed(reach(r)); late && slices.ContainsFunc(sessions, findsOpen) || !late && slices.ContainsFunc(keyed[r.Key], meetsClosed) {
			racing = append(racing, r)
		}
	}
	return racing
}
