package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A partition is read ahead on a goroutine of its own, so that a [Reader] is
// free to block. Its other methods belong to the task.
type partition interface {
	read(ctx context.Context) error

	// poll takes the next batch if the last is used up.
	poll() status

	// peek returns the time that the next row sorts by.
	peek() int64

	// push processes the rows in hand up to the first later than until, and
	// returns a count of at least 1.
	push(until int64) int

	save() checkpoint.Input
}

type status int

const (
	behind   status = iota // rows are on their way
	ready                  // a batch is in hand
	caughtUp               // a live partition has no rows for now
	ended
)

// A batch is the result of one Read.
type batch[T any] struct {
	rows     []Row[T]
	position string // after the rows
	err      error
}

// readAhead is the number of batches of each partition.
const readAhead = 3

// batchRows keeps the memory for reading ahead about the same however many
// partitions a topic has.
func batchRows(partitions int) int {
	return max(64, min(task.ParcelSize, 8*task.ParcelSize/partitions))
}

// pollEvery is how often a Reader that does not block is asked for more.
const pollEvery = 10 * time.Millisecond

type reading[K comparable, V, T any] struct {
	boundSource[K, V, T]
	runner *runner
	input  *graph.Input
	feed   *task.Feed[K, V]
	start  checkpoint.Input
	full   chan batch[T]
	free   chan []Row[T]

	// A Reader gives positions only between batches, so the place within one is
	// saved as a number of rows to skip.
	saved  checkpoint.Input
	status status
	batch  batch[T]
	next   int

	// The next row, once prepared, is in the feed.
	prepared bool
	sortTime int64
	bad      error
}

func (p *reading[K, V, T]) read(ctx context.Context) (err error) {
	if p.start.Done {
		return nil
	}
	reader, err := p.Open(ctx, p.start.Partition, p.start.Position)
	if err != nil {
		return p.failed(err)
	}
	defer func() {
		if closeErr := reader.Close(); closeErr != nil {
			p.runner.Logger.Warn("a reader could not be closed", "cause", p.failed(closeErr))
		}
	}()
	for quiet := false; err == nil; {
		var rows []Row[T]
		select {
		case <-ctx.Done():
			return nil
		case rows = <-p.free:
		}
		var n int
		n, err = reader.Read(ctx, rows)
		for quiet && n == 0 && err == nil {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(pollEvery):
				n, err = reader.Read(ctx, rows)
			}
		}
		quiet = n == 0
		// An error waits its turn, so that a stop before it is a clean one.
		p.full <- batch[T]{rows[:n], reader.Position(), err}
		p.runner.wake()
	}
	return nil
}

func (p *reading[K, V, T]) failed(err error) error {
	return fmt.Errorf("input %q, partition %s: %w", p.start.Topic, p.start.Partition, err)
}

func (p *reading[K, V, T]) poll() status {
	if (p.status == behind || p.status == caughtUp) && len(p.full) > 0 {
		p.batch, p.status = <-p.full, ready
		p.next = min(p.saved.Skip, len(p.batch.rows))
		p.saved.Skip -= p.next
	}
	return p.status
}

func (p *reading[K, V, T]) peek() int64 {
	switch {
	case p.next == len(p.batch.rows):
		return state.Dawn
	case !p.prepared:
		p.prepare()
	}
	return p.sortTime
}

func (p *reading[K, V, T]) prepare() {
	row, next := &p.batch.rows[p.next], &p.feed.Next
	p.prepared, p.sortTime = true, state.Dawn
	if p.bad = row.Err; p.bad != nil {
		*next = task.Record[K, V]{}
	} else if p.bad = p.fill(p.feed, &row.Value); p.bad == nil {
		// A table with no times of its own is reference data, to be loaded first.
		timeless := p.input.Global || p.input.Table && !p.input.Timed && next.Time == task.NoTime
		if p.bad = p.feed.Prepare(); p.bad == nil && !timeless {
			p.sortTime = next.Time
		}
	}
	next.Offset = row.Offset
}

func (p *reading[K, V, T]) push(until int64) int {
	first := p.next
	for ; p.next < len(p.batch.rows); p.next++ {
		if !p.prepared {
			p.prepare()
		}
		if p.sortTime > until {
			return p.next - first
		}
		if p.prepared = false; p.bad != nil {
			p.feed.Reject(p.bad)
		} else {
			p.feed.Push()
		}
	}

	done, pushed := p.batch, p.next-first
	p.batch, p.next, p.saved.Position = batch[T]{}, 0, done.position
	switch {
	case errors.Is(done.err, io.EOF) && p.saved.Skip > 0:
		task.Abort(p.failed(p.runner.shared.changed("%s is shorter than what has been read of it", p.start.Partition)))
	case errors.Is(done.err, io.EOF):
		p.end()
	case done.err != nil:
		task.Abort(p.failed(done.err))
	case len(done.rows) == 0:
		p.status = caughtUp
	default:
		p.status = behind
	}
	p.free <- done.rows[:cap(done.rows)]
	return max(pushed, 1)
}

func (p *reading[K, V, T]) end() {
	p.status, p.saved.Done = ended, true
	p.feed.End()
}

func (p *reading[K, V, T]) save() checkpoint.Input {
	in := p.saved
	in.Skip += p.next
	in.Watermark = p.feed.Save()
	return in
}
