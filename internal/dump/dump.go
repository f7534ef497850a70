// Package dump reads the rows of a savepoint without the program's types, from
// the layouts that its manifest records. docs/formats.md describes the rows.
package dump

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Row is one saved row. The kind of its store says which times it has.
type Row struct {
	Key       json.RawMessage `json:"key,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	Deleted   bool            `json:"deleted,omitempty"`
	Timestamp time.Time       `json:"timestamp,omitzero"`
	Start     time.Time       `json:"start,omitzero"`
	End       time.Time       `json:"end,omitzero"`

	// RawKey and RawValue stand for what only the program can decode: the rows of
	// an operator's buffers and timers, and values in a codec of its own.
	RawKey   []byte `json:"rawKey,omitempty"`
	RawValue []byte `json:"rawValue,omitempty"`
}

// Rows calls each with the rows of a store, which need not fit in memory.
func Rows(ctx context.Context, log *checkpoint.Log, m *checkpoint.Manifest, store checkpoint.Store, each func(Row) error) error {
	read := raw
	var d decoders
	if saved, ok := schema.Find(m.Schemas, store.Name); ok && !strings.Contains(store.Name, "/") {
		var err error
		if d, err = decodersOf(saved); err != nil {
			return fmt.Errorf("store %q: %w", store.Name, err)
		}
		read = parserOf(store.Kind)
		// The windows that a store retains for queries are in a part of their own.
		if i := slices.IndexFunc(m.Stores, func(s checkpoint.Store) bool { return s.Name == store.Name+"/closed" }); i >= 0 {
			if err := replay(ctx, log, m, m.Stores[i], d, keyedWindow, each); err != nil {
				return err
			}
		}
	}
	return replay(ctx, log, m, store, d, read, each)
}

func replay(ctx context.Context, log *checkpoint.Log, m *checkpoint.Manifest, store checkpoint.Store, d decoders, read func(*reader), each func(Row) error) error {
	prefix := state.Prefix(store.ID)
	return backend.Replay(ctx, log, slices.Concat(m.Groups[store.Group]...), job.Rows(func(key, value []byte) error {
		r := reader{decoders: d, key: bytes.TrimPrefix(key, prefix), value: value}
		switch read(&r); {
		case r.err != nil:
			return fmt.Errorf("store %q, row %x: %w", store.Name, key, r.err)
		case r.skip:
			return nil
		}
		return each(r.Row)
	}))
}

// parserOf returns the parser for the rows of a kind of store.
func parserOf(kind string) func(*reader) {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(kind, p) })
	}
	tumbling := is("tumbling windows", "days in", "weeks in", "months in", "quarters in", "years in")
	accumulatorOnly := tumbling && !strings.Contains(kind, "panes") ||
		is("hopping windows") && (strings.HasSuffix(kind, "in slices") || strings.Contains(kind, "every update"))
	switch {
	case kind == state.KeyValueKind || is("keyed value"):
		return func(r *reader) {
			r.userKey()
			if at := r.varint(); kind != "keyed value" { // which has a time only for a TTL
				r.Timestamp = job.JSONTime(at)
			}
			r.userValue()
		}
	case kind == state.VersionedKind:
		return func(r *reader) {
			r.userKey()
			r.Timestamp = r.keyTime()
			r.Deleted = !r.optionalValue()
		}
	case accumulatorOnly:
		return func(r *reader) {
			r.Start = r.keyTime()
			r.userKey()
			r.varint()
			r.userValue()
		}
	case tumbling || is("hopping windows", "batches of"):
		return func(r *reader) {
			r.keyTime()
			r.userKey()
			r.take(1)
			if r.window(); is("batches of") {
				r.Start, r.End = time.Time{}, time.Time{}
			}
		}
	case is("sessions", "sliding windows", "cumulating windows"):
		return keyedWindow
	}
	return raw
}

func keyedWindow(r *reader) {
	r.userKey()
	r.window()
}

func raw(r *reader) { r.RawKey, r.RawValue = r.key, r.value }

// A reader consumes the parts of a row, and keeps the first error.
type reader struct {
	decoders
	Row
	key, value []byte
	skip       bool
	err        error
}

var errShort = errors.New("it is cut short")

func (r *reader) userKey() {
	if r.err == nil {
		r.Key, r.key, r.err = r.decodeKey(r.key)
	}
}

func (r *reader) keyTime() time.Time {
	var millis int64
	if r.err == nil {
		millis, r.key, r.err = state.DecodeTime(r.key)
	}
	return job.JSONTime(millis)
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.value) {
		r.err = errShort
		return nil
	}
	taken := r.value[:n]
	r.value = r.value[n:]
	return taken
}

func (r *reader) varint() int64 {
	v, n := binary.Varint(r.value)
	if n == 0 {
		n = -1
	}
	r.take(n)
	return v
}

func (r *reader) userValue() {
	if r.Value = r.decodeValue(r.value); r.Value == nil {
		r.RawValue = r.value
	}
}

func (r *reader) optionalValue() bool {
	present := bytes.Equal(r.take(1), []byte{1})
	if present {
		r.userValue()
	}
	return present
}

func (r *reader) window() {
	const hidden = 1
	flags, start := r.varint(), r.varint()
	r.Start, r.End = job.JSONTime(start), job.JSONTime(start+r.varint())
	for range 3 { // the earliest and latest of its records, and their count
		r.varint()
	}
	if length := r.take(4); length != nil {
		r.value = r.take(int(binary.BigEndian.Uint32(length)))
	}
	r.skip = !r.optionalValue() || flags&hidden != 0
}
