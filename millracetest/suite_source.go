package millracetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/millrace-streams/millrace/local"
)

// A SourceSuite tests that a source of your own keeps the rules of
// [local.Source]. It resumes from every position, so give it tens of rows, not
// thousands.
type SourceSuite[T any] struct {
	// New returns the source as a restarted program would make it, on the same input.
	New func() local.Source[T]

	// Want has the values of each partition, in order. Rows with an Err are left
	// out of it, and must come again after a restart like any other.
	Want map[string][]T

	// Equal compares values. The default is [reflect.DeepEqual].
	Equal func(a, b T) bool

	// Live says that the partitions never end. The rows of Want must be there already.
	Live bool

	// Timeout limits each reading of a partition. The default is a minute.
	Timeout time.Duration
}

// Run fails the test at the first rule that is broken.
func (c SourceSuite[T]) Run(tb TB) {
	tb.Helper()
	s := newSuite(tb, "source", c.Equal)
	s.need(c.New != nil && len(c.Want) > 0, "its suite needs New and Want")
	names, err := c.New().Partitions(context.Background())
	s.succeed(err, "Partitions")
	want := slices.Sorted(maps.Keys(c.Want))
	s.need(slices.Equal(slices.Sorted(slices.Values(names)), want), "its partitions are %q, not %q", names, want)
	for _, name := range want {
		s.subject = fmt.Sprintf("source's partition %q", name)
		c.runOn(s, name)
	}
}

// A stop is a position, and how many rows come before it.
type stop struct {
	position string
	rows     int
}

func (c SourceSuite[T]) runOn(s suite[T], partition string) {
	s.Helper()
	var first []local.Row[T]
	for i, batch := range []int{1, 3, 1024} {
		rows, stops := c.read(s, partition, "", batch)
		if i == 0 {
			first = rows
		}
		var values []T
		for _, row := range rows {
			if row.Err == nil {
				values = append(values, row.Value)
			}
		}
		s.need(slices.EqualFunc(values, c.Want[partition], s.equal),
			"read %d at a time, it gave %+v, not %+v; each row needs memory of its own", batch, values, c.Want[partition])
		s.need(sameRows(s, rows, first), "read %d at a time, it gave other Raw text or bad rows than one at a time", batch)
		for _, at := range stops {
			s.need(utf8.ValidString(at.position), "the position %q is not UTF-8", at.position)
			rest, _ := c.read(s, partition, at.position, 2)
			s.need(sameRows(s, rest, rows[at.rows:]), "from the position %q, after %d rows, it gave %+v, not %+v", at.position, at.rows, rest, rows[at.rows:])
		}
	}
}

func sameRows[T any](s suite[T], a, b []local.Row[T]) bool {
	return slices.EqualFunc(a, b, func(a, b local.Row[T]) bool {
		return a.Raw == b.Raw && (a.Err == nil) == (b.Err == nil) && (a.Err != nil || s.equal(a.Value, b.Value))
	})
}

// errStale fills the rows given to Read, as the runtime's earlier rows would.
var errStale = errors.New("stale")

// maxSuiteRows stops a partition that does not end.
const maxSuiteRows = 100_000

func (c SourceSuite[T]) read(s suite[T], partition, position string, batch int) (rows []local.Row[T], stops []stop) {
	s.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(c.Timeout, time.Minute))
	defer cancel()
	reader, err := c.New().Open(ctx, partition, position)
	s.succeed(err, fmt.Sprintf("Open at the position %q", position))

	var bookmarks []func() stop // the runtime calls them after further Reads
	buf := make([]local.Row[T], batch)
	for done := false; !done; {
		for i := range buf {
			buf[i].Err = errStale
		}
		n, err := reader.Read(ctx, buf)
		s.need(n >= 0 && n <= batch, "Read returned %d for %d rows", n, batch)
		s.need(ctx.Err() == nil && len(rows) < maxSuiteRows, "it never ran out of rows; return io.EOF at the end, or if it is Live, 0 and nil before blocking")
		if errors.Is(err, io.EOF) {
			s.need(!c.Live, "it is Live, but returned io.EOF")
			done, err = true, nil
		}
		s.succeed(err, "Read")
		s.need(!slices.ContainsFunc(buf[:n], func(r local.Row[T]) bool { return errors.Is(r.Err, errStale) }), "Read left an earlier Err in a row; it must overwrite rows whole")
		before := len(rows)
		rows, done = append(rows, buf[:n]...), done || c.Live && n == 0

		if b, ok := reader.(local.Bookmarker); ok {
			bookmark := b.Bookmark()
			for i := range n + 1 {
				bookmarks = append(bookmarks, func() stop { return stop{bookmark(i), before + i} })
			}
		} else {
			stops = append(stops, stop{reader.Position(), len(rows)})
		}
	}
	if c.Live {
		c.stopsWaiting(s, reader)
	}
	for _, bookmark := range bookmarks {
		stops = append(stops, bookmark())
	}
	s.succeed(reader.Close(), "Close")
	return rows, stops
}

func (c SourceSuite[T]) stopsWaiting(s suite[T], reader local.Reader[T]) {
	s.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	returned := make(chan int, 1)
	go func() {
		n, _ := reader.Read(ctx, make([]local.Row[T], 1))
		returned <- n
	}()
	select {
	case n := <-returned:
		s.need(n == 0, "Read gave a row after 0 and nil, which say that it has caught up")
	case <-time.After(cmp.Or(c.Timeout, time.Minute)):
		s.need(false, "Read went on waiting after its context had ended")
	}
}
