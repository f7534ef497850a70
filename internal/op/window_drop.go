package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// dropStride is how many rows are deleted between two looks at the pace.
const dropStride = 1 << 14

// dropSegment drops a segment, and reports whether it has got through it. A changelog
// gets a tombstone for each row, which can be more than fit in a transaction.
// last, if not nil, is called once for each key before its row goes.
func dropSegment[K comparable, V any](o *task.Op, segments *state.Segments[K, V], at int64, last func(K)) (done bool) {
	switch rows := segments.Find(at); {
	case rows == nil:
	case o.Pace != nil && rows.MayExceed(dropStride):
		n := 0
		for !rows.Drain(func(k K, _ state.Row[V]) bool {
			if last != nil {
				last(k)
			}
			n++
			return n%dropStride == 0 || o.Pace.Yields()
		}) {
			if o.Yield() {
				return false
			}
		}
	case last != nil:
		for k := range rows.All() {
			last(k)
		}
	}
	segments.Drop(at)
	return true
}

// dropBefore is dropSegment for all the segments before a time.
func dropBefore[K comparable, V any](o *task.Op, segments *state.Segments[K, V], time int64) (done bool) {
	for at := range segments.Scan(between(state.MinTime, time)) {
		if !dropSegment(o, segments, at, nil) {
			return false
		}
	}
	return true
}
