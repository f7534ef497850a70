// Package op holds the operators that keep state. Each is written once against
// a task, and never asks where it runs.
package op

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Change is an update of a table's row: what flows between table operators.
type Change[V any] struct {
	New state.Maybe[V]

	// Old is the row before. Its Value is dependable only if it was asked for.
	Old state.Maybe[V]

	// Stale marks a version that is not its key's newest, so the row is still Old.
	Stale bool
}

func (Change[V]) isChange() {}

// IsChange reports whether T is a [Change].
func IsChange[T any]() bool {
	_, ok := any((*T)(nil)).(interface{ isChange() })
	return ok
}

// A View reads a table's rows from within its task.
type View[K comparable, V any] struct {
	// Lookup returns k's row and its timestamp: as of time if the table is
	// versioned, where [state.End] is the newest. The caller may keep the value.
	// m is the record that a failure is put down to.
	Lookup func(k K, time int64, m *task.Meta) (state.Maybe[V], int64)

	// Emitted returns k's newest row as the table's changes have told it, which
	// is behind Lookup while the record cache holds an update back. It needs the
	// old values to be wanted, and reports no failure.
	Emitted func(k K) (state.Maybe[V], int64)

	// Expired reports whether a lookup finds nothing because it asks for what the
	// store beneath no longer keeps. It is nil if that keeps everything.
	Expired func(k K, time int64) bool

	// Clock is that of the versioned store beneath, or nil.
	Clock Clock

	// Keys are those of the stores beneath, which include those of all its rows.
	Keys []KeyScan[K]

	// History is nil if it would give just what Lookup does for the newest row.
	History History[K, V]
}

// A Clock is the clock of a versioned store, which its readers can keep back.
type Clock interface {
	Limit() *int64
	Tick()

	// Cutoff is the start of the store's history.
	Cutoff() int64
}

// DateDelete gives a tombstone that has no event time of its own the earliest at
// which it deletes k's row. It reports false if there is neither a row nor a time.
func (v View[K, V]) DateDelete(k K, m *task.Meta) bool {
	_, written := v.Lookup(k, state.End, m)
	if m.Time = max(m.Time, written); v.Clock != nil {
		m.Time = max(m.Time, v.Clock.Cutoff())
	}
	return m.Time != task.NoTime
}

// A Table keeps a table's rows in a store, and emits a Change for each write.
type Table[K comparable, V any] interface {
	// Write sets or deletes k's row, with m's timestamp.
	Write(k K, v state.Maybe[V], m *task.Meta)

	// Load begins an update of k's row, whose value the caller may change in
	// place. Save or Abandon must follow before anything is emitted.
	Load(k K) (v V, present bool)

	// Save ends the update. The row's timestamp is the later of its own and m's.
	Save(k K, v V, m *task.Meta)
	Abandon()

	View() View[K, V]

	// plain is nil for a versioned table.
	plain() *plainTable[K, V]
}

// A Spec says how a Table is kept.
type Spec[K comparable, V any] struct {
	state.Schema[K, V]

	TableFactory TableFactory[K, V]

	// Named describes the store to queries, if the user has named it.
	Named *queryable.Store

	// Clone copies a value that updates may change in place. It is nil if the
	// values have nothing to change, or are only ever replaced.
	Clone func(V) V

	// WantsOld says that something downstream reads Change.Old.
	WantsOld bool

	NoCache bool

	// OnChange leaves out the updates that leave a row as it was.
	OnChange bool

	Versioned bool
	History   int64

	// Watermarked says that the input has a watermark, for a versioned store's
	// clock to stay behind.
	Watermarked bool
}

// A TableFactory makes a Table in one task. Choosing it where the kind of store is
// known spares a program the compiling of the other kind.
type TableFactory[K comparable, V any] func(*task.Op, Spec[K, V], *task.Outlet[K, Change[V]]) Table[K, V]

// NewTable is the TableFactory for the kind that the Spec says.
func NewTable[K comparable, V any](o *task.Op, s Spec[K, V], out *task.Outlet[K, Change[V]]) Table[K, V] {
	if s.Versioned {
		return NewVersionedTable(o, s, out)
	}
	return NewPlainTable(o, s, out)
}

// Open adds the table's store to o's task. It follows any call of OnAdvance.
func (s Spec[K, V]) Open(o *task.Op, out *task.Outlet[K, Change[V]]) Table[K, V] {
	return s.TableFactory(o, s, out)
}

// Copy returns a value that later updates of v cannot change.
func (s *Spec[K, V]) Copy(v V) V {
	if s.Clone == nil {
		return v
	}
	return s.Clone(v)
}
