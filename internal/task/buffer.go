package task

import (
	"time"

	"github.com/millrace-streams/millrace/internal/types"
)

// A Buffer is a [Batch] that owns its columns, and grows.
type Buffer struct {
	Batch
	Shape

	// ownsOld is false while Old is all zeros and takes no memory, as it stays
	// unless something asks for old rows.
	ownsOld bool
}

// NewBuffer returns an empty Buffer.
func NewBuffer(shape Shape) Buffer {
	return Buffer{Shape: shape, Batch: Batch{Old: shape.Value.Zeros()}}
}

// Len returns the number of rows.
func (b *Buffer) Len() int { return len(b.Meta) }

// Extend adds n rows, which the caller must fill, and returns the index of the first.
func (b *Buffer) Extend(n int) int32 {
	first := len(b.Meta)
	if first+n > cap(b.Meta) {
		b.grow(n)
	}
	b.Meta = b.Meta[:first+n]
	return int32(first)
}

func (b *Buffer) grow(more int) {
	n, size := len(b.Meta), max(len(b.Meta)+more, 2*cap(b.Meta))
	b.Meta = append(make([]Meta, 0, size), b.Meta...)
	b.Keys, b.Values = b.Key.Grow(b.Keys, n, size), b.Value.Grow(b.Values, n, size)
	if b.Table {
		b.Changes = append(make([]ChangeFlags, 0, size), b.Changes...)[:size]
	}
	if b.ownsOld {
		b.Old = b.Value.Grow(b.Old, n, size)
	}
}

func (b *Buffer) ownOld() {
	if !b.ownsOld {
		b.Old, b.ownsOld = b.Value.NewColumn(cap(b.Meta)), true
	}
}

// Add appends a copy of a record, which is a tombstone if v is nil.
func (b *Buffer) Add(k, v types.Ptr, m *Meta) int32 {
	i := b.Extend(1)

	// A wide copy would stall on a Meta that was just written in narrow pieces.
	to := &b.Meta[i]
	to.Time, to.Watermark, to.Offset, to.Headers = m.Time, m.Watermark, m.Offset, m.Headers
	to.Origin, to.Deleted, to.Flags, to.row = m.Origin, v == nil, m.Flags, m.row
	if v == nil {
		v = b.Value.Zero()
	}
	b.Key.Copy(b.Keys.At(i), k)
	b.Value.Copy(b.Values.At(i), v)
	return i
}

// AddInput is [Buffer.Add] for a record that has yet to be prepared. It has no key if
// k is nil, and no time if that is zero. One whose time is refused is added all the
// same, so that it can be rejected.
func (b *Buffer) AddInput(k, v types.Ptr, at time.Time, offset int64, headers Headers) (err error) {
	m := Meta{Time: NoTime, Offset: offset, Headers: headers}
	if !at.IsZero() {
		m.Time, err = Millis(at)
	}
	if k != nil {
		b.Add(k, v, &m)
		return err
	}
	k, _, added := b.Record(b.Add(b.Key.Zero(), v, &m))
	b.DropKey(k, added)
	return err
}

// AddChange appends a copy of a table's change.
func (b *Buffer) AddChange(k types.Ptr, c Change, m *Meta) {
	i := b.Add(k, c.New, m)
	b.Changes[i] = ChangeFlags{HasOld: c.Old != nil, Stale: c.Stale}
	if c.Old != nil && (b.ownsOld || c.Old != b.Value.Zero()) {
		b.ownOld()
		b.Value.Copy(b.Old.At(i), c.Old)
	}
}

// Append appends copies of some rows of a batch, at least one.
func (b *Buffer) Append(from *Batch, rows types.Selection) {
	if i := rows[0]; len(rows) == 1 && !b.Table && !from.Meta[i].Deleted {
		b.Add(from.Keys.At(i), from.Values.At(i), &from.Meta[i])
		return
	}
	first := b.Extend(len(rows))
	meta := b.Meta[first:][:len(rows)]
	for n, i := range rows {
		meta[n] = from.Meta[i]
	}
	b.Key.Gather(b.Keys.From(first), from.Keys, rows)
	if b.Value.Gather(b.Values.From(first), from.Values, rows); !b.Table {
		return
	}
	for n, i := range rows {
		b.Changes[int(first)+n] = from.Changes[i]
	}
	if b.ownsOld || from.Old != b.Value.Zeros() {
		b.ownOld()
		b.Value.Gather(b.Old.From(first), from.Old, rows)
	}
}

// Truncate drops the rows from n on, and lets go of what they point to.
func (b *Buffer) Truncate(n int32) {
	end := int32(len(b.Meta))
	b.Meta = b.Meta[:n]
	b.Key.Release(b.Keys, n, end)
	if b.Value.Release(b.Values, n, end); b.ownsOld {
		b.Value.Release(b.Old, n, end)
	}
}
