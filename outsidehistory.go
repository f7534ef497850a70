package millrace

import "github.com/millrace-streams/millrace/internal/task"

// OutsideHistory returns the records of s that came too late for a table. joined
// must come straight from [JoinTable] or [LeftJoinTable] of s and that table.
//
// Such a record is further behind a versioned table than its History, or asks for a
// window after its Retention. The join treats it as having no row, although it may
// have had one. It is counted as late, and the first is logged.
func OutsideHistory[K comparable, V, R any](s Stream[K, V], joined Stream[K, R]) Stream[K, V] {
	st := newStep[Option](joined.flow.graph, "OutsideHistory", nil)
	late, ok := joined.flow.late.(lateLookups[K, V])
	if !ok || late.of != s.flow.port {
		st.buildError("the second stream is not a join of the first with a table; pass the stream that JoinTable or LeftJoinTable was given, and the one that it returned")
		return s
	}
	return Stream[K, V]{late.flow, s.codec}
}

// lateLookups are the records that came too late for a join with a table.
type lateLookups[K comparable, V any] struct {
	of   *task.Port[K, V] // the join's input
	flow flow[K, V]
}
