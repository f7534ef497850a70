package window

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
)

// A Grid is windows whose bounds do not depend on the records. They start Offset
// after each multiple of Advance, or, if there is a Zone, after the first midnight of each Unit.
type Grid struct {
	Size, Advance, Offset int64
	Zone                  *time.Location

	Unit Unit

	// StartsOn is the first weekday of weeks, or the first month of quarters and years, from 0.
	StartsOn int

	periodStart, periodEnd int64 // the last that was looked up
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
	case t < g.periodStart || t >= g.periodEnd:
		g.findPeriod(t)
	}
	return g.periodStart, g.periodEnd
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

// Longest returns about the length of the longest window, as if the clocks never changed.
func (g *Grid) Longest() int64 {
	if g.Zone == nil {
		return g.Size
	}
	return (units[g.Unit].days + 31*units[g.Unit].months) * day
}

func (g *Grid) String() string {
	var text string
	switch {
	case g.Zone != nil:
		text = g.describeCalendar()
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
