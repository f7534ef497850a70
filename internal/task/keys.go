package task

import (
	"errors"
	"unsafe"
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
func (r *Record[K, V]) DropKey() {
	var none K
	if r.Key = none; unsafe.Sizeof(none) > 0 {
		r.Flags |= NoKey
	}
}

// Keyed returns m for a record that has been given a key. It may use scratch.
func (m *Meta) Keyed(scratch *Meta) *Meta {
	if m.Flags&NoKey == 0 {
		return m
	}
	*scratch = *m
	scratch.Flags &^= NoKey
	return scratch
}

// comparesKeys reports whether a tombstone's own key can be trusted only while
// the rows' own keys are the computed ones.
func (s *Source[K, V]) comparesKeys() bool { return s.Table && s.Key != nil && !s.KeyFromRecord }

// prepareKey is the part of [SourcePartition.Prepare] for a record whose own key is
// missing, or has to be compared with the computed one.
func (f *SourcePartition[K, V]) prepareKey(r *Record[K, V]) error {
	var none K
	own := r.Key
	if f.Key != nil && !r.Deleted {
		r.Key, r.Flags = f.Key(r.Value), r.Flags&^NoKey
	}
	if f.Normalize != nil {
		own, r.Key = f.Normalize(own), f.Normalize(r.Key)
	}
	if f.comparesKeys() && own != none && own != r.Key {
		r.Flags |= otherKey
	}
	switch {
	case r.Flags&NoKey == 0 || !f.Table:
		return nil
	case r.Deleted:
		return errNoDeleteKey
	}
	return errNoRowKey
}

// admits reports whether a tombstone, or a row with another key, goes on.
func (f *SourcePartition[K, V]) admits(m *Meta) bool {
	if m.Deleted {
		return f.Table && !f.otherKeys
	}
	f.otherKeys, m.Flags = true, m.Flags&^otherKey
	return true
}

// rejectTombstone deals with a tombstone that has not been admitted.
func (f *SourcePartition[K, V]) rejectTombstone(r *Record[K, V]) {
	if !f.Table {
		f.op.Task.Counts.Dropped++
		return
	}
	Report(f.op.Task, f.op.Label, errOtherKeys, &r.Meta, func() (string, string) { return Encode(r.Key), "" })
}

// refuseKeyless returns next behind a check that sends the records with no key to
// the failure policy.
func refuseKeyless[K comparable, V any](t *Task, operator string, next Outlet[K, V]) (Emit[K, V], BatchFunc[K, V]) {
	refuse := func(v V, m *Meta) {
		Report(t, operator, errNoKey, m, func() (string, string) { return "", Encode(v) })
	}
	emit := func(k K, v V, m *Meta) {
		if m.Flags&NoKey != 0 {
			refuse(v, m)
		} else {
			next.Emit(k, v, m)
		}
	}
	return emit, func(records []Record[K, V]) (n int) {
		for n < len(records) && records[n].Flags&NoKey == 0 {
			n++
		}
		if next.EmitAll(records[:n]); n == len(records) {
			return n
		}
		refuse(records[n].Value, &records[n].Meta)
		return n + 1
	}
}
