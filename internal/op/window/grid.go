package window

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
)

// A Grid is windows whose bounds do not depend on the records. They start Offset
// after each multiple of Advance, or, if there is a Zone, after each midnight.
type Grid struct {
	Size, Advance, Offset int64
	Zone                  *time.Location

	dayStart, dayEnd int64 // the last day looked up
}

func (g *Grid) overlaps() bool { return g.Advance < g.Size }

// First returns the earliest window that holds t. Given a window's end, that is
// the next window. The ends of time are their own bounds.
func (g *Grid) First(t int64) (start, end int64) {
	switch {
	case t == state.MinTime || t == state.End:
		return t, t
	case g.Zone == nil:
		start = state.Floor(t-g.Size-g.Offset, g.Advance) + g.Advance + g.Offset
		return start, start + g.Size
	case t < g.dayStart || t >= g.dayEnd:
		g.findDay(t)
	}
	return g.dayStart, g.dayEnd
}

// A slice is the times from one bound of a Grid's windows to the next, which are
// all in the same windows.
type slice struct {
	from, to          int64
	firstEnd, lastEnd int64 // of its first window and its last
}

func (s *slice) has(t int64) bool { return t >= s.from && t < s.to }

func (g *Grid) sliceOf(t int64) slice {
	start, end := g.First(t)
	if !g.overlaps() {
		return slice{start, end, end, end}
	}
	lastStart := state.Floor(t-g.Offset, g.Advance) + g.Offset
	return slice{max(lastStart, end-g.Advance), min(lastStart+g.Advance, end), end, lastStart + g.Size}
}

// end returns the end of the window with that start.
func (g *Grid) end(start int64) int64 {
	if g.Zone == nil {
		return start + g.Size
	}
	_, end := g.First(start)
	return end
}

const (
	hour = 60 * 60 * 1000
	day  = 24 * hour
)

func (g *Grid) findDay(t int64) {
	_, east := time.UnixMilli(t).In(g.Zone).Zone()
	local := state.Floor(t+int64(east)*1000-g.Offset, day) + g.Offset
	g.dayStart = g.firstShowing(local)
	// Clocks that go back can show a day again after the next has begun.
	for {
		local += day
		if g.dayEnd = g.firstShowing(local); g.dayEnd > t {
			return
		}
		g.dayStart = g.dayEnd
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

func (g *Grid) String() string {
	var text string
	switch {
	case g.Zone != nil:
		text = "days in " + g.Zone.String()
	case g.overlaps():
		text = fmt.Sprintf("hopping windows of %s every %s", duration(g.Size), duration(g.Advance))
	default:
		text = "tumbling windows of " + duration(g.Size)
	}
	if g.Offset != 0 {
		text += ", offset by " + duration(g.Offset)
	}
	return text
}
