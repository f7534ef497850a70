package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A partition is one source partition of a task. It is read on another goroutine,
// so that a [Reader] is free to block: a dedicated one, or one of a [pool].
type partition struct {
	batches
	runner *runner
	index  int // among the runner's
	status status
	moved  bool // saved has, since the runner last noted it

	saved cursor

	// The batch in hand has size rows, and next is the first that is still to be pushed.
	size, next int
	more       bool // the partition may have a backlog after it

	pool *pool // nil if it has a goroutine of its own
	pooling
}

// A cursor is the part of a [checkpoint.Input] that each partition must keep.
type cursor struct {
	Partition string

	// A Reader gives positions only between batches, so the place within one is
	// saved as a number of rows to skip.
	Position string
	Skip     int

	Watermark []int64
	Reached   int64
	Done      bool
}

// batches is the part of a partition that knows its types.
type batches interface {
	// read is the dedicated goroutine.
	read(ctx context.Context) error

	// load reads the batch that has been requested of the pool. It reports whether
	// the Reader is left for the pool to close.
	load(ctx context.Context) (open bool, err error)

	closeReader()

	// The rest belong to the task.

	// poll takes the next batch if the last is used up.
	poll()

	// peek returns the time that the next row sorts by.
	peek() int64

	// push processes the rows in hand up to the first later than until, and
	// returns a count of at least 1.
	push(until int64) int

	save() checkpoint.Input
}

type status uint8

const (
	behind   status = iota // rows are on their way
	ready                  // a batch is in hand
	caughtUp               // a live partition has no rows for now
	ended
)

func (p *partition) become(s status) {
	r := p.runner
	r.statuses[p.status]--
	r.statuses[s]++
	if p.status = s; s == ready {
		r.arrived = append(r.arrived, p)
	}
}

// noteOffset records that the rows before an offset have begun to be processed.
func (p *partition) noteOffset(offset int64) {
	if p.saved.Reached = max(p.saved.Reached, offset); !p.moved {
		p.moved, p.runner.moved = true, append(p.runner.moved, p)
	}
}

type reading[K comparable, V, T any] struct {
	partition
	*input[K, V, T]
	sourcePartition *task.SourcePartition[K, V] // nil between the batches of a pooled partition
	batch           *batch[K, V, T]

	// A Bookmarker's position is exact: after so many rows of the last batch begun.
	bookmark func(rows int) string
	marked   int

	// These belong to the goroutine that reads.
	reader Reader[T]
	resume string // where the next Reader starts

	ahead  *batch[K, V, T]     // what the pool has loaded
	queues *readAhead[K, V, T] // nil while it is pooled
}

// add appends a partition to those of the input's runner.
func (in *input[K, V, T]) add(o task.Origin) *reading[K, V, T] {
	r := in.task
	p := &reading[K, V, T]{input: in}
	saved := r.shared.job.Saved(o)
	p.partition = partition{batches: p, runner: r, index: len(r.partitions)}
	p.saved, p.resume = cursor{o.Partition, saved.Position, saved.Skip, saved.Watermark, saved.Reached, saved.Done}, saved.Position
	r.partitions = append(r.partitions, &p.partition)
	if r.statuses[behind]++; p.saved.Done {
		p.become(ended)
	}
	return p
}

func (p *reading[K, V, T]) failed(err error) error {
	if _, ok := unwrap(p.source).(Locator); ok {
		return fmt.Errorf("input %q: %w", p.Topic, err)
	}
	return fmt.Errorf("input %q, partition %s: %w", p.Topic, p.saved.Partition, err)
}

func (p *reading[K, V, T]) openReader(ctx context.Context) error {
	if p.reader != nil {
		return nil
	}
	reader, err := p.source.Open(ctx, p.saved.Partition, p.resume)
	if err != nil {
		return p.failed(err)
	}
	p.reader = reader
	return nil
}

func (p *reading[K, V, T]) closeReader() {
	reader := p.reader
	if p.reader = nil; reader == nil {
		return
	}
	if err := reader.Close(); err != nil {
		p.runner.Logger.Warn("a reader could not be closed", "cause", p.failed(err))
	}
}

func (p *reading[K, V, T]) poll() {
	if p.pool == nil {
		p.pollDedicated()
	} else {
		p.pollPooled()
	}
}

func (p *reading[K, V, T]) take(b *batch[K, V, T]) {
	p.batch, p.size, p.more = b, len(b.rows), len(b.rows) > 0 && b.err == nil
	p.next = min(p.saved.Skip, p.size)
	p.saved.Skip -= p.next
	if p.next > 0 && b.bookmark != nil {
		p.bookmark, p.marked = b.bookmark, p.next // A checkpoint may come before the push.
	}
	p.become(ready)
}

// raw returns the text of a row of the current Push.
func (p *reading[K, V, T]) raw(i int) string { return p.batch.rows[p.next+i].Raw }

func (p *reading[K, V, T]) peek() int64 {
	switch {
	case p.batch == nil:
		return p.sortTime(p.head)
	case p.next == p.size || p.batch.rows[p.next].Err != nil:
		return state.MinTime
	}
	return p.sortTime(p.batch.records[p.next].Time)
}

func (p *reading[K, V, T]) sortTime(time int64) int64 {
	// A table with no times of its own is reference data, to be loaded first.
	switch {
	case p.Global:
		return state.MinTime
	case time > p.runner.Horizon:
		// Waiting for its turn would hold up the rest of its partition.
		return state.MinTime
	case time == task.NoTime && !p.Table:
		p.runner.untimed = true
		return p.runner.sortNow
	default:
		return time
	}
}

// runEnd returns the end of the good rows from next on that are not after until.
func (p *reading[K, V, T]) runEnd(until int64) int {
	end := p.size
	if i, _ := slices.BinarySearch(p.batch.bad, p.next); i < len(p.batch.bad) {
		end = p.batch.bad[i]
	}
	for i := p.next; i < end && until != state.End; i++ {
		if p.sortTime(p.batch.records[i].Time) > until {
			return i
		}
	}
	return end
}

func (p *reading[K, V, T]) push(until int64) int {
	first, done := p.next, p.batch
	if p.pool != nil && !p.openSourcePartition() {
		return 1
	}
	p.bookmark = done.bookmark
	for p.next < p.size {
		if err := done.rows[p.next].Err; err != nil {
			p.noteOffset(done.rows[p.next].Offset + 1)
			p.sourcePartition.Reject(&done.records[p.next], err)
			p.next++
			continue
		}
		end := p.runEnd(until)
		if end == p.next {
			p.marked = p.next
			return p.next - first
		}
		p.noteOffset(done.rows[end-1].Offset + 1)
		p.sourcePartition.Push(done.records[p.next:end])
		p.next = end
	}
	pushed := p.next - first
	p.finish(done)
	return max(pushed, 1)
}

// finish lets go of a batch whose rows have all been pushed.
func (p *reading[K, V, T]) finish(done *batch[K, V, T]) {
	p.batch, p.next, p.marked, p.saved.Position = nil, 0, p.next, done.position
	switch {
	case errors.Is(done.err, io.EOF) && p.saved.Skip > 0:
		task.Abort(p.failed(p.runner.shared.changed("%s is shorter than what has been read of it", p.saved.Partition)))
	case errors.Is(done.err, io.EOF):
		p.saved.Done = true
		p.noteOffset(0)
		p.become(ended)
		p.sourcePartition.End()
	case done.err != nil:
		task.Abort(p.failed(done.err))
	case len(done.rows) == 0:
		p.become(caughtUp)
		p.sourcePartition.CaughtUp()
	default:
		p.become(behind)
	}
	if p.pool == nil {
		p.queues.free <- done
	} else {
		p.finishPooled(done)
	}
}

func (p *reading[K, V, T]) save() checkpoint.Input {
	c := &p.saved
	in := checkpoint.Input{Topic: p.Topic, Partition: c.Partition, Position: c.Position, Skip: c.Skip, Watermark: c.Watermark, Reached: c.Reached, Done: c.Done}
	if p.bookmark != nil {
		in.Position = p.bookmark(p.marked)
	} else {
		in.Skip += p.next
	}
	if p.sourcePartition != nil {
		in.Watermark = p.sourcePartition.Save()
	}
	return in
}
