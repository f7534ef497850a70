package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/window"
)

type windowSettings struct {
	everyUpdate bool
	lateness    time.Duration
	stamp       window.Stamp
	early, late *Trigger
	mode        window.PaneMode
	retention   int64 // the store's

	takesLateness bool // the operator has a use for it
}

// EveryUpdate emits a window's result each time that it changes, through the
// record cache, as Kafka Streams does. An update is stamped with the window's
// latest record. A session that grows is deleted, and then emitted anew.
func EveryUpdate() WindowOption { return setting(func(s *settings) { s.everyUpdate = true }) }

// AllowedLateness keeps a window open for d after its on-time result. A record
// that comes in that time emits a corrected result; see [FireLate].
//
// A join of two streams takes records for d longer, and waits d longer before it
// emits one without a partner. No other operator takes this option.
func AllowedLateness(d time.Duration) Option {
	return setting(func(s *settings) { s.lateness = d })
}

func (s *step) allowedLateness() int64 {
	s.takesLateness = true
	return s.millis("the AllowedLateness", s.lateness, 0)
}

// StampEarliest gives a result the timestamp of its window's earliest record. The
// watermark downstream waits for it, and so trails by up to the window's length.
func StampEarliest() WindowOption {
	return setting(func(s *settings) { s.stamp = window.StampEarliest })
}

// StampLatest is like [StampEarliest] for the window's latest record.
func StampLatest() WindowOption { return setting(func(s *settings) { s.stamp = window.StampLatest }) }

// A Trigger says when a window with new records emits a result. If both fields
// are set, the first to be met does.
type Trigger struct {
	// Count is the number of records since the last result.
	Count int

	// Delay is the time on the wall clock since the first of those records.
	Delay time.Duration
}

// FireEarly emits results before a window is complete too, each time that t is met.
func FireEarly(t Trigger) WindowOption { return setting(func(s *settings) { s.early = &t }) }

// FireLate emits the corrections that [AllowedLateness] permits when t is met, and
// when the window closes, instead of for each record.
func FireLate(t Trigger) WindowOption { return setting(func(s *settings) { s.late = &t }) }

// Discarding makes each result of a window cover only the records since the one
// before. A window that has none emits nothing, even on time.
func Discarding() WindowOption { return setting(func(s *settings) { s.mode = window.Discarding }) }

// Retracting makes [Panes] take back each pane before it emits the one that
// replaces it.
func Retracting() WindowOption { return setting(func(s *settings) { s.mode = window.Retracting }) }

// windowing checks the windows and the options of s, and returns what they say.
func (s *step) windowing(windows Windows) window.Windowing {
	o := s.windowSettings
	w := window.Windowing{
		Lateness: s.allowedLateness(), Stamp: o.stamp, EveryUpdate: o.everyUpdate, Mode: o.mode,
		Early: s.trigger("FireEarly", o.early, window.Trigger{}), Late: s.trigger("FireLate", o.late, window.Trigger{Count: 1}),
	}
	s.configureWindows(windows, &w)
	panes := o.early != nil || o.late != nil || o.mode != window.Accumulating
	switch {
	case w.Kind == window.Batches && (panes || o.everyUpdate || o.lateness != 0):
		s.buildError("a batch has one result, when it is full; leave out EveryUpdate, AllowedLateness and the triggers")
	case w.WallClock && (o.lateness != 0 || o.late != nil):
		s.buildError("no record is late by the wall clock; leave out AllowedLateness and FireLate")
	case o.everyUpdate && (panes || o.stamp == window.StampEarliest):
		s.buildError("EveryUpdate takes no trigger, pane mode or StampEarliest; use FireEarly(Trigger{Count: 1}) in its place")
	case o.late != nil && o.lateness == 0:
		s.buildError("FireLate would never fire, because windows close on time; add AllowedLateness")
	}
	return w
}

func (s *step) trigger(option string, t *Trigger, fallback window.Trigger) window.Trigger {
	if t == nil {
		return fallback
	}
	if t.Count < 0 || *t == (Trigger{}) {
		s.buildError("the Trigger of %s is %+v; give it a Count or a Delay above zero", option, *t)
	}
	return window.Trigger{Count: int64(t.Count), Delay: s.millis("the Delay of "+option, t.Delay, 0)}
}
