package join

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Expiries reports an operator's lookups that miss only because the table no longer
// has what was asked for, which would otherwise pass for "no match".
type Expiries struct {
	Op     *task.Op
	Table  *table.View
	warned bool
}

// Note reports whether a lookup for the record with m is of that kind. If so it
// counts the record as late, and logs the first.
func (e *Expiries) Note(k types.Ptr, time int64, m *task.Meta) bool {
	if e.Table.Expired == nil || !e.Table.Expired(k, time) {
		return false
	}
	if e.Op.Counts.Late++; !e.warned {
		e.warned = true
		e.Op.Logger.Warn("a record is further behind a table than its History or Retention, and so finds no row; lengthen that, or join with Waiting (further ones in this task are only counted as late)",
			"record", e.Op.Place(m), "operator", e.Op.Label, "time", task.UTC(time))
	}
	return true
}
