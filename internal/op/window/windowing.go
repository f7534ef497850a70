package window

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
)

// A Kind is a way to cut a stream into windows.
type Kind int

// The kinds of window.
const (
	Fixed    Kind = iota // on a Grid; the end is excluded
	Sliding              // of Width, around the records; the end is included
	Sessions             // from the first record to the last, with gaps of up to Width
	Batches              // of Width records, from the earliest to the latest
)

// A Stamp says which timestamp a window's results get.
type Stamp int

// The choices of timestamp.
const (
	StampEnd Stamp = iota // the window's last instant
	StampEarliest
	StampLatest
)

// Windowing says where windows lie, and when their results are emitted.
type Windowing struct {
	Kind  Kind
	Grid  Grid
	Width int64

	// WallClock puts the time of processing in the place of event time.
	WallClock bool

	// Lateness is how long a window takes records after it is complete.
	Lateness int64

	// Retention is how long after it has closed queries can still find it.
	Retention int64

	Stamp       Stamp
	EveryUpdate bool

	Early, Late Trigger
	Mode        PaneMode
}

// triggered reports whether a window can have more than one pane.
func (w *Windowing) triggered() bool {
	return !w.EveryUpdate && (w.Lateness > 0 || w.Early != Trigger{})
}

// Final reports whether each window has one result.
func (w *Windowing) Final() bool { return !w.EveryUpdate && !w.triggered() }

// Combinable reports whether records can be merged before they come to the windows.
func (w *Windowing) Combinable() bool { return w.Kind == Fixed && w.Final() && !w.WallClock }

// ByEventTime reports whether the watermark closes the windows.
func (w *Windowing) ByEventTime() bool { return w.Kind != Batches && !w.WallClock }

// Uneven reports whether the output watermark can differ between tasks that have
// the same input watermark.
func (w *Windowing) Uneven() bool {
	return w.WallClock || w.Kind == Sessions && !w.EveryUpdate || w.Kind == Batches && w.Stamp != StampEnd
}

// HoldsWithoutLimit reports whether a key that falls silent stops the output
// watermark for good.
func (w *Windowing) HoldsWithoutLimit() bool { return w.Kind == Batches && w.Stamp != StampEnd }

// completionDelay is how far past a window's end the watermark is when it is complete.
func (w *Windowing) completionDelay() int64 {
	switch w.Kind {
	case Sliding:
		return 1
	case Sessions:
		return w.Width + 1
	default:
		return 0
	}
}

// Linger is how far past a window's end the watermark is when it closes.
func (w *Windowing) Linger() int64 { return w.completionDelay() + w.Lateness }

// Earliest returns the lowest timestamp that a result can have if its window is
// still incomplete at a watermark. A session's start has no such bound.
func (w *Windowing) Earliest(watermark int64) int64 {
	if w.Kind != Fixed {
		return state.Add(watermark, -w.Width)
	}
	start, _ := w.Grid.First(watermark)
	return start
}

// describe returns the kind of the store: all that its rows' meaning depends on.
func (w *Windowing) describe() string {
	var kind string
	switch w.Kind {
	case Fixed:
		kind = w.Grid.String()
	case Sliding:
		kind = "sliding windows of " + duration(w.Width)
	case Sessions:
		kind = "sessions with a gap of " + duration(w.Width)
	case Batches:
		kind = fmt.Sprintf("batches of %d", w.Width)
	}
	if w.WallClock {
		kind += " by the wall clock"
	}
	switch {
	case w.EveryUpdate:
		kind += ", emitting every update"
	case w.triggered() && w.Mode == Discarding:
		kind += ", with discarding panes"
	case w.triggered():
		kind += ", with panes"
	case w.Stamp == StampEarliest:
		kind += ", stamped with the earliest record"
	case w.Stamp == StampLatest && w.Kind == Batches:
		kind += ", stamped with the latest record"
	}
	return kind
}

func duration(millis int64) string { return (time.Duration(millis) * time.Millisecond).String() }
