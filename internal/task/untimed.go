package task

import "github.com/millrace-streams/millrace/internal/state"

// NoTime is the Time of a record that has none of its own.
const NoTime = state.MinTime

// undated is the Time of a prepared record that has none of its own, among others
// that do. Runtimes sort it first, where they sort a stream's [NoTime] by the wall clock.
const undated = NoTime + 1

// stamp gives a time to a record that has none of its own, and reports whether that
// is the time of reading, which counts as event time in a partition that has no other.
//
// Elsewhere the record gets the time that its partition has already reached, so it
// moves no clock and is not late. That is [NoTime] for a tombstone that comes first.
func (c *partitionClock) stamp(m *Meta, now int64) (reading bool) {
	if c.highest == NoTime && (m.Time == NoTime || !m.Deleted) {
		m.Time = now
		return true
	}
	if m.Time = max(c.highest, m.Watermark); m.Deleted {
		m.Flags |= Untimed
	}
	return false
}

// findFirstTime keeps a partition that starts with a record without a time from
// passing for one that has no times.
func (f *SourcePartition) findFirstTime(records []Meta) {
	if len(records) == 0 || records[0].Time > undated || f.Times != nil || f.highest != NoTime || f.watermark != state.MinTime {
		return
	}
	for i := range records {
		if time := records[i].Time; time > undated && time <= f.op.Horizon {
			f.highest = time
			return
		}
	}
}
