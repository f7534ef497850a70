package millrace

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/op/stateless"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// TryMap is [Map] with a function that can fail. An error sends the record to
// the topology's failure policy. The context ends if the job is abandoned, but
// not during an orderly stop. The partition waits for each call; see [AsyncMap].
func TryMap[K comparable, V, W any](s Stream[K, V], f func(context.Context, K, V) (W, error), options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: s.flow.transform("TryMap", types.Of[W](), stateless.Function{Fallible: udf.OfFallible(f)}, options)}
}

// TryFlatMap is [FlatMap] with a function that can fail, as in [TryMap].
func TryFlatMap[K comparable, V, W any](s Stream[K, V], f func(context.Context, K, V) ([]W, error), options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: s.flow.transform("TryFlatMap", types.Of[W](), stateless.Function{Result: types.Of[[]W](), Fallible: udf.OfFallible(f)}, options)}
}

// TryFilter is [Stream.Filter] with a test that can fail, as in [TryMap].
func TryFilter[K comparable, V any](s Stream[K, V], keep func(context.Context, K, V) (bool, error), options ...Option) Stream[K, V] {
	s.flow = s.flow.tryFilter(udf.OfFallible(keep), options)
	return s
}

func (f flow) tryFilter(keep udf.Fallible, options []Option) flow {
	s := newStep(f.graph, "TryFilter", options)
	s.need(keep != nil, "the function")
	kept, _ := s.branch(f, stateless.Function{Fallible: keep})
	return kept
}

// Async bounds the calls of an [AsyncMap].
type Async struct {
	// Concurrency is the most calls at a time, over all the partitions in the
	// process. The default is 16. Each partition keeps up to four times as many
	// records before it stops reading.
	Concurrency int

	// Timeout is how long a call may take before its context ends and its record
	// fails with [context.DeadlineExceeded]. The default is 10 seconds.
	Timeout time.Duration

	_ [0]func() // not comparable, so that it can gain a function
}

// AsyncMap is [TryMap] for a slow function, such as a call to another service.
// Calls overlap, even for one key. Each key's results are emitted in the order
// of its records, and the watermark waits for them.
//
// A checkpoint waits for the calls in progress, so each result is written once.
// After a crash, f is called again for the records since the last checkpoint.
// f must return soon after its context ends: until then it counts as a call.
func AsyncMap[K comparable, V, W any](s Stream[K, V], async Async, f func(context.Context, K, V) (W, error), options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: s.flow.asyncMap(async, types.Of[W](), udf.OfFallible(f), options)}
}

func (f flow) asyncMap(async Async, result *types.Type, call udf.Fallible, options []Option) flow {
	s := newStep(f.graph, "AsyncMap", options)
	s.need(call != nil, "the function")
	if async.Concurrency < 0 || async.Concurrency > maxConcurrency {
		s.buildError("the Concurrency is %d; make it from 1 to %d, or zero for the default", async.Concurrency, maxConcurrency)
		async.Concurrency = 0
	}
	if async.Timeout < 0 {
		s.buildError("the Timeout is %v; make it positive, or zero for the default", async.Timeout)
	}
	return s.pipe(f, f.shape().Of(result), stateless.Async{
		Function: stateless.Function{In: f.shape(), Result: result, Fallible: call},
		Timeout:  cmp.Or(async.Timeout, 10*time.Second), Slots: make(chan struct{}, cmp.Or(async.Concurrency, 16)),
	}.Build)
}

// maxConcurrency keeps a mistyped number from taking all memory.
const maxConcurrency = 1 << 16
