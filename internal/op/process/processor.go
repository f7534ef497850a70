// Package process runs the functions of a user's processor, and keeps its state, stores
// and timers.
package process

import (
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Scope is what a call of a processor's function is about.
type Scope uint8

// The scopes. Idle is between calls.
const (
	Idle      Scope = iota
	OneKey          // a record or a timer
	WholeTask       // a punctuation
	Broadcast       // a record that every task gets
)

// A Processor runs a user's functions, and holds the stores, timers and outputs
// that they use. Those report a misuse by panicking with an error, which fails
// the call that made it.
type Processor struct {
	*task.Op

	// Parts are what the handles of Node stand for in this task.
	Node  *graph.Node
	Parts []Part

	Key *types.Key

	loaders     []*loader
	loadedFor   *demand // the calls that are under way
	timerDemand demand

	// Watermarked says that event time is the watermark, and not the highest
	// timestamp so far.
	Watermarked bool

	// Ended says that the input has ended, and the last timers are firing.
	Ended bool

	// The call in progress.
	Scope    Scope
	Meta     *task.Meta
	key      types.Ptr // if the Scope is OneKey
	byWall   bool      // its timestamp is not an event time
	emitting bool

	highest      int64 // timestamp since the task started
	made         task.Meta
	timers       [2][]timerQueue // by TimeDomain
	punctuations []*Punctuation
}

// A Part is a store, an output or the like, in one task.
type Part struct {
	Impl any

	// Key and Value are where a handle puts its arguments, which would escape to the
	// heap if it passed their own addresses. Impl may change them.
	Key, Value types.Ptr
}

// A Func wraps a user's function. A punctuation's has no key.
type Func = func(p *Processor, k, v types.Ptr) error

// A TimeDomain is event time or the wall clock.
type TimeDomain int

// The time domains.
const (
	EventTime TimeDomain = iota
	WallClock
)

// NewProcessor returns a Processor whose watermark follows the given inputs of o.
func NewProcessor(o *task.Op, key *types.Key, follows []int, watermarked bool) *Processor {
	p := &Processor{Op: o, Key: key, Watermarked: watermarked, highest: state.MinTime}
	o.OnAdvance(func(in []int64) int64 {
		watermark := state.End
		for _, i := range follows {
			watermark = min(watermark, in[i])
		}
		return p.advance(watermark)
	})
	return p
}

func (p *Processor) advance(watermark int64) int64 {
	if p.Watermark == state.End {
		return state.End
	}
	for _, q := range p.timers[EventTime] {
		watermark = max(watermark, q.reached())
	}
	now := watermark
	if !p.Watermarked || watermark == state.End {
		// How far the watermark came before its end depends on where a batch was
		// cut, so event time first catches up with the records.
		now = max(p.highest, p.Watermark)
	}
	if p.fireTimers(now, watermark == state.End); p.Yielded() {
		return p.Watermark
	}
	for _, punctuation := range p.punctuations {
		punctuation.advance(now, watermark == state.End)
	}
	return watermark
}

// Input returns the Consumer that calls f for each record.
func (p *Processor) Input(scope Scope, shape task.Shape, f Func) task.Consumer {
	var d demand
	return func(b *task.Batch, rows types.Selection) {
		if scope == OneKey {
			p.load(&d, b.Keys, rows)
		}
		// One Try serves all the records up to the next failure.
		for len(rows) > 0 {
			var returned error
			panicked := state.Try(func() {
				for ; len(rows) > 0 && returned == nil && !p.emitting; rows = rows[1:] {
					k, v, m := b.Record(rows[0])
					p.Scope, p.key, p.Meta, p.byWall = scope, k, m, false
					if m.Time > p.highest && m.Time <= p.Horizon && scope == OneKey {
						p.highest = m.Time
					}
					returned = f(p, k, v)
				}
			})
			if panicked != nil {
				rows = rows[1:]
			}
			if err := p.end(returned, panicked); err != nil {
				k, v, m := b.Record(b.At)
				p.Fail(err, shape, k, v, m)
			}
		}
	}
}

// beginAt starts a call that a clock has caused. Its timestamp is kept from
// falling behind the output watermark, so that what it emits is never late.
func (p *Processor) beginAt(scope Scope, domain TimeDomain, time, watermark int64) {
	p.made = task.Meta{Time: max(time, watermark), Watermark: watermark}
	p.Scope, p.Meta, p.byWall = scope, &p.made, domain == WallClock
}

// call makes the call that beginAt has started, and returns its failure.
func (p *Processor) call(f Func, k, v types.Ptr) (returned error) {
	p.key = k
	panicked := state.Try(func() { returned = f(p, k, v) })
	return p.end(returned, panicked)
}

// end ends a call, given what the function returned and its panic, and returns its failure.
func (p *Processor) end(returned, panicked error) error {
	if p.Scope = Idle; p.emitting {
		// The operators downstream were unwound halfway, so no policy can go on.
		task.Abort(errors.Join(fmt.Errorf("%s: an Emit did not return; a processor must not recover its panics", p.Label), panicked))
	}
	return task.Failed(p.Context, returned, panicked)
}

// current returns the key of the call in progress, for the thing that needs it.
func (p *Processor) current(name string) types.Ptr {
	if p.Scope != OneKey {
		panic(keyless(name))
	}
	return p.key
}

// keyless is an error that is worded only when it is read, so that current is inlined.
type keyless string

func (name keyless) Error() string {
	return fmt.Sprintf("%q belongs to the key of a record or timer, and this call has none; keep what it needs in a Store", string(name))
}

// owns normalizes k, and reports whether the call in progress may speak for it: it is
// the call's key or, if the call has none, a key of this task. A record's call is held
// to its own key so that a test with one partition finds what many would.
func (p *Processor) owns(k types.Ptr) bool {
	if p.Key.MustNormalize(k); p.Scope == OneKey {
		return p.Key.Equal(k, p.key)
	}
	return p.Key.PartitionIn(p.State.KeyFormat, k)%uint32(p.Partitions) == uint32(p.Partition)
}

// normalizeRange normalizes the bounds of a scan, in place.
func normalizeRange(key *types.Key, r state.Range) {
	for _, b := range [...]state.Bound{r.Low, r.High} {
		if b.Set {
			key.MustNormalize(b.Key)
		}
	}
}
