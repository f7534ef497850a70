package process

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Timers are times at which a processor's function is called for a key.
type Timers struct {
	p      *Processor
	name   string
	domain TimeDomain
	f      Func
	keys   *types.Pool // of the queue
	at     time.Time   // of the timer that is firing

	// A timer's value is how far it was behind the watermark of the call that set
	// it. That, and not how batches were cut, decides its output's timestamp.
	queue *state.Queue[int64]

	watermark, highest *int64
}

// timerQueue is [Timers]. It hides their generic queue from users' packages, which reach
// a Processor and would compile that again.
type timerQueue interface {
	first() int64 // or state.End
	fireFirst(limit int64)

	// reached and seen are the output watermark and the highest timestamp, which
	// are saved with the timers.
	reached() int64
	seen() int64
}

// NewTimers adds Timers to a processor. The value that f gets is the timer's time.Time.
func NewTimers(p *Processor, name string, domain TimeDomain, f Func) *Timers {
	lag, _ := codec.State[int64]()
	key, keys := p.Key.Pooled()
	rows := state.Rows[int64]{Name: name, Order: state.Order{Time: true, Key: key}, Codec: lag}
	t := &Timers{
		p: p, name: name, domain: domain, f: f, keys: keys,
		queue:     state.NewQueue(p.State, rows, [...]string{"event-time timers", "wall-clock timers"}[domain]),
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
	p.expose(name, Contents{Kind: OfTimers, Key: p.Key, Each: func(visit func(Item)) {
		for timer := range t.queue.Scan(state.Range{}) {
			visit(Item{Key: timer.Key, Time: timer.Time})
		}
	}})
	return t
}

// Set sets a timer for the current key.
func (t *Timers) Set(at int64) {
	if k := t.p.current(t.name); !t.p.Ended {
		t.queue.Put(state.SortKey{Time: at, Key: k}, max(at, t.p.Meta.Watermark)-at)
	}
}

// Delete deletes a timer of the current key.
func (t *Timers) Delete(at int64) {
	k := t.p.current(t.name)
	// A timer that deletes itself is still using its key.
	if stored := t.queue.Remove(state.SortKey{Time: at, Key: k}); stored != k {
		t.keys.Free(stored)
	}
}

func (t *Timers) reached() int64 { return *t.watermark }
func (t *Timers) seen() int64    { return max(*t.highest, t.p.highest) }
func (t *Timers) first() int64   { return t.queue.FirstTime() }

var timeType = types.Of[time.Time]()

// fireFirst fires the first timer, which is one of those before limit.
func (t *Timers) fireFirst(limit int64) {
	p := t.p
	if len(p.loaders) > 0 {
		t.queue.LoadAhead(limit, t.load)
	}
	timer, lag, _ := t.queue.First()
	t.at = task.UTC(timer.Time)
	p.beginAt(OneKey, t.domain, timer.Time+lag, max(p.Watermark, *t.watermark))
	err := p.call(t.f, timer.Key, types.Ptr(&t.at))

	// Deleting it only now makes a timer that sets itself a duplicate, not a loop.
	stored := t.queue.Remove(timer)
	if err != nil {
		err = fmt.Errorf("the timer %q of key %v: %w", t.name, p.Key.Any(timer.Key), err)
		p.Fail(err, task.Shape{Key: p.Key, Value: timeType}, timer.Key, types.Ptr(&t.at), p.Meta)
	}
	t.keys.Free(stored)
}

func (t *Timers) load(keys types.Column, rows types.Selection) {
	t.p.load(&t.p.timerDemand, keys, rows)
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
		next.fireFirst(limit)
		p.Fired()
		if n%task.BatchSize == 0 {
			task.StopIfCancelled(p.Context)
		}
	}
}
