package millrace

import (
	"reflect"
	"time"

	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/types"
)

// Windows cut a stream into the parts that it is aggregated over. They are
// [Tumbling], [Hopping], [Days], [Weeks], [Months], [Quarters], [Years], [Cumulating],
// [Sliding], [Sessions], [DynamicSessions], [Batches] or [ProcessingTime].
type Windows interface {
	configure(s *step, w *window.Windowing)
}

// Tumbling windows have one size, and neither gaps nor overlap. They start Offset
// after each multiple of Size from the Unix epoch, and exclude their End.
type Tumbling struct{ Size, Offset time.Duration }

func (t Tumbling) configure(s *step, w *window.Windowing) {
	size := s.millis("the windows' Size", t.Size, time.Millisecond)
	w.Grid = window.Grid{Size: size, Advance: size, Offset: s.offset(t.Offset, size)}
}

// Hopping windows have one size, and overlap. They start Offset after each
// multiple of Advance from the Unix epoch, and exclude their End.
type Hopping struct{ Size, Advance, Offset time.Duration }

func (h Hopping) configure(s *step, w *window.Windowing) {
	size := s.millis("the windows' Size", h.Size, time.Millisecond)
	advance := s.millis("the windows' Advance", h.Advance, time.Millisecond)
	if h.Size > 0 && h.Advance > h.Size {
		s.buildError("the windows' Advance is %v, so records between two windows of %v would be lost; make it at most Size", h.Advance, h.Size)
	}
	w.Grid = window.Grid{Size: size, Advance: advance, Offset: s.offset(h.Offset, advance)}
}

// offset returns an Offset, of either sign, as the milliseconds from 0 up to period.
func (s *step) offset(d time.Duration, period int64) int64 {
	s.millis("the windows' Offset", d.Abs(), 0)
	return (d.Milliseconds()%period + period) % period
}

// Sliding windows are each distinct set of a key's records that are at most
// Difference apart. One ends at each record, and one starts a millisecond after
// it if that has any records. They include their End, which is Start + Difference.
type Sliding struct{ Difference time.Duration }

func (l Sliding) configure(s *step, w *window.Windowing) {
	w.Kind, w.Width = window.Sliding, s.millis("the windows' Difference", l.Difference, 0)
}

// Sessions are the runs of a key's records with at most Gap from one to the next.
// Start and End are the times of the first record and the last.
type Sessions struct{ Gap time.Duration }

func (g Sessions) configure(s *step, w *window.Windowing) {
	w.Kind, w.Width = window.Sessions, s.millis("the sessions' Gap", g.Gap, 0)
}

// DynamicSessions are sessions in which each record says how long its session then waits
// for another. Start is the time of the first record. End is the latest that any record's time
// plus its gap comes to, and is included. V must be the type of the stream's values.
type DynamicSessions[V any] struct {
	Gap func(V) time.Duration

	// MaxGap is required. A record whose gap is longer, or negative, goes to the failure
	// policy. It may be changed between runs.
	MaxGap time.Duration
}

func (g DynamicSessions[V]) configure(s *step, w *window.Windowing) {
	s.need(g.Gap != nil, "the sessions' Gap")
	w.Kind, w.Width = window.DynamicSessions, s.millis("the sessions' MaxGap", g.MaxGap, time.Millisecond)
	w.GapOf, w.Gap = reflect.TypeFor[V](), func(v types.Ptr) time.Duration { return g.Gap(*(*V)(v)) }
}

// Batches are count windows: each has Size records of a key, in their order of
// arrival, or fewer at the end of the input. They need no watermark. Start and
// End are the times of the earliest record and the latest, so two batches can have
// the same bounds: read them with [Table.Updates].
type Batches struct{ Size int }

func (b Batches) configure(s *step, w *window.Windowing) {
	if b.Size < 1 {
		s.buildError("the batches' Size is %d; make it at least 1", b.Size)
	}
	w.Kind, w.Width = window.Batches, int64(b.Size)
}

// ProcessingTime lays the windows Of on the wall clock: a record's time is
// the wall clock when it reaches the operator, and the wall clock closes them.
// They need no watermark and no record is late, but a replay gives other results.
type ProcessingTime struct{ Of Windows }

func (c ProcessingTime) configure(s *step, w *window.Windowing) {
	s.configureWindows(c.Of, w)
	if w.WallClock = true; w.Kind == window.Batches {
		s.buildError("Batches do not depend on a clock; use them without ProcessingTime")
	}
}

func (s *step) configureWindows(windows Windows, w *window.Windowing) {
	if windows == nil {
		s.buildError("the windows are nil; pass some, such as millrace.Tumbling{Size: time.Minute}")
		windows = Tumbling{Size: time.Minute}
	}
	windows.configure(s, w)
}
