package task

import (
	"errors"

	"github.com/millrace-streams/millrace/internal/types"
)

var (
	errNoKey = errors.New("it has no key, and state is kept by key; compute one with Topic.Key, or give the stream keys with Rekey")

	errNoRowKey = errors.New("it has no key, and a table is kept by key; compute one with Topic.Key")

	errNoDeleteKey = errors.New("it is a tombstone with no key, so it does not say which row to delete; have its producer give it the row's key")

	errOtherKeys = errors.New("it is a tombstone, and the topic's rows do not come with the keys that Topic.Key computes, so it does not say which row to delete; " +
		"compute the table's key from the record's own by setting KeyCodec to millrace.KeyFrom(...), or remove Topic.Key to keep the table by the records' own keys")
)

// DropKey marks a record that came with no key. A key type with only one value,
// such as struct{}, is never missing.
func (s Shape) DropKey(k types.Ptr, m *Meta) {
	if s.Key.Clear(k); s.Key.Size > 0 {
		m.Flags |= NoKey
	}
}

// HasKeyless reports whether any of some rows has no key.
func (b *Batch) HasKeyless(rows types.Selection) bool {
	if b.Ordinary {
		return false
	}
	var flags Flags
	for _, i := range rows {
		flags |= b.Meta[i].Flags
	}
	return flags&NoKey != 0
}

// comparesKeys reports whether a tombstone's own key can be trusted only while
// the rows' own keys are the computed ones.
func (s *Source) comparesKeys() bool { return s.Table && s.Key != nil && !s.KeyFromRecord }

// prepareKey is the part of [SourcePartition.Prepare] for a record whose own key is
// missing, has to be normalized, or has to be compared with the computed one. In that
// case own is scratch space, and otherwise nil.
func (f *SourcePartition) prepareKey(b *Batch, row types.Selection, own types.Ptr) error {
	k, _, m := b.Record(row[0])
	key := f.Shape.Key
	if own != nil {
		key.Copy(own, k)
	}
	if f.Key != nil && !m.Deleted {
		f.Key(b.Keys, b, row)
		m.Flags &^= NoKey
	}
	key.MustNormalize(k)
	if own != nil && !key.Equal(own, key.Zero()) && !key.Equal(own, k) {
		m.Flags |= otherKey
	}
	switch {
	case m.Flags&NoKey == 0 || !f.Table:
		return nil
	case m.Deleted:
		return errNoDeleteKey
	}
	return errNoRowKey
}

// admits reports whether a tombstone, or a row with another key, goes on.
func (f *SourcePartition) admits(m *Meta) bool {
	if m.Deleted {
		return f.Table && !f.otherKeys
	}
	f.otherKeys, m.Flags = true, m.Flags&^otherKey
	return true
}

// rejectTombstone deals with a tombstone that has not been admitted.
func (f *SourcePartition) rejectTombstone(k types.Ptr, m *Meta) {
	if !f.Table {
		f.op.Task.Counts.Dropped++
		return
	}
	Report(f.op.Task, f.op.Label, errOtherKeys, m, func() (string, string) { return Encode(f.Shape.Key.Type, k), "" })
}

// refuseKeyless returns next behind a check that sends the records with no key to
// the failure policy.
func refuseKeyless(o *Op, operator string, value *types.Type, next Consumer) Consumer {
	return func(b *Batch, rows types.Selection) {
		for len(rows) > 0 {
			n := 0
			for n < len(rows) && b.Meta[rows[n]].Flags&NoKey == 0 {
				n++
			}
			if n > 0 {
				next(b, rows[:n])
			}
			if n == len(rows) {
				return
			}
			_, v, m := b.Record(rows[n])
			o.FlushOutlets() // The records before it may fail too, and come first.
			Report(o.Task, operator, errNoKey, m, func() (string, string) { return "", Encode(value, v) })
			rows = rows[n+1:]
		}
	}
}
