package route

import (
	"context"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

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
			p.Rows[i] = wire.RowOf(change)
		}
		return p, false, withContext(ctx, end)
	}}, stop, nil
}
