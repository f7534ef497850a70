package process

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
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
	Parts []any

	// Watermarked says that event time is the watermark, and not the highest
	// timestamp so far.
	Watermarked bool

	// Ended says that the input has ended, and the last timers are firing.
	Ended bool

	// The call in progress.
	Scope    Scope
	Meta     *task.Meta
	byWall   bool // its timestamp is not an event time
	emitting bool

	highest      int64 // timestamp since the task started
	made, out    task.Meta
	timers       [2][]timerQueue // by TimeDomain
	punctuations []*Punctuation
}

// A TimeDomain is event time or the wall clock.
type TimeDomain int

// The time domains.
const (
	EventTime TimeDomain = iota
	WallClock
)

// NewProcessor returns a Processor whose watermark follows the given inputs of o.
func NewProcessor(o *task.Op, follows []int, watermarked bool) *Processor {
	p := &Processor{Op: o, Watermarked: watermarked, highest: state.MinTime}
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

// Begin starts a call about a record.
func (p *Processor) Begin(scope Scope, m *task.Meta) {
	p.Scope, p.Meta, p.byWall = scope, m, false
	if m.Time > p.highest && m.Time <= p.Horizon && scope == OneKey {
		p.highest = m.Time
	}
}

// beginAt starts a call that a clock has caused. Its timestamp is kept from
// falling behind the output watermark, so that what it emits is never late.
func (p *Processor) beginAt(scope Scope, domain TimeDomain, time, watermark int64) {
	p.made = task.Meta{Time: max(time, watermark), Watermark: watermark}
	p.Scope, p.Meta, p.byWall = scope, &p.made, domain == WallClock
}

// End ends a call, given what the function returned and its panic, and returns
// its failure.
func (p *Processor) End(returned, panicked error) error {
	p.Scope = Idle
	if returned == nil && panicked == nil && !p.emitting {
		return nil
	}
	return p.failure(returned, panicked)
}

func (p *Processor) failure(returned, panicked error) error {
	if p.emitting {
		// The operators downstream were unwound halfway, so no policy can go on.
		task.Abort(errors.Join(fmt.Errorf("%s: an Emit did not return; a processor must not recover its panics", p.Label), panicked))
	}
	return Failure(p.Context, returned, panicked)
}

// Failure returns the failure of a call that was given ctx, or nil. Once ctx has
// ended, a failure says nothing about the record, which must not be skipped for
// it, so the task stops instead.
func Failure(ctx context.Context, returned, panicked error) error {
	if panicked != nil {
		returned = panicked
	}
	if returned != nil {
		stopIfCancelled(ctx)
	}
	return returned
}

func stopIfCancelled(ctx context.Context) {
	if ctx.Err() != nil {
		task.Abort(context.Cause(ctx))
	}
}

// Forward emits a record on behalf of the call in progress. If the output keeps
// keys, a record that came with none goes on with none.
func Forward[K comparable, V any](p *Processor, out *task.Outlet[K, V], k K, v V, time int64, headers task.Headers, keepsKeys bool) {
	p.out = *p.Meta
	p.out.Time, p.out.Headers = time, headers
	if !keepsKeys || p.Scope != OneKey {
		p.out.Flags = 0
	}
	p.emitting = true
	out.Emit(k, v, &p.out)
	p.emitting = false
}

// Keys knows the key that a Processor's call is about, and the keys of its task.
type Keys[K comparable] struct {
	*Processor
	Key       K
	Hash      func(K) uint32
	Normalize func(K) K // may be nil

	ahead    locator[K]
	prefetch []func([]K, []state.Hint) // of each keyed state
}

// Current returns the key of the call in progress, for the thing that needs it.
func (s *Keys[K]) Current(name string) K {
	if s.Scope != OneKey {
		panic(fmt.Errorf("%q belongs to the key of a record or timer, and this call has none; keep what it needs in a Store", name))
	}
	return s.Key
}

// Owns reports whether the call in progress may speak for k: it is the call's
// key or, if the call has none, a key of this task. A record's call is held to
// its own key so that a test with one partition finds what many would.
func (s *Keys[K]) Owns(k K) bool {
	if s.Scope == OneKey {
		return k == s.Key || s.Normalize != nil && s.Normalize(k) == s.Key
	}
	return s.Hash(k)%uint32(s.Partitions) == uint32(s.Partition)
}

// UnownedWrites notes whether a processor has written a row of a store that its call
// does not own. If not, a savepoint can redistribute the rows by their keys.
type UnownedWrites[K comparable] struct {
	owns func(K) bool
	seen *int64
}

// NewUnownedWrites returns the UnownedWrites of the named store.
func NewUnownedWrites[K comparable](p *Processor, name string, owns func(K) bool) UnownedWrites[K] {
	return UnownedWrites[K]{owns, p.State.Scalar(state.UnownedScalar(name), 0)}
}

// Note records a write of k.
func (s UnownedWrites[K]) Note(k K) {
	if *s.seen == 0 && !s.owns(k) {
		*s.seen = 1
	}
}
