package query

import (
	"encoding/json"
	"reflect"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
)

// Limits of one request.
const (
	maxRows      = 1000 // in a page, or keys in a batch
	maxPositions = 4096
	pageBytes    = 4 << 20 // a page ends with the row that takes it past this
)

// A request is a query without its types. Keys are in their ordered encoding, so
// that they cross the network exactly.
type request struct {
	Store string `json:"-"`

	// Keys are looked up, one row each. With none, the Span is scanned.
	Keys [][]byte `json:"keys,omitzero"`
	tap.Span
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
	// For is who it takes this one to be.
	Partitions []int    `json:"partitions,omitzero"`
	For        identity `json:"for,omitzero"`

	// Expect is what a Client takes the store to be, and JSON says that it wants
	// values so, and not in the store's codec.
	Expect *expectation `json:"expect,omitzero"`
	JSON   bool         `json:"json,omitzero"`

	types  *types // of a reader
	decode func([]byte) (any, error)
}

// types are those of a store, or of a reader.
type types struct {
	kind              tap.Kind
	key, entry, value reflect.Type
}

type expectation struct {
	Kind  tap.Kind      `json:"kind"`
	Key   schema.Layout `json:"key"`
	Entry schema.Layout `json:"entry,omitzero"`
}

func (t *types) expectation() *expectation {
	e := &expectation{Kind: t.kind, Key: schema.OfKey(t.key)}
	if t.entry != nil {
		e.Entry = schema.OfKey(t.entry)
	}
	return e
}

// newRequest returns the request for a store's rows over all time.
func newRequest(store string) request { return request{Store: store, From: state.Dawn, To: state.End} }

// latest keeps q to the newest version of each key.
func (q request) latest() request {
	q.From, q.To = state.End, state.End
	return q
}

func (q request) asOf(millis int64) request {
	q.From, q.To, q.AsOf = millis, millis, true
	return q
}

func (q request) only(key []byte) request {
	q.Span = tap.Span{Low: key, High: key}
	return q
}

// takesStandby reports whether a standby may answer. None can wait for a position.
func (q *request) takesStandby() bool { return q.Stale && len(q.AtLeast) == 0 }

// A page is the answer to a request.
type page struct {
	Rows  []row  `json:"rows,omitzero"`
	Next  []byte `json:"next,omitzero"` // nil after the last
	Count int64  `json:"count,omitzero"`
	Owner *Owner `json:"owner,omitzero"`
	Stamp Stamp  `json:"stamp"`

	// Expired says that a partition's answer lacks what has left its history.
	Expired bool `json:"expired,omitzero"`

	// resume returns the Next of the page if it is cut short after a row.
	resume func(last *row) []byte
}

// A row is a tap.Row and its partition. Its Value travels as Data.
type row struct {
	Key       []byte `json:"key"`
	Value     any    `json:"-"`
	Data      []byte `json:"data,omitzero"`
	Time      int64  `json:"time,omitzero"`
	Start     int64  `json:"start,omitzero"`
	End       int64  `json:"end,omitzero"`
	Entry     []byte `json:"entry,omitzero"`
	Deleted   bool   `json:"deleted,omitzero"`
	Partition int    `json:"partition,omitzero"`

	place []byte // in a scan's order
}

func rowOf(r tap.Row) row {
	return row{Key: r.Key, Value: r.Value, Time: r.Time, Start: r.Start, End: r.End, Entry: r.Entry, Deleted: r.Deleted}
}

func (r *row) change() tap.Row {
	return tap.Row{Key: r.Key, Value: r.Value, Time: r.Time, Start: r.Start, End: r.End, Entry: r.Entry, Deleted: r.Deleted}
}

// pack sets the row's Data.
func (r *row) pack(s *store, asJSON bool) (err error) {
	defer state.Recover(&err)
	switch {
	case r.Deleted:
	case asJSON:
		r.Data, err = s.valueJSON(r.Value)
	default:
		r.Data, err = s.Encode(r.Value)
	}
	return err
}

// unpack sets the row's Value.
func (r *row) unpack(q *request) (err error) {
	defer state.Recover(&err)
	if r.Deleted {
		return nil
	}
	if r.Value, err = q.decode(r.Data); err != nil {
		return fail(invalid, "a value of store %q cannot be decoded here: %v; declare the store as the application does", q.Store, err)
	}
	return nil
}

// fit keeps the rows that encode takes to about pageBytes, if there can be a next page.
func (p *page) fit(encode func(*row) (size int, err error)) error {
	total := 0
	for i := range p.Rows {
		size, err := encode(&p.Rows[i])
		if err != nil {
			return err
		}
		if total += size; total > pageBytes && p.resume != nil && i+1 < len(p.Rows) {
			p.Rows, p.Next = p.Rows[:i+1], p.resume(&p.Rows[i])
			break
		}
	}
	return nil
}

// marshal goes through a pointer, so that methods on one are found.
func marshal(t reflect.Type, v any) (json.RawMessage, error) {
	p := reflect.New(t)
	if v != nil {
		p.Elem().Set(reflect.ValueOf(v))
	}
	return json.Marshal(p.Interface())
}
