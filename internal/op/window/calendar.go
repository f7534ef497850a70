package window

import (
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Unit is a period of the calendar.
type Unit int

// The units.
const (
	Day Unit = iota
	Week
	Month
	Quarter
	Year
)

const (
	hour = 60 * 60 * 1000
	day  = 24 * hour
)

// units have either a number of days or of months.
var units = [...]struct {
	plural       string
	days, months int64
}{
	Day: {"days", 1, 0}, Week: {"weeks", 7, 0}, Month: {"months", 0, 1}, Quarter: {"quarters", 0, 3}, Year: {"years", 0, 12},
}

// A local time is what a zone's clocks show, in milliseconds since they showed the start of 1970.

// floor returns the local time at which the period of another starts, without the Offset.
func (g *Grid) floor(local int64) int64 {
	u := units[g.Unit]
	if u.months == 0 {
		anchor := int64(g.StartsOn-int(time.Thursday)) * day // the weekday that 1970 began with
		return state.Floor(local-anchor, u.days*day) + anchor
	}
	year, month, _ := task.UTC(local).Date()
	first := state.Floor(int64(int(month)-1-g.StartsOn), u.months) + int64(g.StartsOn)
	return time.Date(year, time.January+time.Month(first), 1, 0, 0, 0, 0, time.UTC).UnixMilli()
}

// findPeriod looks up the period of the calendar that holds t.
func (g *Grid) findPeriod(t int64) {
	_, east := time.UnixMilli(t).In(g.Zone).Zone()
	u, local := units[g.Unit], g.floor(t+int64(east)*1000-g.Offset)
	g.periodStart = g.firstShowing(local + g.Offset)
	// Clocks that go back can show a period again after the next has begun.
	for {
		local = task.UTC(local).AddDate(0, int(u.months), int(u.days)).UnixMilli()
		if g.periodEnd = g.firstShowing(local + g.Offset); g.periodEnd > t {
			return
		}
		g.periodStart = g.periodEnd
	}
}

// firstShowing returns the first instant at which the zone's clocks show a local
// time or a later one. time.Date promises no such thing for a time that the
// clocks skip or repeat.
func (g *Grid) firstShowing(local int64) int64 {
	for from := local - day; ; {
		at := time.UnixMilli(from).In(g.Zone)
		_, east := at.Zone()
		instant := max(from, local-int64(east)*1000)
		_, change := at.ZoneBounds()
		if change.IsZero() || instant < change.UnixMilli() {
			return instant
		}
		if change.After(at) {
			from = change.UnixMilli()
			continue
		}
		// On the last day of a leap year, ZoneBounds can give an end that has passed.
		if from += hour; instant < from {
			return instant
		}
	}
}

// describeCalendar is [Grid.String] for a Grid with a Zone, without the Offset.
func (g *Grid) describeCalendar() string {
	text := units[g.Unit].plural + " in " + g.Zone.String()
	switch g.Unit {
	case Week:
		text += " from " + time.Weekday(g.StartsOn).String()
	case Quarter:
		text += " from " + time.Month(1+g.StartsOn%3).String()
	case Year:
		text += " from " + time.Month(1+g.StartsOn).String()
	}
	return text
}
