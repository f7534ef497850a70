package route

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A Reader is a reader of package query without its type parameters, so it is
// compiled once. An error in making it, or in the keys that it is narrowed to, is
// kept for the query to return.
type Reader struct {
	app           job.App
	q             wire.Request
	keys, entries *types.Key
	err           error
}

// NewReader returns the Reader of all of a store. The codec of its values may be nil.
func NewReader(app job.App, store string, of wire.Types, declared types.Codec) Reader {
	r := Reader{app: app, q: wire.NewRequest(store), entries: types.Int64Key}
	r.q.Types = &of
	var err error
	if r.keys, err = types.KeyOf(types.For(of.Key)); err != nil {
		r.err = wire.Errorf(wire.Invalid, "store %q: %v", store, err)
	}
	if of.Entry != nil {
		r.entries, _ = types.KeyOf(types.For(of.Entry)) // The store refuses any type but its own.
	}
	if job.HostOf(app) == nil {
		r.decodeWith(types.For(of.Value), declared)
	}
	return r
}

// decodeWith says how to read the values that come from a [Remote]: in the store's
// encoding or, given no codec, as JSON.
func (r *Reader) decodeWith(value *types.Type, c types.Codec) {
	if r.q.JSON = c == nil; r.q.JSON {
		c = coding.JSON(value, cell.Options{Name: coding.JSONOptionsName})
		if err := coding.Check(c); err != nil && r.err == nil {
			r.err = wire.Errorf(wire.Invalid, "store %q: %v; or declare the store with the Codec that the application keeps it in", r.q.Store, err)
		}
	}
	r.q.Decode = valueDecoder(value, schema.ForState(c))
}

// With replaces the Options.
func (r Reader) With(o wire.Options) Reader {
	o.AtLeast = slices.Clone(o.AtLeast)
	r.q.Options = o
	return r
}

// Within keeps r to a range of keys.
func (r Reader) Within(from, to millrace.Optional[any], excludeTo, reverse bool) Reader {
	if from.Present {
		r.q.Low = r.encode(from.Value)
	}
	if to.Present {
		r.q.High = r.encode(to.Value)
	}
	r.q.ExcludeHigh, r.q.Reverse = excludeTo, reverse
	return r
}

// During keeps r to a period, in which a zero time is no limit.
func (r Reader) During(from, to time.Time) Reader {
	if !from.IsZero() {
		r.q.From = wire.MillisOf(from)
	}
	if !to.IsZero() {
		r.q.To = wire.MillisOf(to)
	}
	return r
}

// Latest keeps r to the newest version of each key.
func (r Reader) Latest() Reader {
	r.q = r.q.Latest()
	return r
}

// AsOf keeps r to the versions that were valid at a time.
func (r Reader) AsOf(at time.Time) Reader {
	r.q = r.q.At(wire.MillisOf(at))
	return r
}

func (r *Reader) encode(key any) []byte {
	if r.err != nil {
		return nil
	}
	data, err := EncodeKey(r.keys, r.keys.FromAny(key))
	if err != nil {
		r.err = wire.Errorf(wire.Invalid, "%v", err)
	}
	return data
}

func (r *Reader) read(ctx context.Context) (*wire.Page, error) {
	if r.err != nil {
		return nil, r.err
	}
	p, err := backendOf(r.app).Read(ctx, r.q)
	return p, withContext(ctx, err)
}

// A Result is a row, or nil for a key that has none, with its event time and the
// Stamp of its page.
type Result struct {
	Row   *wire.Row
	Time  time.Time
	Stamp *wire.Stamp
}

func (r *Reader) result(row *wire.Row, p *wire.Page) Result {
	result := Result{Row: row, Stamp: &p.Stamp}
	switch kind := r.q.Types.Kind; {
	case row == nil:
	case kind == queryable.KeyValue:
		result.Time = wire.TimeOf(row.Time)
	case kind == queryable.Versioned:
		result.Time = wire.TimeOf(row.Start)
	}
	return result
}

// Get looks up a key.
func (r Reader) Get(ctx context.Context, key any) (Result, error) {
	r.q.Keys = [][]byte{r.encode(key)}
	p, err := r.read(ctx)
	if err != nil {
		return Result{}, err
	}
	if len(p.Rows) == 0 {
		return r.result(nil, p), nil
	}
	return r.result(&p.Rows[0], p), nil
}

// GetAll looks up a slice of keys, and returns the Results in their order.
func (r Reader) GetAll(ctx context.Context, keys any) ([]Result, error) {
	all := reflect.ValueOf(keys)
	results := make([]Result, 0, all.Len())
	for start := 0; start < all.Len(); start += wire.MaxRows {
		r.q.Keys = make([][]byte, min(all.Len()-start, wire.MaxRows))
		for i := range r.q.Keys {
			r.q.Keys[i] = r.encode(all.Index(start + i).Interface())
		}
		p, err := r.read(ctx)
		if err != nil {
			return nil, err
		}
		found := p.ByKey()
		for _, key := range r.q.Keys {
			results = append(results, r.result(found[string(key)], p))
		}
	}
	return results, nil
}

// Count returns how many rows Scan would give.
func (r Reader) Count(ctx context.Context) (int64, wire.Stamp, error) {
	r.q.Count = true
	p, err := r.read(ctx)
	if err != nil {
		return 0, wire.Stamp{}, err
	}
	return p.Count, p.Stamp, nil
}

// Owner returns the partition of a key, and the instances that have it.
func (r Reader) Owner(ctx context.Context, key any) (wire.Owner, error) {
	r.q.Keys, r.q.Owner = [][]byte{r.encode(key)}, true
	p, err := r.read(ctx)
	if err != nil {
		return wire.Owner{}, err
	}
	return *p.Owner, nil
}

// Rows steps through a scan or a watch. After a call of Next that returns true, the
// Result, Key and Entry are those of a row. After one that does not, Err says why,
// or is nil at the end of a scan.
type Rows struct {
	Result
	Key, Entry any
	Err        error

	reader Reader
	page   *wire.Page
	unread []wire.Row
	last   bool // no page follows

	// fetch returns the next page. That of a watch may come with an error.
	fetch func() (_ *wire.Page, last bool, _ error)
}

// Next moves to the next row, and reports whether there is one.
func (rs *Rows) Next() bool {
	for len(rs.unread) == 0 {
		if rs.last || rs.Err != nil {
			return false
		}
		if rs.page, rs.last, rs.Err = rs.fetch(); rs.page != nil {
			rs.unread = rs.page.Rows
		}
	}
	r, row := &rs.reader, &rs.unread[0]
	key, _, err := DecodeKey(r.keys, row.Key)
	if err != nil {
		rs.unread, rs.Err = nil, err
		return false
	}
	if kind := r.q.Types.Kind; kind == queryable.List || kind == queryable.Map {
		entry, _, _ := DecodeKey(r.entries, row.Entry) // the store has checked the type
		rs.Entry = r.entries.Any(entry)
	}
	rs.Result, rs.Key, rs.unread = r.result(row, rs.page), r.keys.Any(key), rs.unread[1:]
	return true
}

// firstPage is small, so that a loop which stops early has asked for little.
const firstPage = 64

// Scan returns the rows in key order. It reads each page when that is needed.
func (r Reader) Scan(ctx context.Context) *Rows {
	r.q.Limit = firstPage
	return &Rows{reader: r, fetch: func() (*wire.Page, bool, error) {
		p, err := r.read(ctx)
		if err != nil {
			return nil, true, err
		}
		r.q.After, r.q.Limit = p.Next, min(4*r.q.Limit, wire.MaxRows)
		return p, p.Next == nil, nil
	}}
}

// Watch returns the changes from now until ctx ends or stop is called. Copies of the
// Rows take their changes from the same watch.
func (r Reader) Watch(ctx context.Context) (_ Rows, stop func(), _ error) {
	if r.err != nil {
		return Rows{}, nil, r.err
	}
	watching, stop := context.WithCancel(ctx)
	w, err := backendOf(r.app).Watch(watching, r.q)
	if err != nil {
		stop()
		return Rows{}, nil, withContext(ctx, err)
	}
	return Rows{reader: r, fetch: func() (*wire.Page, bool, error) {
		changes, end := w.Take()
		for len(changes) == 0 && end == nil {
			<-w.News()
			changes, end = w.Take()
		}
		p := &wire.Page{Rows: make([]wire.Row, len(changes))}
		for i, change := range changes {
			p.Rows[i].Row = change
		}
		return p, false, withContext(ctx, end)
	}}, stop, nil
}
