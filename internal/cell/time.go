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
	return func(cell string) (t time.Time, err error) {
		if r.day.Parse(cell, &t) {
			return t, nil
		}
		if t, err = r.spelled(cell); err == nil {
			r.day.Learn(cell, t)
		}
		return t, err
	}
}

// A timeReader takes the times that its options settle, or that can be read in
// only one way.
type timeReader struct {
	options Options
	unit    time.Duration // of counts since 1970, if the options give one
	last    string        // the layout of the previous cell is the likeliest
	day     Day
}

func (r *timeReader) spelled(cell string) (time.Time, error) {
	const millisDigits = 13
	if len(cell) == millisDigits && (r.unit == time.Millisecond || r.options.TimeLayout == "" && cell[0] != '0') {
		if n, end := Digits(cell, 0); end == len(cell) {
			return time.UnixMilli(int64(n)).UTC(), nil // the commonest count, and always in range
		}
	}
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
