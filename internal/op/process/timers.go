package process

import (
	"fmt"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Timers are times at which a processor's function is called for a key.
type Timers[K comparable] struct {
	keys   *Keys[K]
	name   string
	domain TimeDomain
	call   func(k K, at int64) error

	// A timer's value is how far it was behind the watermark of the call that set
	// it. That, and not how batches were cut, decides its output's timestamp.
	queue *state.Queue[state.Timed[K], int64]

	watermark, highest *int64
}

// timerQueue is [Timers] without the type of their keys.
type timerQueue interface {
	first() int64 // or state.End
	fireFirst()

	// reached and seen are the output watermark and the highest timestamp, which
	// are saved with the timers.
	reached() int64
	seen() int64
}

// NewTimers adds Timers to a processor. call must end the call with [Processor.End].
func NewTimers[K comparable](keys *Keys[K], name string, order types.Order[K], domain TimeDomain, call func(k K, at int64) error) *Timers[K] {
	p := keys.Processor
	lag, _ := codec.State[int64]()
	schema := state.Schema[state.Timed[K], int64]{Name: name, Order: state.TimedOrder(order), Codec: lag}
	t := &Timers[K]{
		keys: keys, name: name, domain: domain, call: call,
		queue:     state.NewQueue(p.State, schema, [...]string{"event-time timers", "wall-clock timers"}[domain]),
		watermark: p.State.Scalar(name+"/reached", state.MinTime),
		highest:   p.State.Scalar(name+"/highest", state.MinTime),
	}
	p.timers[domain] = append(p.timers[domain], t)
	p.AfterAdvance(func(watermark int64) {
		if watermark != state.End {
			*t.watermark = max(*t.watermark, watermark)
		}
		*t.highest = t.seen()
	})
	return t
}

// Set sets a timer for the current key.
func (t *Timers[K]) Set(at int64) {
	k, p := t.keys.Current(t.name), t.keys.Processor
	if !p.Ended {
		t.queue.Put(state.Timed[K]{Time: at, Tie: k}, max(at, p.Meta.Watermark)-at)
	}
}

// Delete deletes a timer of the current key.
func (t *Timers[K]) Delete(at int64) {
	t.queue.Delete(state.Timed[K]{Time: at, Tie: t.keys.Current(t.name)})
}

// Each visits the timers in the order that they will fire.
func (t *Timers[K]) Each(visit func(k K, at int64)) {
	for timer := range t.queue.Scan(state.Range[state.Timed[K]]{}) {
		visit(timer.Tie, timer.Time)
	}
}

func (t *Timers[K]) reached() int64 { return *t.watermark }
func (t *Timers[K]) seen() int64    { return max(*t.highest, t.keys.highest) }

func (t *Timers[K]) first() int64 {
	if timer, _, ok := t.queue.First(); ok {
		return timer.Time
	}
	return state.End
}

func (t *Timers[K]) fireFirst() {
	p := t.keys.Processor
	timer, lag, _ := t.queue.First()
	t.keys.Key = timer.Tie
	p.beginAt(OneKey, t.domain, timer.Time+lag, max(p.Watermark, *t.watermark))
	err := t.call(timer.Tie, timer.Time)

	// Deleting it only now makes a timer that sets itself a duplicate, not a loop.
	t.queue.Delete(timer)
	if err != nil {
		task.Fail(p.Op, fmt.Errorf("the timer %q of key %v: %w", t.name, timer.Tie, err), timer.Tie, task.UTC(timer.Time), p.Meta)
	}
}

// fireTimers fires those that the clocks have passed, and at the end all of them.
func (p *Processor) fireTimers(eventTime int64, ending bool) {
	if ending {
		for _, q := range p.timers[EventTime] {
			eventTime = max(eventTime, q.seen(), q.reached())
		}
	}
	// A timer of either clock may set one of the other that is already due.
	for fired := true; fired; {
		p.fireBelow(EventTime, eventTime)
		fired = p.fireBelow(WallClock, p.Now+1)
	}
	if p.Yielded() {
		return
	}
	if p.Ended = ending; ending {
		p.fireBelow(EventTime, state.End)
		p.fireBelow(WallClock, state.End)
	}
	for _, q := range p.timers[WallClock] {
		p.SetAlarm(q.first())
	}
}

// fireBelow fires the timers before limit, earliest first, unless the processor yields.
func (p *Processor) fireBelow(domain TimeDomain, limit int64) (fired bool) {
	for n := 1; ; n++ {
		var next timerQueue
		earliest := limit
		for _, q := range p.timers[domain] {
			if at := q.first(); at < earliest {
				next, earliest = q, at
			}
		}
		if next == nil || p.Yielded() {
			return n > 1
		}
		next.fireFirst()
		p.Fired()
		if n%task.BatchSize == 0 {
			stopIfCancelled(p.Context)
		}
	}
}
