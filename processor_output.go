package millrace

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// An Output is a stream that a [Processor] emits to.
type Output[K comparable, V any] struct {
	handle handle[outputPart[K, V]]
	flow   flow[K, V]
	origin *string // the processor's lineage, which its first input decides
}

type outputPart[K comparable, V any] struct {
	outlet    *task.Outlet[K, V]
	keys      *op.Keys[K] // nil if any key may be emitted
	normalize func(K) K
}

// NewOutput adds an output with keys of its own. Like the result of [Rekey], its
// records are shuffled at the next operator that keeps state.
func NewOutput[K2 comparable, V any, K comparable](p *Processor[K]) Output[K2, V] {
	out := newOutput[K2, V](p, func(*op.Keys[K]) *op.Keys[K2] { return nil })
	out.flow.scattered, out.flow.rekeyed = true, true
	return out
}

// NewKeyedOutput adds an output that keeps the processor's keys, and so needs no
// shuffle. A record or timer may emit only its own key to it, and a punctuation
// only the keys of its partition, such as those that records have put in a store.
func NewKeyedOutput[V any, K comparable](p *Processor[K]) Output[K, V] {
	return newOutput[K, V](p, func(keys *op.Keys[K]) *op.Keys[K] { return keys })
}

func newOutput[K2 comparable, V any, K comparable](p *Processor[K], owner func(*op.Keys[K]) *op.Keys[K2]) Output[K2, V] {
	out := output[K2, V](p.step, flow[K, V]{})
	return Output[K2, V]{flow: out, origin: &p.lineage, handle: addPart(p, p.declare("NewOutput"), func(keys *op.Keys[K]) *outputPart[K2, V] {
		return &outputPart[K2, V]{out.port.In(keys.Task), owner(keys), normalizer[K2]()}
	})}
}

// Emit sends a record with c's time and headers. The operators downstream may
// keep v, so do not change it afterwards.
func (o Output[K, V]) Emit(c Context, key K, v V) {
	part := o.handle.in(c)
	if part.normalize != nil {
		key = part.normalize(key)
	}
	if part.keys != nil && !part.keys.Owns(key) {
		panic(fmt.Errorf("key %v was emitted to a keyed output by a call for other keys; make the output with NewOutput", key))
	}
	op.Forward(c.run, part.outlet, key, v, c.time, c.headers, part.keys != nil)
}

// Stream returns the records that are emitted. Use it once the processor has all
// its inputs.
func (o Output[K, V]) Stream() Stream[K, V] {
	if o.origin != nil {
		o.flow.lineage = *o.origin
	}
	return Stream[K, V]{flow: o.flow}
}
