package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/state"
)

// Options say what a reader's queries may be answered from. The zero Options ask
// for the latest state of the whole application, which a crash may yet undo.
type Options struct {
	// Committed answers only with what a commit or checkpoint has made durable,
	// and waits for the next one if there are changes since the last.
	Committed bool `json:"committed,omitzero"`

	// Stale lets a standby or a restoring task answer if the active one cannot.
	// The [Stamp] then says so.
	Stale bool `json:"stale,omitzero"`

	// AtLeast waits until all input before these positions has had its effect,
	// through any shuffles and record caches. It is for reading one's own writes.
	AtLeast []Position `json:"atLeast,omitzero"`

	// Local keeps scans, counts and watches of many keys to the partitions that
	// are active on the instance that is asked.
	Local bool `json:"local,omitzero"`
}

// A Position is how far a partition of an input has been read.
type Position = millrace.Position

// A Stamp describes the state that an answer came from.
type Stamp struct {
	// Position is how far that state had heard from each input partition. Pass it
	// as [Options.AtLeast], and no later answer comes from an earlier state.
	Position []Position `json:"position"`

	// Watermark is that of the store's operator: the lowest, over several partitions.
	Watermark millrace.Instant `json:"watermark"`

	// Stale marks an answer from a standby or a restoring task. Lag is then how many
	// changelog records it is known to be behind.
	Stale bool  `json:"stale"`
	Lag   int64 `json:"lag,omitzero"`

	// HistoryFrom is the time from which a versioned store still has every version.
	// It is zero while nothing has expired.
	HistoryFrom time.Time `json:"historyFrom,omitzero"`
}

// join returns the Stamp of an answer that is made of two.
func (s Stamp) join(other Stamp) Stamp {
	s.Position = slices.Concat(s.Position, other.Position)
	slices.SortFunc(s.Position, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(b.Offset, a.Offset))
	})
	s.Position = slices.CompactFunc(s.Position, func(a, b Position) bool { return a.Topic == b.Topic && a.Partition == b.Partition })
	if w := other.Watermark; !w.Ended && (s.Watermark.Ended || w.Time.Before(s.Watermark.Time)) {
		s.Watermark = w
	}
	if other.HistoryFrom.After(s.HistoryFrom) {
		s.HistoryFrom = other.HistoryFrom
	}
	s.Stale, s.Lag = s.Stale || other.Stale, max(s.Lag, other.Lag)
	return s
}

// Event times lie in the years 1 to 9999, which are all that JSON can write.
const firstMillis, lastMillis = -62135596800_000, 253402300799_999

// clamp keeps a time within those years, unless it is an end of time.
func clamp(millis int64) int64 {
	if millis == state.Dawn || millis == state.End {
		return millis
	}
	return min(max(millis, firstMillis), lastMillis)
}

// timeOf returns the zero time for either end of time.
func timeOf(millis int64) time.Time {
	if millis == state.Dawn || millis == state.End {
		return time.Time{}
	}
	return time.UnixMilli(clamp(millis)).UTC()
}

func millisOf(t time.Time) int64 {
	switch s := t.Unix(); {
	case s < firstMillis/1000:
		return firstMillis
	case s > lastMillis/1000:
		return lastMillis
	}
	return t.UnixMilli()
}

func validTo(millis int64) millrace.Optional[time.Time] {
	return millrace.Optional[time.Time]{Value: timeOf(millis), Present: millis != state.End}
}
