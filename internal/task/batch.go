package task

import "github.com/millrace-streams/millrace/internal/types"

// BatchSize is the most records that are read, or sent to another task, at once.
const BatchSize = 1024

// Portion returns how many values of a type an operator may make before it passes them
// on. Each could point to a lot of memory, which the next operator may well let go. They
// are not weighed, since they may lead to something that other goroutines change.
func Portion(t *types.Type) int {
	switch {
	case t.Size > 4<<10:
		return 1
	case t.Flat:
		return BatchSize
	}
	return 64
}

// NewResults returns a column for what is computed from a batch of up to n rows, a
// [Portion] at a time. If that is one row, they all share one place.
func NewResults(t *types.Type, n int) types.Column {
	if Portion(t) == 1 {
		return types.Column{Base: t.New()}
	}
	return t.NewColumn(n)
}

// A Shape is the types of the records on an edge of the topology.
type Shape struct {
	Key   *types.Key // which need not be valid, unless the edge is shuffled or stored
	Value *types.Type

	// Table says that the records are the changes of a table.
	Table bool

	// Codec, if not nil, gives the codec for values of the engine's that wrap a user's.
	Codec func(Codecs) (types.Codec, error)
}

// Of returns the Shape of a stream with the same keys and other values.
func (s Shape) Of(value *types.Type) Shape { return Shape{Key: s.Key, Value: value} }

// A Batch is records in columns. It is always passed with a selection of its rows, so
// that an operator which leaves some out or changes one column copies nothing else.
type Batch struct {
	Keys, Values types.Column
	Meta         []Meta

	// The changes of a table have these too. Their Values are the new rows.
	Old     types.Column
	Changes []ChangeFlags

	// Ordinary promises that every row has a key and a value, which spares looking.
	Ordinary bool

	// At is the row that a user's function has in hand, for when it panics or hangs.
	At int32
}

// A Consumer is an input of an operator. It takes one or more rows of a batch, in
// order, and must not change or keep the batch.
type Consumer = func(b *Batch, rows types.Selection)

// A Change is an update of a table's row. An absent row is nil.
type Change struct {
	New types.Ptr

	// Old is the row before. Unless something has asked for it, it may be [types.Type.Zero],
	// or absent if there is a New.
	Old types.Ptr

	// Stale marks a version that is not its key's newest, so the row is still Old.
	Stale bool
}

// ChangeFlags say whether a change has an old row, and whether it is [Change.Stale].
type ChangeFlags struct{ HasOld, Stale bool }

// Record returns row i of a stream, and notes that it is in hand.
func (b *Batch) Record(i int32) (k, v types.Ptr, m *Meta) {
	b.At = i
	return b.Keys.At(i), b.Values.At(i), &b.Meta[i]
}

// Change returns row i of a table's changes, and notes that it is in hand.
func (b *Batch) Change(i int32) (k types.Ptr, c Change, m *Meta) {
	if k, c.New, m = b.Record(i); m.Deleted {
		c.New = nil
	}
	flags := b.Changes[i]
	if c.Stale = flags.Stale; flags.HasOld {
		c.Old = b.Old.At(i)
	}
	return k, c, m
}

// An Emit takes one record, and only borrows it.
type Emit = func(k, v types.Ptr, m *Meta)

// An EmitChange takes one change of a table, and only borrows it.
type EmitChange = func(k types.Ptr, c Change, m *Meta)

// A Loader is a store that can fetch the rows of a batch's keys before they are used.
type Loader interface {
	Load(keys types.Column, rows types.Selection)
}

// EachRecord returns the Consumer that has some stores load a batch's keys, and then
// calls f for each record.
func EachRecord(f Emit, stores ...Loader) Consumer {
	return func(b *Batch, rows types.Selection) {
		for _, store := range stores {
			store.Load(b.Keys, rows)
		}
		for _, i := range rows {
			f(b.Record(i))
		}
	}
}

// EachChange is [EachRecord] for the changes of a table.
func EachChange(f EmitChange, stores ...Loader) Consumer {
	return func(b *Batch, rows types.Selection) {
		for _, store := range stores {
			store.Load(b.Keys, rows)
		}
		for _, i := range rows {
			f(b.Change(i))
		}
	}
}

var everyRow = countTo(BatchSize)

func countTo(n int) types.Selection {
	rows := make(types.Selection, n)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}

// Span selects the rows [from, to). The result must not be changed.
func Span(from, to int) types.Selection {
	if to > len(everyRow) {
		return countTo(to)[from:]
	}
	return everyRow[from:to]
}

// One passes a single record of a stream to a Consumer.
func One(consume Consumer, k, v types.Ptr, m Meta) {
	consume(&Batch{Keys: types.Column{Base: k}, Values: types.Column{Base: v}, Meta: []Meta{m}}, Span(0, 1))
}
