package op

import "github.com/millrace-streams/millrace/internal/task"

// Expiries reports an operator's lookups that miss only because the table no longer
// has what was asked for, which would otherwise pass for "no match".
type Expiries[K comparable, V any] struct {
	Op     *task.Op
	Table  *View[K, V]
	warned bool
}

// Note reports whether a lookup for the record with m is of that kind. If so it
// counts the record as late, and logs the first.
func (e *Expiries[K, V]) Note(k K, time int64, m *task.Meta) bool {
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

// DivertExpired also emits to late the records whose lookups by join are too late.
func DivertExpired[K comparable, V, W any](o *task.Op, table *View[K, W], late *task.Outlet[K, V], join task.Emit[K, V]) task.Emit[K, V] {
	if table.Expired == nil {
		return join
	}
	expiries := &Expiries[K, W]{Op: o, Table: table}
	return func(k K, v V, m *task.Meta) {
		if expiries.Note(k, m.Time, m) {
			late.Emit(k, v, m)
		}
		join(k, v, m)
	}
}
