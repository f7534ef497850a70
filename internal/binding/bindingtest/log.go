// Package bindingtest has sources and sinks in memory that use the whole contract, for
// the tests of both runtimes and of the suites. Each can be given a Flaw, which breaks one rule.
package bindingtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/millrace-streams/millrace/connector"
)

// A Row is what all of them hold. At is its time in milliseconds.
type Row struct {
	Partition string
	Key       string
	Txn       int
	N, At     int64
}

// A server guards what several goroutines wait for, and can be down.
type server struct {
	mu      sync.Mutex
	changed chan struct{}
	down    bool
}

// change calls f with the lock, and wakes all who wait.
func (s *server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.broadcast()
}

func (s *server) broadcast() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// wait releases the lock until the next change.
func (s *server) wait(ctx context.Context) error {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	changed := s.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SetDown says whether calls have to wait.
func (s *server) SetDown(down bool) { s.change(func() { s.down = down }) }

// reach returns once the server is up.
func (s *server) reach(ctx context.Context, name string) error {
	return connector.Retry(ctx, name, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.down {
			return connector.Unavailable(errors.New("connection refused"))
		}
		return nil
	})
}

// A Log is a database's log of transactions. A row's Partition is its table.
type Log struct {
	server
	Flaw string

	rows         []Row
	txns         int
	acknowledged int // the rows before it are released
	ended        bool
}

// Commit adds a transaction.
func (l *Log) Commit(rows ...Row) {
	l.change(func() {
		l.txns++
		for _, row := range rows {
			row.Txn = l.txns
			l.rows = append(l.rows, row)
		}
	})
}

// End has Readers end after the last row.
func (l *Log) End() { l.change(func() { l.ended = true }) }

// Unreleased returns the number of rows that no job has acknowledged.
func (l *Log) Unreleased() (n int) {
	l.change(func() { n = len(l.rows) - l.acknowledged })
	return n
}

// A Connection reads a Log for one process. It has no buffers, so each Reader waits for the others.
type Connection struct {
	log     *Log
	readers []*logReader
	started bool
	next    int
}

// Connect returns a new Connection.
func (l *Log) Connect() *Connection { return &Connection{log: l} }

// Start implements [connector.Connection].
func (c *Connection) Start(context.Context) (err error) {
	c.log.change(func() {
		if c.started {
			err = errors.New("the connection was started twice")
		}
		c.started, c.next = true, c.readers[0].position
		if slices.ContainsFunc(c.readers, func(r *logReader) bool { return r.position != c.next }) {
			err = errors.New("the tables are at different positions")
		}
		c.next = max(c.next, c.log.acknowledged)
	})
	return err
}

// RequestBoundary implements [connector.Connection].
func (c *Connection) RequestBoundary() {
	l := c.log
	l.change(func() {
		at := c.next
		for at > 0 && at < len(l.rows) && l.rows[at].Txn == l.rows[at-1].Txn && l.Flaw != "splits" {
			at++
		}
		for _, r := range c.readers {
			if r.boundary >= 0 || !c.started {
				panic("a boundary was requested too soon")
			}
			if !r.ended && (l.Flaw != "deaf when quiet" || at < len(l.rows) || !r.quiet) {
				r.boundary = at
			}
		}
	})
}

// Source returns one whose partitions are some tables.
func (c *Connection) Source(tables ...string) connector.Source[Row] { return &logSource{c, tables} }

type logSource struct {
	c      *Connection
	tables []string
}

func (s *logSource) Partitions(context.Context) ([]string, error) { return s.tables, nil }

func (s *logSource) Connection() connector.Connection {
	if s.c.log.Flaw == "connects anew" {
		return s.c.log.Connect()
	}
	return s.c
}

func (s *logSource) Open(_ context.Context, table, position string) (_ connector.Reader[Row], err error) {
	l, r := s.c.log, &logReader{Connection: s.c, table: table, boundary: -1}
	r.position, _ = strconv.Atoi(position)
	l.change(func() {
		if r.position < l.acknowledged && l.Flaw != "skips what is released" {
			err = fmt.Errorf("%w: the log has been released up to row %d", connector.ErrInputChanged, l.acknowledged)
		} else {
			s.c.readers = append(s.c.readers, r)
		}
	})
	return r, err
}

func (s *logSource) Acknowledge(_ context.Context, positions map[string]string) (err error) {
	l := s.c.log
	l.change(func() {
		if len(s.c.readers) == 0 {
			err = errors.New("the Readers are closed")
			return
		}
		for _, position := range positions {
			at, _ := strconv.Atoi(position)
			if l.acknowledged = max(l.acknowledged, at); l.Flaw == "releases all" {
				l.acknowledged = len(l.rows)
			}
		}
	})
	return err
}

type logReader struct {
	*Connection
	table        string
	position     int
	boundary     int // that it has yet to answer, or -1
	quiet, ended bool
	again        bool
}

func (r *logReader) Read(ctx context.Context, rows []connector.Row[Row]) (n int, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if !r.started {
		return 0, errors.New("a table was read before Start")
	}
	for err == nil {
		if l.down {
			l.mu.Unlock()
			err = l.reach(ctx, "the database")
			l.mu.Lock()
			continue
		}
		switch n = r.take(rows); {
		case r.again:
			r.again = false
			return n, connector.ErrBoundary
		case r.boundary >= 0 && r.next >= r.boundary:
			r.position, r.boundary, r.again = r.boundary, -1, l.Flaw == "answers twice"
			return n, connector.ErrBoundary
		case l.ended && r.next == len(l.rows):
			r.position, r.ended = r.next, true
			return n, io.EOF
		case n > 0:
			return n, nil
		case !r.quiet && (l.Flaw != "blocks behind others" || r.next == len(l.rows)):
			r.quiet = true
			return 0, nil
		}
		err = l.wait(ctx)
	}
	return 0, err
}

// take moves the connection on over the Reader's own rows, and those of tables that nobody reads.
func (r *logReader) take(rows []connector.Row[Row]) (n int) {
	l := r.log
	for ; r.next < len(l.rows) && n < len(rows) && (r.boundary < 0 || r.next < r.boundary); r.next++ {
		row := l.rows[r.next]
		if row.Partition == r.table {
			rows[n], n, r.quiet = connector.Row[Row]{Value: row, Offset: int64(r.next)}, n+1, false
		} else if slices.ContainsFunc(r.readers, func(other *logReader) bool { return other.table == row.Partition }) {
			break
		}
		l.broadcast()
	}
	return n
}

func (r *logReader) Position() string { return strconv.Itoa(r.position) }

func (r *logReader) Close() error {
	r.log.change(func() {
		if r.readers = slices.DeleteFunc(r.readers, func(other *logReader) bool { return other == r }); len(r.readers) == 0 {
			r.started = false
		}
	})
	return nil
}
