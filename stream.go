package millrace

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Stream is a sequence of events, each with a key, a value and a time. It can
// be used any number of times, and each use sees every record.
type Stream[K comparable, V any] struct {
	flow  flow[K, V]
	codec codec.Codec[V] // the topic's, while the values are still the topic's
}

// Filter returns the records for which keep is true.
func (s Stream[K, V]) Filter(keep func(K, V) bool, options ...Option) Stream[K, V] {
	kept, _ := s.branch("Filter", keep, options)
	return kept
}

// Branch splits the stream into the records that match and the rest. Branch the
// rest again for more than two ways.
func (s Stream[K, V]) Branch(match func(K, V) bool, options ...Option) (matched, rest Stream[K, V]) {
	return s.branch("Branch", match, options)
}

func (s Stream[K, V]) branch(kind string, match func(K, V) bool, options []Option) (matched, rest Stream[K, V]) {
	st := newStep(s.flow.graph, kind, options)
	st.need(match != nil, "the test")
	other := output[K, V](st, s.flow)
	other.secondary, st.Relays = true, kind == "Peek"
	first := pipe(st, s.flow, func(o *task.Op, yes *task.Outlet[K, V]) task.Emit[K, V] {
		no := other.port.In(o.Task)
		edgeOf[K, V](st).Offer(o.Task, func(records []task.Record[K, V]) (n int) {
			c := o.Cursor()
			defer task.RecoverBatch(o, records, c, &n)
			for ; c.At < len(records); c.At++ {
				r := &records[c.At]
				c.Calling = true
				ok := match(r.Key, r.Value)
				if c.Calling = false; ok {
					yes.Emit(r.Key, r.Value, &r.Meta)
				} else if no.Subscribed() {
					no.Emit(r.Key, r.Value, &r.Meta)
				}
			}
			return c.At
		})
		return func(k K, v V, m *task.Meta) {
			// As in Map, this is task.Try by hand.
			tested := false
			defer func() {
				if !tested {
					task.Fail(o, task.Caught(recover()), k, v, m)
				}
			}()
			ok := match(k, v)
			if tested = true; ok {
				yes.Emit(k, v, m)
			} else if no.Subscribed() {
				no.Emit(k, v, m)
			}
		}
	})
	return Stream[K, V]{first, s.codec}, Stream[K, V]{other, s.codec}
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
	all, _ := s.branch("Peek", peek, options)
	return all
}

// Merge returns the records of both streams. Each keeps its own order.
func (s Stream[K, V]) Merge(other Stream[K, V], options ...Option) Stream[K, V] {
	st := newStep(s.flow.graph, "Merge", options)
	st.Relays, st.Symmetric = true, true
	inputs := []*task.Edge[K, V]{connect(st, s.flow), connect(st, other.flow)}
	out := output[K, V](st, s.flow)
	st.Build = func(o *task.Op) {
		merged := out.port.In(o.Task)
		for _, in := range inputs {
			in.Offer(o.Task, func(records []task.Record[K, V]) int {
				merged.EmitAll(records)
				return len(records)
			})
			in.Subscribe(o.Task, func(k K, v V, m *task.Meta) { merged.Emit(k, v, m) })
		}
	}
	st.add()
	out.scattered = s.flow.scattered && !st.shuffles(0) || other.flow.scattered && !st.shuffles(1)
	return Stream[K, V]{out, s.codec}
}

// WithCodec returns the same stream, with a codec for an operator that has to
// hold its values in state when [codec.State] refuses their type.
func (s Stream[K, V]) WithCodec(c codec.Codec[V]) Stream[K, V] { return Stream[K, V]{s.flow, c} }

// Write sends the records to a topic.
func (s Stream[K, V]) Write(topic Topic[K, V], options ...Option) {
	write(newStep(s.flow.graph, "Write", options), s.flow, topic, func(emit task.Emit[K, V]) task.Emit[K, V] { return emit })
}

// Map gives each record a new value, and keeps its key.
func Map[K comparable, V, W any](s Stream[K, V], f func(K, V) W, options ...Option) Stream[K, W] {
	st := newStep(s.flow.graph, "Map", options)
	st.need(f != nil, "the mapping")
	return Stream[K, W]{flow: pipe(st, s.flow, func(o *task.Op, out *task.Outlet[K, W]) task.Emit[K, V] {
		edgeOf[K, V](st).Offer(o.Task, func(records []task.Record[K, V]) (n int) {
			c := o.Cursor()
			defer task.RecoverBatch(o, records, c, &n)
			for ; c.At < len(records); c.At++ {
				r := &records[c.At]
				c.Calling = true
				w := f(r.Key, r.Value)
				c.Calling = false
				out.Emit(r.Key, w, &r.Meta)
			}
			return c.At
		})
		return func(k K, v V, m *task.Meta) {
			// This is task.Try by hand, to spare a call and two copies of the values.
			mapped := false
			defer func() {
				if !mapped {
					task.Fail(o, task.Caught(recover()), k, v, m)
				}
			}()
			w := f(k, v)
			mapped = true
			out.Emit(k, w, m)
		}
	})}
}

// FlatMap replaces each record by any number of values, with its key and time.
func FlatMap[K comparable, V, W any](s Stream[K, V], f func(K, V) []W, options ...Option) Stream[K, W] {
	st := newStep(s.flow.graph, "FlatMap", options)
	st.need(f != nil, "the mapping")
	return Stream[K, W]{flow: pipe(st, s.flow, func(o *task.Op, out *task.Outlet[K, W]) task.Emit[K, V] {
		return func(k K, v V, m *task.Meta) {
			values, err := task.Try(f, k, v)
			if err != nil {
				task.Fail(o, err, k, v, m)
			}
			for _, w := range values {
				out.Emit(k, w, m)
			}
		}
	})}
}

// Rekey gives each record a new key. The records are shuffled to the task that
// owns it at the next operator that keeps state, and not before.
func Rekey[K, K2 comparable, V any](s Stream[K, V], key func(K, V) K2, options ...Option) Stream[K2, V] {
	st := newStep(s.flow.graph, "Rekey", options)
	st.need(key != nil, "the key function")
	st.Rekeys = true
	if normalize, given := normalizer[K2](), key; normalize != nil {
		key = func(k K, v V) K2 { return normalize(given(k, v)) }
	}
	out := pipe(st, s.flow, func(o *task.Op, out *task.Outlet[K2, V]) task.Emit[K, V] {
		var keyed task.Meta
		return func(k K, v V, m *task.Meta) {
			if k2, err := task.Try(key, k, v); err != nil {
				task.Fail(o, err, k, v, m)
			} else {
				out.Emit(k2, v, m.Keyed(&keyed))
			}
		}
	})
	out.scattered = true
	return Stream[K2, V]{out, s.codec}
}
