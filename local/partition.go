package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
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

	// reached returns the offset after the last row that has begun to be processed.
	reached() (offset int64, ended bool)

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
type batch[K comparable, V, T any] struct {
	rows     []Row[T]
	records  []task.Record[K, V]   // one for each row, prepared
	bad      []int                 // the rows that have an Err
	position string                // after the rows
	bookmark func(rows int) string // in its place, from a Bookmarker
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
	full   chan *batch[K, V, T]
	free   chan *batch[K, V, T]

	// coming counts the batches that have been read and not yet taken from full.
	coming atomic.Int32

	// A Reader gives positions only between batches, so the place within one is
	// saved as a number of rows to skip.
	saved  checkpoint.Input
	status status
	batch  *batch[K, V, T]
	next   int

	// A Bookmarker's position is exact: after so many rows of the last batch begun.
	bookmark func(rows int) string
	marked   int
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
		var b *batch[K, V, T]
		select {
		case <-ctx.Done():
			return nil
		case b = <-p.free:
		}
		rows := b.rows[:cap(b.rows)]
		for _, i := range b.bad {
			rows[i].Err = nil // for a Reader that sets it only on bad rows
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
		p.coming.Add(1)
		// An error waits its turn, so that a stop before it is a clean one.
		b.rows, b.err = rows[:n], err
		if marker, ok := reader.(Bookmarker); ok {
			b.bookmark = marker.Bookmark()
		} else {
			b.position = reader.Position()
		}
		p.prepare(b)
		p.full <- b
		p.runner.wake()
	}
	return nil
}

// prepare makes records of the rows, and finds the bad ones.
func (p *reading[K, V, T]) prepare(b *batch[K, V, T]) {
	b.records, b.bad = b.records[:len(b.rows)], b.bad[:0]
	p.fill(b.records, b.rows)
	for start := 0; start < len(b.rows); {
		end := start
		for end < len(b.rows) && b.rows[end].Err == nil {
			end++
		}
		for start < end {
			n, err := p.feed.Prepare(b.records[start:end])
			if start += n; err != nil {
				b.rows[start].Err = err
				b.bad = append(b.bad, start)
				start++
			}
		}
		if end < len(b.rows) {
			b.bad = append(b.bad, end)
		}
		start = end + 1
	}
}

func (p *reading[K, V, T]) failed(err error) error {
	if _, ok := unwrap(p.Source).(Locator); ok {
		return fmt.Errorf("input %q: %w", p.start.Topic, err)
	}
	return fmt.Errorf("input %q, partition %s: %w", p.start.Topic, p.start.Partition, err)
}

func (p *reading[K, V, T]) poll() status {
	if p.status == caughtUp && p.coming.Load() > 0 {
		// The tasks downstream must hear that an idle partition has woken before
		// its rows can hold this one up.
		p.runner.waking = p.runner.waking || p.feed.Idle()
		p.status = behind
		p.feed.Behind()
	}
	if p.status == behind && len(p.full) > 0 {
		p.coming.Add(-1)
		p.batch, p.status = <-p.full, ready
		p.next = min(p.saved.Skip, len(p.batch.rows))
		p.saved.Skip -= p.next
	}
	return p.status
}

func (p *reading[K, V, T]) peek() int64 {
	if p.next == len(p.batch.rows) || p.batch.rows[p.next].Err != nil {
		return state.Dawn
	}
	return p.sortTime(p.next)
}

func (p *reading[K, V, T]) sortTime(i int) int64 {
	// A table with no times of its own is reference data, to be loaded first.
	switch time := p.batch.records[i].Time; {
	case p.input.Global:
		return state.Dawn
	case time > p.runner.Horizon:
		// Waiting for its turn would hold up the rest of its partition.
		return state.Dawn
	case time == task.NoTime && !p.input.Table:
		return p.runner.Now
	default:
		return time
	}
}

// runEnd returns the end of the good rows from next on that are not after until.
func (p *reading[K, V, T]) runEnd(until int64) int {
	end := len(p.batch.rows)
	if i, _ := slices.BinarySearch(p.batch.bad, p.next); i < len(p.batch.bad) {
		end = p.batch.bad[i]
	}
	for i := p.next; i < end && until != state.End; i++ {
		if p.sortTime(i) > until {
			return i
		}
	}
	return end
}

func (p *reading[K, V, T]) push(until int64) int {
	first, done := p.next, p.batch
	p.bookmark = done.bookmark
	for p.next < len(done.rows) {
		if err := done.rows[p.next].Err; err != nil {
			p.saved.Reached = max(p.saved.Reached, done.rows[p.next].Offset+1)
			p.feed.Reject(&done.records[p.next], err)
			p.next++
			continue
		}
		end := p.runEnd(until)
		if end == p.next {
			p.marked = p.next
			return p.next - first
		}
		p.saved.Reached = max(p.saved.Reached, done.rows[end-1].Offset+1)
		p.feed.Push(done.records[p.next:end])
		p.next = end
	}

	pushed := p.next - first
	p.batch, p.next, p.marked, p.saved.Position = nil, 0, p.next, done.position
	switch {
	case errors.Is(done.err, io.EOF) && p.saved.Skip > 0:
		task.Abort(p.failed(p.runner.shared.changed("%s is shorter than what has been read of it", p.start.Partition)))
	case errors.Is(done.err, io.EOF):
		p.end()
	case done.err != nil:
		task.Abort(p.failed(done.err))
	case len(done.rows) == 0:
		p.status = caughtUp
		p.feed.CaughtUp()
	default:
		p.status = behind
	}
	p.free <- done
	return max(pushed, 1)
}

func (p *reading[K, V, T]) end() {
	p.status, p.saved.Done = ended, true
	p.feed.End()
}

func (p *reading[K, V, T]) reached() (int64, bool) { return p.saved.Reached, p.saved.Done }

func (p *reading[K, V, T]) save() checkpoint.Input {
	in := p.saved
	if p.bookmark != nil {
		in.Position = p.bookmark(p.marked)
	} else {
		in.Skip += p.next
	}
	in.Watermark = p.feed.Save()
	return in
}
