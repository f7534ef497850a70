// Package wire is the protocol between the instances of an application, and from
// other programs to them: its requests, pages and errors, and its HTTP client.
//
// Package query declares Options and Stamp again, so that its documentation shows their
// fields. It converts from these, so the compiler keeps each pair alike.
package wire

import (
	"bytes"
	"reflect"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// Limits of one request.
const (
	MaxRows      = 1000 // in a page, or keys in a batch
	MaxPositions = 4096
	pageBytes    = 4 << 20 // a page ends with the row that takes it past this
)

// A Request is a query without its types. Keys are in their ordered encoding, so
// that they cross the network exactly.
type Request struct {
	Store string `json:"-"`

	// Keys are looked up, one row each. With none, the Span is scanned.
	Keys [][]byte `json:"keys,omitzero"`
	queryable.Span
	Reverse bool `json:"reverse,omitzero"`

	// From and To are the period of versions or windows. AsOf says that they are
	// one instant, for which only a whole answer will do.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	AsOf bool  `json:"asOf,omitzero"`

	After []byte `json:"after,omitzero"` // the Next of the page before
	Limit int    `json:"limit,omitzero"`

	// Count and Owner ask for those instead of rows.
	Count bool `json:"count,omitzero"`
	Owner bool `json:"owner,omitzero"`

	Options

	// Partitions are given by another instance, which has done the routing, and
	// For is the instance that it expects to reach.
	Partitions []int    `json:"partitions,omitzero"`
	For        Identity `json:"for,omitzero"`

	// Expect is what another program takes the store to be, and JSON says that it wants
	// values so, and not in the store's codec.
	Expect *Expectation `json:"expect,omitzero"`
	JSON   bool         `json:"json,omitzero"`

	// Types are those of the reader, and Decode reads a Row's Data.
	Types  *Types                    `json:"-"`
	Decode func([]byte) (any, error) `json:"-"`
}

// Types are those of a store, or of a reader.
type Types struct {
	Kind              queryable.Kind
	Key, Entry, Value reflect.Type
}

// An Expectation is a store's kind and key types, as they cross the network.
type Expectation struct {
	Kind  queryable.Kind `json:"kind"`
	Key   schema.Layout  `json:"key"`
	Entry schema.Layout  `json:"entry,omitzero"`
}

// Expectation describes t to another process.
func (t *Types) Expectation() *Expectation {
	e := &Expectation{Kind: t.Kind, Key: schema.OfKey(t.Key)}
	if t.Entry != nil {
		e.Entry = schema.OfKey(t.Entry)
	}
	return e
}

// NewRequest returns the request for a store's rows over all time.
func NewRequest(store string) Request {
	return Request{Store: store, From: state.MinTime, To: state.End}
}

// Latest keeps q to the newest version of each key.
func (q Request) Latest() Request {
	q.From, q.To = state.End, state.End
	return q
}

// At keeps q to the versions that were valid at a time.
func (q Request) At(millis int64) Request {
	q.From, q.To, q.AsOf = millis, millis, true
	return q
}

// TakesStandby reports whether a standby may answer. None can wait for a position.
func (q *Request) TakesStandby() bool { return q.Stale && len(q.AtLeast) == 0 }

// Compare compares two sort keys in the direction of q's scan.
func (q *Request) Compare(a, b []byte) int {
	if q.Reverse {
		return bytes.Compare(b, a)
	}
	return bytes.Compare(a, b)
}

// Options say what a request may be answered from.
type Options struct {
	Committed bool                `json:"committed,omitzero"`
	Stale     bool                `json:"stale,omitzero"`
	AtLeast   []millrace.Position `json:"atLeast,omitzero"`
	Local     bool                `json:"local,omitzero"`
}

// An Identity names an instance of an application. An assignment may be out of date,
// and an address in it may since have passed to any other server.
type Identity struct {
	Application string `json:"application"`
	Instance    string `json:"instance"`
}
