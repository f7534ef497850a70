package millrace

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// TryMap is [Map] with a function that can fail. An error sends the record to
// the topology's failure policy. The context ends if the job is abandoned, but
// not during an orderly stop. The partition waits for each call; see [AsyncMap].
func TryMap[K comparable, V, W any](s Stream[K, V], f func(context.Context, K, V) (W, error), options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: try(newStep(s.flow.graph, "TryMap", options), s, f, func(out *task.Outlet[K, W], k K, _ V, w W, m *task.Meta) {
		out.Emit(k, w, m)
	})}
}

// TryFlatMap is [FlatMap] with a function that can fail, as in [TryMap].
func TryFlatMap[K comparable, V, W any](s Stream[K, V], f func(context.Context, K, V) ([]W, error), options ...Option) Stream[K, W] {
	return Stream[K, W]{flow: try(newStep(s.flow.graph, "TryFlatMap", options), s, f, func(out *task.Outlet[K, W], k K, _ V, values []W, m *task.Meta) {
		for _, w := range values {
			out.Emit(k, w, m)
		}
	})}
}

// TryFilter is [Stream.Filter] with a test that can fail, as in [TryMap].
func TryFilter[K comparable, V any](s Stream[K, V], keep func(context.Context, K, V) (bool, error), options ...Option) Stream[K, V] {
	s.flow = try(newStep(s.flow.graph, "TryFilter", options), s, keep, func(out *task.Outlet[K, V], k K, v V, ok bool, m *task.Meta) {
		if ok {
			out.Emit(k, v, m)
		}
	})
	return s
}

// try adds st, which calls f and has emit pass on each result.
func try[K comparable, V, R, W any](st *step, s Stream[K, V], f func(context.Context, K, V) (R, error), emit func(*task.Outlet[K, W], K, V, R, *task.Meta)) flow[K, W] {
	st.need(f != nil, "the function")
	return pipe(st, s.flow, func(o *task.Op, out *task.Outlet[K, W]) task.Emit[K, V] {
		var returned error
		call := func(k K, v V) (r R) {
			r, returned = f(o.Context, k, v)
			return r
		}
		return func(k K, v V, m *task.Meta) {
			r, panicked := task.Try(call, k, v)
			if err := op.Failure(o.Context, returned, panicked); err != nil {
				task.Fail(o, err, k, v, m)
			} else {
				emit(out, k, v, r, m)
			}
		}
	})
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
	st := newStep(s.flow.graph, "AsyncMap", options)
	st.need(f != nil, "the function")
	if async.Concurrency < 0 || async.Concurrency > maxConcurrency {
		st.buildError("the Concurrency is %d; make it from 1 to %d, or zero for the default", async.Concurrency, maxConcurrency)
		async.Concurrency = 0
	}
	if async.Timeout < 0 {
		st.buildError("the Timeout is %v; make it positive, or zero for the default", async.Timeout)
	}
	return Stream[K, W]{flow: pipe(st, s.flow, op.Async[K, V, W]{
		Call: f, Timeout: cmp.Or(async.Timeout, 10*time.Second), Slots: make(chan struct{}, cmp.Or(async.Concurrency, 16)),
	}.Build)}
}

// maxConcurrency keeps a mistyped number from taking all memory.
const maxConcurrency = 1 << 16
