package cell

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

var epochUnits = map[string]time.Duration{
	"unix": time.Second, "unixmilli": time.Millisecond, "unixmicro": time.Microsecond, "unixnano": time.Nanosecond,
}

// timeParser returns a parser for the use of one goroutine.
func timeParser(o Options) func(string) (time.Time, error) {
	r := &timeReader{options: o, last: time.RFC3339, unit: epochUnits[o.TimeLayout]}
	if r.unit == 0 && o.TimeLayout != "" {
		r.last = o.TimeLayout
		return r.spelled
	}
	return func(cell string) (time.Time, error) {
		if t, ok := r.day.parse(cell); ok {
			return t, nil
		}
		return r.spelled(cell)
	}
}

// A timeReader takes the times that its options settle, or that can be read in
// only one way.
type timeReader struct {
	options Options
	unit    time.Duration // of counts since 1970, if the options give one
	last    string        // the layout of the previous cell is the likeliest
	day     utcDay
}

func (r *timeReader) spelled(cell string) (time.Time, error) {
	if r.unit != 0 && strings.Trim(strings.TrimPrefix(cell, "-"), "0123456789.eE+") == "" {
		return r.epoch(cell, r.unit)
	}
	given := r.unit == 0 && r.options.TimeLayout != ""
	if unit, ok := epochUnitOf(cell); ok && !given {
		return r.epoch(cell, unit)
	}
	layout := r.last
	t, err := time.ParseInLocation(layout, cell, time.UTC)
	switch {
	case err == nil:
	case MeansMissing(cell):
		return t, ErrNoValue
	case given:
		// Another spelling could be the user's layout misread, but this one cannot.
		if t, err = time.ParseInLocation(time.RFC3339, cell, time.UTC); err != nil {
			err = fmt.Errorf("not a time in the layout %q; correct it or %s.TimeLayout", layout, r.options.Name)
		}
		return t, err
	default:
		cell = strings.ToUpper(cell) // as in 9:30 pm
		if layout = time.RFC3339; !fits(layout, cell) {
			if layout, err = guessLayout(cell, r.options.Name); err != nil {
				return time.Time{}, err
			}
		}
		r.last = layout
		t, _ = time.ParseInLocation(layout, cell, time.UTC) // it fits
	}
	switch {
	case layout == time.RFC3339, strings.Contains(layout, "Z07"), strings.Contains(layout, "-07"):
		return t, nil
	case strings.Contains(layout, "MST"):
		return r.options.inNamedZone(t, layout, cell)
	}
	return r.options.inZone(t)
}

// A utcDay parses times such as 2024-01-31T09:30:00Z. Rows mostly share their
// date with the row before, so it does the calendar's arithmetic once a day.
type utcDay struct {
	date     [11]byte // with its T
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
	if cell[:11] != string(d.date[:]) || d.date[0] == 0 {
		t, err := time.Parse(time.RFC3339, cell)
		if err != nil {
			return t, false
		}
		copy(d.date[:], cell)
		d.midnight = t.Unix() - clock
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
func (o Options) inNamedZone(t time.Time, layout, cell string) (time.Time, error) {
	if name, _ := t.Zone(); name == "UTC" || name == "GMT" {
		return t.UTC(), nil
	}
	if zone := o.Zone; zone != nil {
		if t, err := time.ParseInLocation(layout, cell, zone); err == nil && t.Location() == zone {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("a zone's abbreviation has several meanings; write an offset, or set %s.Zone to the zone that it belongs to", o.Name)
}

// inZone finds the moment at which the clocks of the Zone read as wall does in UTC.
func (o Options) inZone(wall time.Time) (time.Time, error) {
	zone := o.Zone
	if zone == nil {
		return time.Time{}, fmt.Errorf("the time has no zone; add one, such as Z, or set %s.Zone", o.Name)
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
	case earlyFits && (!lateFits || early.Equal(late) || o.RepeatedHour == Earlier):
		return early, nil
	case lateFits && (!earlyFits || o.RepeatedHour == Later):
		return late, nil
	case earlyFits:
		return time.Time{}, fmt.Errorf("the clocks in %v show this time twice; write it with its offset, or set %s.RepeatedHour", zone, o.Name)
	}
	return time.Time{}, fmt.Errorf("the clocks in %v skip this time; write it with its offset, or check %s.Zone", zone, o.Name)
}

func (r *timeReader) epoch(cell string, unit time.Duration) (time.Time, error) {
	whole, fraction, _ := strings.Cut(cell, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	var part uint64 // billionths of a unit
	if err == nil && fraction != "" {
		part, err = strconv.ParseUint((fraction + "00000000")[:9], 10, 64)
	}
	if err != nil || strings.Trim(fraction, "0123456789") != "" {
		return time.Time{}, fmt.Errorf("not a count since 1970; correct the cell or %s.TimeLayout", r.options.Name)
	}
	nanos := int64(part) * int64(unit) / 1e9
	if whole[0] == '-' {
		nanos = -nanos
	}
	const year0, year10000 = -62167219200, 253402300800
	perSecond := int64(time.Second / unit)
	if seconds := n / perSecond; seconds < year0 || seconds >= year10000 {
		return time.Time{}, fmt.Errorf("outside the years 0 to 9999; check the unit in %s.TimeLayout", r.options.Name)
	}
	return time.Unix(n/perSecond, n%perSecond*int64(unit)+nanos).UTC(), nil
}

// FormatTime is the [Formatter] of times.
func FormatTime(dst []byte, field unsafe.Pointer) ([]byte, error) {
	t := *(*time.Time)(field)
	if _, offset := t.Zone(); offset%60 != 0 {
		t = t.UTC() // RFC 3339 has no seconds in an offset
	}
	return t.AppendText(dst)
}
