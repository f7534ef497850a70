package cell

import "time"

// A Day parses times such as 2024-01-31T09:30:00.25Z that differ only in their clocks
// from one that it has learned. Rows mostly share their date with the row before, so
// the calendar and the zone are looked at once a day. The zero Day knows none.
type Day struct {
	date     [clockAt]byte // with the T or space after it
	suffix   []byte        // what follows the clock
	midnight int64
	location *time.Location
}

const (
	clockAt  = len("2006-01-02T")
	clockEnd = len("2006-01-02T15:04:05")
)

// Parse sets t and reports true if cell is a time of the day that d has learned.
func (d *Day) Parse(cell string, t *time.Time) bool {
	if len(cell) < clockEnd || cell[:clockAt] != string(d.date[:]) || d.location == nil {
		return false
	}
	seconds, nanos, suffix, ok := splitClock(cell)
	if ok = ok && suffix == string(d.suffix); ok {
		*t = time.Unix(d.midnight+seconds, nanos).In(d.location)
	}
	return ok
}

// Learn notes that cell means t, unless it is spelled otherwise or the zone's offset
// changes at about that time.
func (d *Day) Learn(cell string, t time.Time) {
	if len(cell) < clockEnd || cell[4] != '-' || cell[7] != '-' || cell[10] != 'T' && cell[10] != ' ' {
		return
	}
	seconds, _, suffix, ok := splitClock(cell)
	if !ok || suffix != "" && suffix != "Z" && suffix[0] != '+' && suffix[0] != '-' {
		return
	}
	const margin = 3 * 24 * 60 * 60
	if from, to := t.ZoneBounds(); !from.IsZero() && t.Unix()-from.Unix() < margin || !to.IsZero() && to.Unix()-t.Unix() < margin {
		return
	}
	copy(d.date[:], cell)
	d.suffix, d.midnight, d.location = append(d.suffix[:0], suffix...), t.Unix()-seconds, t.Location()
}

// splitClock returns the time since midnight that follows a cell's date, and the rest.
func splitClock(cell string) (seconds, nanos int64, suffix string, ok bool) {
	hour, minute, second := twoDigits(cell[11:]), twoDigits(cell[14:]), twoDigits(cell[17:])
	if hour > 23 || minute > 59 || second > 59 || cell[13] != ':' || cell[16] != ':' {
		return 0, 0, "", false
	}
	if suffix = cell[clockEnd:]; suffix != "" && suffix[0] == '.' {
		fraction, end := Digits(suffix, 1)
		if end == 1 || end > 10 {
			return 0, 0, "", false
		}
		nanos, suffix = int64(fraction*powersOfTen[10-end]), suffix[end:]
	}
	return hour*3600 + minute*60 + second, nanos, suffix, true
}

// twoDigits returns 100 if s does not start with two.
func twoDigits(s string) int64 {
	tens, ones := s[0]-'0', s[1]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int64(tens*10 + ones)
}
