package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/dedup"
	"github.com/millrace-streams/millrace/internal/op/stateless"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Deduplication says which records are repeats, and which of them is kept.
type Deduplication struct {
	// For is how long, in event time, an id is remembered. A record that is For or more
	// after the first of its id is a new one. It must be set.
	For time.Duration

	// KeepLast keeps the last of the repeats instead of the first. It is emitted once the
	// watermark is For past the first.
	KeepLast bool

	// ByArrival takes records as they come, and not in the order of their event times. A
	// first record is then emitted at once, and is late only if it is more than For behind
	// its watermark. Which repeat is kept can depend on how partitions interleave.
	ByArrival bool

	_ [0]func() // not comparable, so that it can gain a function
}

// Deduplicate returns one record of each key, and drops its repeats. The stream needs a
// [Watermark]. By default it keeps the first in the order of [SortByTime], and emits that
// when the watermark has passed it. A record that is below its own partition's watermark
// is then late: it is counted and goes to the second result, whether it is a repeat or not.
func Deduplicate[K comparable, V any](s Stream[K, V], how Deduplication, options ...Option) (unique, late Stream[K, V]) {
	unique.flow, late.flow = s.flow.deduplicate(nil, nil, how, options)
	return unique, late
}

// DeduplicateBy is like [Deduplicate], but a record is a repeat only if it has the same id
// as well as the same key.
func DeduplicateBy[K, ID comparable, V any](s Stream[K, V], id func(K, V) ID, how Deduplication, options ...Option) (unique, late Stream[K, V]) {
	var member udf.Kernel
	if id != nil {
		member = udf.Loop(func(k K, v V) Member[K, ID] { return Member[K, ID]{k, id(k, v)} })
	}
	unique.flow, late.flow = s.flow.deduplicate(types.Of[Member[K, ID]](), member, how, options)
	return unique, late
}

// deduplicate adds the operator. If member is nil, a record's key is its id.
func (f flow) deduplicate(member *types.Type, memberOf udf.Kernel, how Deduplication, options []Option) (unique, late flow) {
	s, shape := newStep(f.graph, "Deduplicate", options), f.shape()
	s.Stateful, s.Waits = true, how.ByArrival // Otherwise the sort does.
	s.clocked = true
	if how.For == 0 {
		s.buildError("the Deduplication has no For; set it to the longest time between a record and its repeat")
		how.For = time.Millisecond
	}
	spec := dedup.Spec{Members: member != nil, For: s.millis("the Deduplication's For", how.For, time.Millisecond)}
	name := s.ownStore(f.lineage + "-deduplicated")

	refused := s.output(f, shape).with(f.codec)
	refused.secondary = true
	switch late = refused; {
	case !how.ByArrival && s.Name != "":
		f, late = f.sortByTime([]Option{Named(name + ".sorted")})
	case !how.ByArrival:
		f, late = f.sortByTime(nil)
	case !how.KeepLast:
		spec.Lateness = spec.For
	}
	if member != nil {
		s.need(memberOf != nil, "id")
		f = s.identify(f, member, memberOf)
	}
	build := dedup.Spec.First
	if how.KeepLast {
		build, spec.Schema = dedup.Spec.Last, s.storeFor(name, f)
	} else {
		spec.Schema = schemaOf(s, name, f.shape().Key.Type, types.Bool, nil, nil)
	}
	s.serve(spec.Schema, queryable.KeyValue)
	unique = s.pipe(f, shape, func(o *task.Op, out *task.Outlet) task.Consumer { return build(spec, o, out, o.Outlet(refused.port)) })
	unique.lineage = name
	return unique.with(f.codec), late
}

// identify gives each record a [Member] as its key, which leaves it in its task.
func (s *step) identify(f flow, member *types.Type, memberOf udf.Kernel) flow {
	identify := s.helper("Identify")
	identify.Stateful, identify.clocked = true, true // Any shuffle comes first, while the keys are short.
	return identify.pipe(f, task.Shape{Key: anyKey(member), Value: f.shape().Value}, func(o *task.Op, out *task.Outlet) task.Consumer {
		return stateless.Rekey(o, stateless.Function{In: f.shape(), Result: member, Kernel: memberOf}, out)
	}).with(f.codec)
}
