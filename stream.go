package millrace

import (
	"strings"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/op/stateless"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Stream is a sequence of events, each with a key, a value and a time. It can
// be used any number of times, and each use sees every record.
type Stream[K comparable, V any] struct {
	_    typed[K, V]
	flow flow
}

// typed keeps a Stream or a Table from being converted to one of other types.
type typed[K comparable, V any] = [0]*struct {
	key   K
	value V
}

// Filter returns the records for which keep is true.
func (s Stream[K, V]) Filter(keep func(K, V) bool, options ...Option) Stream[K, V] {
	s.flow, _ = s.flow.branch("Filter", udf.Loop(keep), options)
	return s
}

// Branch splits the stream into the records that match and the rest. Branch the
// rest again for more than two ways.
func (s Stream[K, V]) Branch(match func(K, V) bool, options ...Option) (matched, rest Stream[K, V]) {
	matched.flow, rest.flow = s.flow.branch("Branch", udf.Loop(match), options)
	return matched, rest
}

func (f flow) branch(kind string, match udf.Kernel, options []Option) (matched, rest flow) {
	s := newStep(f.graph, kind, options)
	s.need(match != nil, "the test")
	s.Relays = kind == "Peek"
	return s.branch(f, stateless.Function{Kernel: match})
}

func (s *step) branch(in flow, match stateless.Function) (matched, rest flow) {
	match.In, match.Result = in.shape(), types.Bool
	rest = s.output(in, in.shape())
	rest.secondary = true
	matched = s.pipe(in, in.shape(), func(o *task.Op, yes *task.Outlet) task.Consumer {
		return stateless.Branch(o, match, yes, o.Outlet(rest.port))
	})
	return matched.with(in.codec), rest.with(in.codec)
}

// Peek calls f for each record and passes the record on. After a crash, f is
// called again for the records since the last checkpoint.
func (s Stream[K, V]) Peek(f func(K, V), options ...Option) Stream[K, V] {
	var peek func(K, V) bool
	if f != nil {
		peek = func(k K, v V) bool {
			f(k, v)
			return true
		}
	}
	s.flow, _ = s.flow.branch("Peek", udf.Loop(peek), options)
	return s
}

// Merge returns the records of both streams. Each keeps its own order.
func (s Stream[K, V]) Merge(other Stream[K, V], options ...Option) Stream[K, V] {
	s.flow = s.flow.merge(other.flow, options)
	return s
}

func (f flow) merge(other flow, options []Option) flow {
	s := newStep(f.graph, "Merge", options)
	s.Relays, s.Symmetric = true, true
	inputs := []*task.Wire{s.connect(f), s.connect(other)}
	out := s.output(f, f.shape())
	s.Build = func(o *task.Op) {
		for _, in := range inputs {
			in.Subscribe(o, o.Outlet(out.port).Send)
		}
	}
	s.add()
	return out.with(f.codec)
}

// WithCodec returns the same stream, with a codec for an operator that has to
// hold its values in state when [codec.State] refuses their type.
func (s Stream[K, V]) WithCodec(c codec.Codec[V]) Stream[K, V] {
	s.flow.codec = coding.Erase[V](c)
	return s
}

// Write sends the records to a topic.
func (s Stream[K, V]) Write(topic Topic[K, V], options ...Option) {
	s.flow.write(topic.erase(), options)
}

// Map gives each record a new value, and keeps its key.
func Map[K comparable, V, W any](s Stream[K, V], f func(K, V) W, options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: s.flow.transform("Map", types.Of[W](), stateless.Function{Kernel: udf.Loop(f)}, options)}
}

// FlatMap replaces each record by any number of values, with its key and time.
func FlatMap[K comparable, V, W any](s Stream[K, V], f func(K, V) []W, options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: s.flow.transform("FlatMap", types.Of[W](), stateless.Function{Result: types.Of[[]W](), Kernel: udf.Loop(f)}, options)}
}

// transform adds an operator that gives records new values. If the mapping has a Result, that is
// a slice of them.
func (f flow) transform(kind string, value *types.Type, mapping stateless.Function, options []Option) flow {
	s, build := newStep(f.graph, kind, options), stateless.FlatMap
	if strings.HasPrefix(kind, "Try") {
		s.need(mapping.Fallible != nil, "the function")
	} else {
		s.need(mapping.Kernel != nil, "the mapping")
	}
	if mapping.In = f.shape(); mapping.Result == nil {
		mapping.Result, build = value, stateless.Map
	}
	return s.pipe(f, f.shape().Of(value), func(o *task.Op, out *task.Outlet) task.Consumer { return build(o, mapping, out) })
}

// Rekey gives each record a new key. The records are shuffled to the task that
// owns it at the next operator that keeps state, and not before.
func Rekey[K, K2 comparable, V any](s Stream[K, V], key func(K, V) K2, options ...Option) Stream[K2, V] {
	return Stream[K2, V]{flow: s.flow.rekey(types.Of[K2](), udf.Loop(key), options)}
}

func (f flow) rekey(key *types.Type, compute udf.Kernel, options []Option) flow {
	s := newStep(f.graph, "Rekey", options)
	s.need(compute != nil, "the key function")
	s.Rekeys = true
	return s.pipe(f, task.Shape{Key: anyKey(key), Value: f.shape().Value}, func(o *task.Op, out *task.Outlet) task.Consumer {
		return stateless.Rekey(o, stateless.Function{In: f.shape(), Result: key, Kernel: compute}, out)
	}).with(f.codec)
}
