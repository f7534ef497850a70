package file

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

var epochUnits = map[string]time.Duration{
	"unix": time.Second, "unixmilli": time.Millisecond, "unixmicro": time.Microsecond, "unixnano": time.Nanosecond,
}

// isoLayouts are the spellings of a time that can be read in only one way.
var isoLayouts = func() []string {
	layouts := []string{time.DateOnly}
	for _, clock := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST", " -0700 MST"} {
			layouts = append(layouts, time.DateOnly+clock+zone)
		}
	}
	return layouts
}()

// timeParser returns a parser for the use of one goroutine.
func timeParser(o Options) func(string) (time.Time, error) {
	if unit, ok := epochUnits[o.TimeLayout]; ok {
		return func(cell string) (time.Time, error) { return parseEpoch(cell, unit) }
	}
	layouts := isoLayouts
	unknown := errors.New("not a time such as 2024-01-31T09:30:00Z; correct the cell, " +
		"or set file.Options.TimeLayout to give the order of day and month, or the unit of a count since 1970")
	last := time.RFC3339 // the layout of the previous cell is the likeliest
	if o.TimeLayout != "" {
		layouts, last = []string{o.TimeLayout}, o.TimeLayout
		unknown = fmt.Errorf("not a time in the layout %q; correct the cell or file.Options.TimeLayout", o.TimeLayout)
	}
	var day utcDay
	return func(cell string) (time.Time, error) {
		if o.TimeLayout == "" {
			if t, ok := day.parse(cell); ok {
				return t, nil
			}
		}
		t, err := time.ParseInLocation(last, cell, time.UTC)
		if err != nil && last != time.RFC3339 {
			if t, err := time.ParseInLocation(time.RFC3339, cell, time.UTC); err == nil {
				return t, nil
			}
		}
		for i := 0; err != nil && i < len(layouts); i++ {
			if t, err = time.ParseInLocation(layouts[i], cell, time.UTC); err == nil {
				last = layouts[i]
			}
		}
		switch {
		case err != nil:
			return time.Time{}, unknown
		case last == time.RFC3339, strings.Contains(last, "Z07"), strings.Contains(last, "-07"):
			return t, nil
		case strings.Contains(last, "MST"):
			return inNamedZone(t, last, cell, o.Zone)
		}
		return inZone(t, o.Zone)
	}
}

// A utcDay parses times such as 2024-01-31T09:30:00Z. Rows mostly share their
// date with the row before, so it does the calendar's arithmetic once a day.
type utcDay struct {
	date     string // with its T
	midnight int64
}

func (d *utcDay) parse(cell string) (time.Time, bool) {
	if len(cell) != 20 || cell[13] != ':' || cell[16] != ':' || cell[19] != 'Z' {
		return time.Time{}, false
	}
	hour, minute, second := twoDigits(cell[11:]), twoDigits(cell[14:]), twoDigits(cell[17:])
	if hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, false
	}
	clock := hour*3600 + minute*60 + second
	if cell[:11] != d.date {
		t, err := time.Parse(time.RFC3339, cell)
		if err != nil {
			return t, false
		}
		d.date, d.midnight = cell[:11], t.Unix()-clock
	}
	return time.Unix(d.midnight+clock, 0).UTC(), true
}

// twoDigits returns 100 if s does not start with two.
func twoDigits(s string) int64 {
	tens, ones := s[0]-'0', s[1]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int64(tens*10 + ones)
}

// inNamedZone resolves a time whose zone is an abbreviation. Package time takes
// one that it does not know for UTC.
func inNamedZone(t time.Time, layout, cell string, zone *time.Location) (time.Time, error) {
	if name, _ := t.Zone(); name == "UTC" || name == "GMT" {
		return t.UTC(), nil
	}
	if zone != nil {
		if t, err := time.ParseInLocation(layout, cell, zone); err == nil && t.Location() == zone {
			return t, nil
		}
	}
	return time.Time{}, errors.New("a zone's abbreviation has several meanings; write an offset, or set file.Options.Zone to the zone that it belongs to")
}

// inZone finds the one moment at which the clocks of a zone read as wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return time.Time{}, errors.New("the time has no zone; add one, such as Z, or set file.Options.Zone")
	}
	byOffsetAt := func(near time.Time) (time.Time, bool) {
		_, offset := near.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		_, actual := t.Zone()
		return t, actual == offset
	}
	early, earlyFits := byOffsetAt(wall.Add(-24 * time.Hour))
	late, lateFits := byOffsetAt(wall.Add(24 * time.Hour))
	switch {
	case earlyFits && (!lateFits || early.Equal(late)):
		return early, nil
	case lateFits && !earlyFits:
		return late, nil
	}
	return time.Time{}, fmt.Errorf("the clocks in %v skip or repeat this time; write it with its offset", zone)
}

func parseEpoch(cell string, unit time.Duration) (time.Time, error) {
	whole, fraction, _ := strings.Cut(cell, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	var part uint64 // billionths of a unit
	if err == nil && fraction != "" {
		part, err = strconv.ParseUint((fraction + "00000000")[:9], 10, 64)
	}
	if err != nil || strings.Trim(fraction, "0123456789") != "" {
		return time.Time{}, errors.New("not a count since 1970; correct the cell or file.Options.TimeLayout")
	}
	nanos := int64(part) * int64(unit) / 1e9
	if whole[0] == '-' {
		nanos = -nanos
	}
	const year0, year10000 = -62167219200, 253402300800
	perSecond := int64(time.Second / unit)
	if seconds := n / perSecond; seconds < year0 || seconds >= year10000 {
		return time.Time{}, errors.New("outside the years 0 to 9999; check the unit in file.Options.TimeLayout")
	}
	return time.Unix(n/perSecond, n%perSecond*int64(unit)+nanos).UTC(), nil
}

func formatTime(dst []byte, field unsafe.Pointer) ([]byte, error) {
	t := *(*time.Time)(field)
	if _, offset := t.Zone(); offset%60 != 0 {
		t = t.UTC() // RFC 3339 has no seconds in an offset
	}
	return t.AppendText(dst)
}
