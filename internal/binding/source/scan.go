package source

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A scan reads a source with no job. Each open partition has a goroutine, since a
// live one may block.
type scan struct {
	*Source
	starts  map[string]string
	reads   chan scanned
	running sync.WaitGroup
	readers map[string]*udf.Reader // that are open
}

// scanned is the result of one Read.
type scanned struct {
	partition string
	rows      types.Column
	n         int
	err       error
	taken     chan<- struct{}
}

const scanRows = 256

// Scan calls visit with the rows of each Read, on the caller's goroutine, until that
// returns false or the source has ended. A partition is opened once the one before it has
// ended or caught up, but those of a Connection all at once.
func (s *Source) Scan(ctx context.Context, visit func(partition string, rows types.Ptr, n int) bool) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	sc := &scan{Source: s, reads: make(chan scanned), readers: map[string]*udf.Reader{}}
	defer func() {
		cancel()
		sc.running.Wait()
		for _, reader := range sc.readers {
			_ = reader.Close() // It was only read.
		}
	}()
	if starter, ok := s.Inner.(connector.Starter); ok {
		if sc.starts, err = starter.StartPositions(ctx); err != nil {
			return err
		}
	}
	var waiting []string
	var relist <-chan time.Time
	seen, backlog := map[string]bool{}, map[string]bool{}
	for list := true; ; {
		if list {
			if list, relist = false, nil; s.discoverEvery() > 0 {
				relist = time.After(s.discoverEvery())
			}
			if waiting, err = sc.appendNew(ctx, waiting, seen); err != nil {
				return err
			}
		}
		if len(backlog) == 0 && len(waiting) > 0 {
			n := 1
			if s.Connection != nil {
				n = len(waiting)
			}
			if err := sc.open(ctx, waiting[:n]); err != nil {
				return err
			}
			backlog[waiting[0]], waiting = true, waiting[n:]
		}
		if len(sc.readers) == 0 && relist == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-relist:
			list = true
		case read := <-sc.reads:
			if !visit(read.partition, read.rows.Base, read.n) {
				return nil
			}
			if read.n == 0 || read.err != nil {
				delete(backlog, read.partition)
			}
			if read.taken <- struct{}{}; errors.Is(read.err, io.EOF) {
				sc.end(read.partition)
			} else if read.err != nil {
				return read.err
			}
		}
	}
}

func (sc *scan) appendNew(ctx context.Context, waiting []string, seen map[string]bool) ([]string, error) {
	names, err := sc.Partitions(ctx)
	for _, name := range names {
		if !seen[name] {
			seen[name], waiting = true, append(waiting, name)
		}
	}
	return waiting, err
}

func (sc *scan) open(ctx context.Context, partitions []string) error {
	for _, name := range partitions {
		reader, err := sc.Open(ctx, name, sc.starts[name])
		if err != nil {
			return err
		}
		sc.readers[name] = reader
	}
	if sc.Connection != nil {
		if err := sc.Connection.Start(ctx); err != nil {
			return err
		}
	}
	for _, name := range partitions {
		reader := sc.readers[name]
		sc.running.Go(func() { sc.read(ctx, name, reader) })
	}
	return nil
}

func (sc *scan) end(partition string) {
	reader := sc.readers[partition]
	delete(sc.readers, partition)
	_ = reader.Close() // It was only read.
}

func (sc *scan) read(ctx context.Context, partition string, reader *udf.Reader) {
	taken := make(chan struct{}, 1)
	for read := (scanned{partition: partition, taken: taken}); read.err == nil; {
		read.rows, read.n = sc.row.NewColumn(scanRows), 0
		read.err = job.Try(func() (err error) {
			read.n, err = reader.Read(ctx, read.rows.Base, scanRows)
			return err
		})
		select {
		case <-ctx.Done():
			return
		case sc.reads <- read:
		}
		// The next Read waits, so that a loop that ends has read no further.
		select {
		case <-ctx.Done():
			return
		case <-taken:
		}
		if read.n == 0 && read.err == nil && !sleep(ctx, PollEvery, nil) {
			return
		}
	}
}
