package millrace

import "github.com/millrace-streams/millrace/internal/task"

// OutsideHistory returns the records of s that came too late for a table. joined
// must come straight from [JoinTable] or [LeftJoinTable] of s and that table.
//
// Such a record is further behind a versioned table than its History, or asks for a
// window after its Retention. The join treats it as having no row, although it may
// have had one. It is counted as late, and the first is logged.
func OutsideHistory[K comparable, V, R any](s Stream[K, V], joined Stream[K, R]) Stream[K, V] {
	s.flow = s.flow.outsideHistory(joined.flow)
	return s
}

func (f flow) outsideHistory(joined flow) flow {
	s := newStep[Option](joined.graph, "OutsideHistory", nil)
	if joined.late == nil || joined.late.of != f.port {
		s.buildError("the second stream is not a join of the first with a table; pass the stream that JoinTable or LeftJoinTable was given, and the one that it returned")
		return f
	}
	return joined.late.flow.with(f.codec)
}

// lateLookups are the records that came too late for a join with a table.
type lateLookups struct {
	of   *task.Port // the join's input
	flow flow
}
