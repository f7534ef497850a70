// Package queryable is how the stores that a user has named are read and watched from
// outside their tasks.
//
// Every program compiles its side of this for each of its stores, whether or not
// it serves queries. So that side is only a few closures: keys cross it in their
// ordered encoding and values in an interface, and all else is compiled once.
package queryable

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Row is a value of a key: its only one, a version, a window or an entry.
type Row struct {
	Key   []byte
	Value any

	// Time is the timestamp of a key's only value, or [state.MinTime] if it has none.
	Time int64

	// Start and End bound a version or a window.
	Start, End int64

	// Entry is the encoded key of a map's entry, or the number of a list's element.
	Entry []byte

	// Deleted marks a change that removes the row.
	Deleted bool
}

// A Filter chooses among the rows of one key.
type Filter struct {
	// From and To are the first and last instants of a period, which versions and
	// windows must meet.
	From, To int64

	// Entry, if not nil, is the one to start at.
	Entry []byte

	Reverse bool

	// Now is the wall clock, by which entries may have expired.
	Now int64
}

// A Span is the keys from Low to High. A nil end is no limit.
type Span struct {
	Low         []byte `json:"low,omitzero"`
	High        []byte `json:"high,omitzero"`
	ExcludeHigh bool   `json:"excludeHigh,omitzero"`
}

// A Partition is one partition of a store. Only its task's goroutine may use it.
type Partition struct {
	// On says that somebody watches, so each change must be offered.
	On bool

	// Cutoff returns the start of a versioned store's history.
	Cutoff func() int64

	set       *state.Set
	watermark *int64
	keys      func(span Span, reverse bool, yield func(key []byte) bool)
	rows      func(key []byte, f *Filter, yield func(Row) bool)

	watches []*Watch
	scratch []byte
}

// New returns the Partition of a store in set. keys visits at least the keys that have
// rows. rows visits those of a key in order: versions by their start, windows by
// their end and then their start. It passes the store's own values, and no Key.
func New[K comparable](set *state.Set, watermark *int64, order *typeinfo.Order[K], keys func(state.Range[K]) iter.Seq[K], rows func(K, *Filter, func(Row) bool)) *Partition {
	// The keys come from a Codec, which has checked them.
	bound := func(key []byte) (b state.Bound[K]) {
		if b.Set = key != nil; b.Set {
			b.Key, _, _ = order.Decode(key)
		}
		return b
	}
	return &Partition{
		set: set, watermark: watermark,
		keys: func(span Span, reverse bool, yield func([]byte) bool) {
			r := state.Range[K]{Low: bound(span.Low), High: bound(span.High), Reverse: reverse}
			r.High.Excluded = span.ExcludeHigh
			keys(r)(func(k K) bool { return yield(order.Append([]byte{}, k)) })
		},
		rows: func(key []byte, f *Filter, yield func(Row) bool) { rows(bound(key).Key, f, yield) },
	}
}

// Read calls read, which may use [Partition.Keys] and [Partition.Rows]. It returns a panic
// of the user's code as an error.
func (t *Partition) Read(read func()) error { return t.set.Peek(read) }

// Keys visits the keys of a Span, of which some may have no rows.
func (t *Partition) Keys(span Span, reverse bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { t.keys(span, reverse, yield) }
}

// Rows visits the rows of a key. Their values are the store's own.
func (t *Partition) Rows(key []byte, f *Filter) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		t.rows(key, f, func(row Row) bool {
			row.Key = key
			return yield(row)
		})
	}
}

// Watermark returns that of the store's operator.
func (t *Partition) Watermark() int64 { return *t.watermark }
