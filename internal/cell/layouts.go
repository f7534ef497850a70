package cell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The spellings of a time that can be read in only one way are one of the dates,
// with one of the clocks or none, or else one of the wholeLayouts.
var (
	dates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006",
		"Mon, 2 Jan 2006", "Monday, January 2, 2006",
	}
	clocks = func() (all []string) {
		for _, clock := range []string{"T15:04:05", "T15:04", " 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", ", 15:04:05", ", 15:04", ", 3:04:05 PM", ", 3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST", " -0700 MST"} {
				all = append(all, clock+zone)
			}
		}
		return all
	}()
	wholeLayouts = []string{"20060102T150405", "20060102T150405Z0700", "02/Jan/2006:15:04:05 -0700", time.ANSIC, time.UnixDate, time.RubyDate}

	// orderless are the dates whose day and month only the user can tell apart.
	// Taking the 13th and refusing the 12th would hide that under SkipFailures.
	orderless = []string{"2/1/2006", "2-1-2006", "2/1/06"}
)

// layoutOf finds the layout in which cell is a time, among those that start with dates.
func layoutOf(cell string, dates []string) (string, bool) {
	for _, date := range dates {
		_, err := time.Parse(date, cell)
		if err == nil {
			return date, true
		}
		// No part of the layout is to blame if the date fits and more text follows.
		if misfit, ok := errors.AsType[*time.ParseError](err); !ok || misfit.LayoutElem != "" {
			continue
		}
		if i := slices.IndexFunc(clocks, func(clock string) bool { return fits(date+clock, cell) }); i >= 0 {
			return date + clocks[i], true
		}
	}
	return "", false
}

func fits(layout, cell string) bool {
	_, err := time.Parse(layout, cell)
	return err == nil
}

// guessLayout returns the one layout that cell can have. options is for errors.
func guessLayout(cell, options string) (string, error) {
	if layout, ok := layoutOf(cell, dates); ok {
		return layout, nil
	}
	if i := slices.IndexFunc(wholeLayouts, func(layout string) bool { return fits(layout, cell) }); i >= 0 {
		return wholeLayouts[i], nil
	}
	for _, dayFirst := range orderless {
		monthFirst := "1" + dayFirst[1:2] + "2" + dayFirst[3:]
		if layout, ok := layoutOf(cell, []string{dayFirst, monthFirst}); ok {
			clock := layout[len(dayFirst):]
			return "", fmt.Errorf("dates like this may have the day or the month first; set %s.TimeLayout to %q for the day, or %q for the month",
				options, dayFirst+clock, monthFirst+clock)
		}
	}
	return "", fmt.Errorf("not a time such as 2024-01-31T09:30:00Z; correct it, "+
		`or set %s.TimeLayout to its layout, or for a count since 1970 to "unix" or "unixmilli"`, options)
}

// epochUnitOf tells the unit of a count since 1970 by its length, which settles
// it from 2001 to 2286. It passes over what could also be a date and hour.
func epochUnitOf(cell string) (time.Duration, bool) {
	whole, _, _ := strings.Cut(cell, ".")
	if len(whole) < 10 || whole[0] == '0' || strings.Trim(whole, "0123456789") != "" {
		return 0, false
	}
	switch len(whole) {
	case 10:
		return time.Second, whole < "1990" || whole >= "2100" || !fits("2006010215", whole)
	case 13:
		return time.Millisecond, true
	case 16:
		return time.Microsecond, true
	case 19:
		return time.Nanosecond, true
	}
	return 0, false
}
