package window

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// dropStride is how many rows are deleted between two looks at the pace.
const dropStride = 1 << 14

// dropSegment drops a segment, and reports whether it has got through it. A changelog
// gets a tombstone for each row, which can be more than fit in a transaction.
// last, if not nil, is called once for each key before its row goes.
func dropSegment(o *task.Op, segments *state.Segments, at int64, last func(types.Ptr)) (done bool) {
	switch rows := segments.Find(at); {
	case rows == nil:
	case o.Pace != nil && rows.MayExceed(dropStride):
		n := 0
		for !rows.Drain(func(k types.Ptr, _ state.Row) bool {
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

// DropBefore is dropSegment for all the segments before a time.
func DropBefore(o *task.Op, segments *state.Segments, time int64) (done bool) {
	for at := range segments.Scan(state.Between(state.MinTime, time)) {
		if !dropSegment(o, segments, at, nil) {
			return false
		}
	}
	return true
}
