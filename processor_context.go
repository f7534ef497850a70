package millrace

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Context is one call of a [Processor]'s function, and is passed to every
// handle that the call uses. It is valid only during the call, on its goroutine.
type Context struct {
	run     *op.Processor
	time    int64
	headers task.Headers
}

func contextOf(run *op.Processor) Context { return Context{run, run.Meta.Time, run.Meta.Headers} }

func (c Context) live() *op.Processor {
	if c.run == nil || c.run.Scope == op.Idle {
		panic(errStaleContext)
	}
	return c.run
}

// Time returns the timestamp that emitted records get: the record's, the
// timer's or the punctuation's. The last two are raised to the watermark if
// they are behind it, so that their output is never late.
func (c Context) Time() time.Time { return task.UTC(c.time) }

// Headers returns the headers that emitted records get, which are the record's.
func (c Context) Headers() Headers { return Headers(c.headers) }

// WithTime returns a Context that emits with another timestamp. One behind the
// watermark may be late downstream.
func (c Context) WithTime(t time.Time) Context {
	c.time = mustMillis("WithTime", t)
	return c
}

// WithHeaders returns a Context that emits with other headers.
func (c Context) WithHeaders(h Headers) Context {
	c.headers = task.Headers(h)
	return c
}

// Origin returns where the record was read. It is absent for a timer, a
// punctuation, and a record that an operator made, such as a window's result.
func (c Context) Origin() Optional[Origin] {
	m := c.live().Meta
	origin, ok := c.run.Origins[m.Origin]
	if !ok {
		return Optional[Origin]{}
	}
	return Some(Origin{origin.Topic, origin.Partition, m.Offset})
}

// Watermark returns the watermark that the record was read under, which is the
// same in every replay. A record with an earlier Time is out of order by more
// than its topic allows. It is absent until there is one.
func (c Context) Watermark() Optional[time.Time] {
	if w := c.live().Meta.Watermark; w != state.MinTime {
		return Some(task.UTC(w))
	}
	return Optional[time.Time]{}
}

// Now returns the wall clock, as of the batch of records in hand. In a test it
// is the driver's.
func (c Context) Now() time.Time { return task.UTC(c.live().Now) }

// Ended reports whether the input has ended, so that timers are firing before
// their time and no more can be set.
func (c Context) Ended() bool { return c.live().Ended }

// Partition returns the number of the processor's partition, and how many it has.
func (c Context) Partition() (index, count int) { return c.live().Partition, c.run.Partitions }

// Context returns a context for blocking calls, as in [TryMap].
func (c Context) Context() context.Context { return c.live().Context }

// mustMillis fails the call in progress if t is no event time.
func mustMillis(method string, t time.Time) int64 {
	millis, err := task.Millis(t)
	if err != nil {
		panic(fmt.Errorf("%s was given the time %v; pass one after the zero time and up to the year 9999", method, t))
	}
	return millis
}

// millisOr is like mustMillis for the bound of a scan, where the zero time means none.
func millisOr(t time.Time, none int64) int64 {
	if t.IsZero() {
		return none
	}
	return mustMillis("a scan", t)
}
