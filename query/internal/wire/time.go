package wire

import (
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Event times lie in the years 1 to 9999, which are all that JSON can write.
const firstMillis, lastMillis = task.MinSeconds * 1000, task.MaxSeconds*1000 + 999

// Clamp keeps a time within the years 1 to 9999, unless it is an end of time.
func Clamp(millis int64) int64 {
	if millis == state.MinTime || millis == state.End {
		return millis
	}
	return min(max(millis, firstMillis), lastMillis)
}

// TimeOf returns the zero time for either end of time.
func TimeOf(millis int64) time.Time {
	if millis == state.MinTime || millis == state.End {
		return time.Time{}
	}
	return time.UnixMilli(Clamp(millis)).UTC()
}

// MillisOf returns a time in milliseconds, kept within the years 1 to 9999.
func MillisOf(t time.Time) int64 {
	switch s := t.Unix(); {
	case s < task.MinSeconds:
		return firstMillis
	case s > task.MaxSeconds:
		return lastMillis
	}
	return t.UnixMilli()
}

// ValidTo returns the end of a version, which the newest does not have.
func ValidTo(millis int64) millrace.Optional[time.Time] {
	return millrace.Optional[time.Time]{Value: TimeOf(millis), Present: millis != state.End}
}
