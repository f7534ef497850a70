package millrace

import (
	"cmp"
	"time"

	"github.com/millrace-streams/millrace/internal/op/window"
)

// Days are the calendar days of a time zone, by default UTC, so a change of the
// clocks makes one longer or shorter. A day starts at the first instant that the
// clocks show Offset past its midnight, or a later time. It excludes its End.
type Days struct {
	Location *time.Location
	Offset   time.Duration
}

const calendarDay = 24 * time.Hour

func (d Days) configure(s *step, w *window.Windowing) {
	s.calendar(w, window.Day, d.Location, d.Offset, 0)
}

// Weeks are seven [Days] from each FirstDay, which is Sunday unless it is set.
type Weeks struct {
	Location *time.Location
	FirstDay time.Weekday
	Offset   time.Duration
}

func (k Weeks) configure(s *step, w *window.Windowing) {
	if k.FirstDay < time.Sunday || k.FirstDay > time.Saturday {
		s.buildError("the weeks' FirstDay is %d; make it a weekday, such as time.Monday", k.FirstDay)
	}
	s.calendar(w, window.Week, k.Location, k.Offset, int(k.FirstDay))
}

// Months are the [Days] of each calendar month. Offset is by the zone's clocks, and
// may be under 28 days either way: with 14 days, months run from the 15th.
type Months struct {
	Location *time.Location
	Offset   time.Duration
}

func (m Months) configure(s *step, w *window.Windowing) {
	s.calendar(w, window.Month, m.Location, m.Offset, 0)
}

// Quarters are three [Months] each. One starts with FirstMonth, by default January.
type Quarters struct {
	Location   *time.Location
	FirstMonth time.Month
	Offset     time.Duration
}

func (q Quarters) configure(s *step, w *window.Windowing) {
	s.calendar(w, window.Quarter, q.Location, q.Offset, s.firstMonth(w, q.FirstMonth))
}

// Years are twelve [Months] from each FirstMonth, by default January.
type Years struct {
	Location   *time.Location
	FirstMonth time.Month
	Offset     time.Duration
}

func (y Years) configure(s *step, w *window.Windowing) {
	s.calendar(w, window.Year, y.Location, y.Offset, s.firstMonth(w, y.FirstMonth))
}

// firstMonth returns a [window.Grid.StartsOn].
func (s *step) firstMonth(w *window.Windowing, month time.Month) int {
	switch {
	case month < 0 || month > time.December:
		s.buildError("the windows' FirstMonth is %d; make it a month, such as time.April", month)
	case month > 0:
		return int(month - time.January)
	case w.Grid.Unit >= window.Quarter:
		return w.Grid.StartsOn
	}
	return 0
}

// calendar sets w's Grid. If that has a Zone already, it is the period that these windows are
// the steps of, and gives what they leave out.
func (s *step) calendar(w *window.Windowing, unit window.Unit, zone *time.Location, offset time.Duration, startsOn int) {
	period, longestOffset := w.Grid, 28*calendarDay
	if unit <= window.Week {
		period.Offset, longestOffset = period.Offset%calendarDay.Milliseconds(), 7*calendarDay
	}
	if offset == 0 && period.Zone != nil {
		offset = time.Duration(period.Offset) * time.Millisecond
	}
	w.Grid = window.Grid{Zone: cmp.Or(zone, period.Zone, time.UTC), Unit: unit, StartsOn: startsOn}
	if unit == window.Day {
		w.Grid.Offset = s.offset(offset, calendarDay.Milliseconds())
		return
	}
	if s.millis("the windows' Offset", offset.Abs(), 0); offset.Abs() >= longestOffset {
		s.buildError("the windows' Offset is %v; keep it under %d days either way", offset, longestOffset/calendarDay)
	}
	w.Grid.Offset = offset.Milliseconds()
}

// Cumulating windows give totals so far, such as a month to date after each day. They all
// start with their Period, and one ends with each Step of it, the last with the Period itself.
// They exclude their End. A key has one for every step from that of its first record on.
//
// Period and Step are each [Tumbling] or of the calendar, from [Days] to [Years]. Tumbling steps
// count from the start of the period. Steps of the calendar take the period's Location, Offset
// and FirstMonth where they have none.
type Cumulating struct{ Period, Step Windows }

func (c Cumulating) configure(s *step, w *window.Windowing) {
	grid := func(field string, windows Windows, period window.Grid) (window.Grid, bool) {
		part := window.Windowing{Grid: period}
		if windows != nil {
			windows.configure(s, &part)
		}
		if windows == nil || part.Kind != window.Fixed || part.WallClock || part.Grid.Advance != part.Grid.Size {
			s.buildError("the windows' %s is %T; make it Tumbling, Days, Weeks, Months, Quarters or Years", field, windows)
			return window.Grid{Size: 1, Advance: 1}, false
		}
		return part.Grid, true
	}
	period, hasPeriod := grid("Period", c.Period, window.Grid{})
	each, _ := grid("Step", c.Step, period)
	if hasPeriod && each.Longest() > period.Longest() {
		s.buildError("the windows' Step (%v) is longer than their Period (%v); swap them, or shorten the Step", &each, &period)
	}
	w.Kind, w.Grid, w.Step = window.Cumulating, period, each
}
