package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A partition is one source partition of a task. It is read on another goroutine,
// so that a [connector.Reader] is free to block: a dedicated one, or one of a [pool].
type partition struct {
	index  int // among the task's
	status status
	moved  bool // saved has, since the task last noted it

	saved cursor

	// The batch in hand has size rows, and next is the first that is still to be pushed.
	size, next int
	more       bool // the partition may have a backlog after it

	pool *pool // nil if it has a goroutine of its own
	pooling

	*input
	sourcePartition *task.SourcePartition // nil between the batches of a pooled partition
	batch           *batch

	// A Bookmarker's position is exact: after so many rows of the last batch begun.
	bookmark func(rows int) string
	marked   int

	// These belong to the goroutine that reads.
	reader *udf.Reader
	resume string // where the next Reader starts

	ahead  *batch     // what the pool has loaded
	queues *readAhead // nil while it is pooled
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

type status uint8

const (
	behind   status = iota // rows are on their way
	ready                  // a batch is in hand
	caughtUp               // a live partition has no rows for now
	ended
)

func (p *partition) become(s status) {
	t := p.owner
	t.statuses[p.status]--
	t.statuses[s]++
	if p.status = s; s == ready {
		t.arrived = append(t.arrived, p)
	}
}

// noteOffset records that the rows before an offset have begun to be processed.
func (p *partition) noteOffset(offset int64) {
	if p.saved.Reached = max(p.saved.Reached, offset); !p.moved {
		p.moved, p.owner.moved = true, append(p.owner.moved, p)
	}
}

// add appends a partition to those of the input's task.
func (in *input) add(o task.Origin) *partition {
	t := in.owner
	saved := t.job.Saved(o)
	p := &partition{input: in, index: len(t.partitions)}
	p.saved, p.resume = cursor{o.Partition, saved.Position, saved.Skip, saved.Watermark, saved.Reached, saved.Done}, saved.Position
	t.partitions = append(t.partitions, p)
	if t.statuses[behind]++; p.saved.Done {
		p.become(ended)
	}
	return p
}

func (p *partition) failed(err error) error {
	if p.source.locator != nil {
		return fmt.Errorf("input %q: %w", p.Topic, err)
	}
	return fmt.Errorf("input %q, partition %s: %w", p.Topic, p.saved.Partition, err)
}

func (p *partition) openReader(ctx context.Context) error {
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

func (p *partition) closeReader() {
	reader := p.reader
	if p.reader = nil; reader == nil {
		return
	}
	if err := reader.Close(); err != nil {
		p.owner.task.Logger.Warn("a reader could not be closed", "cause", p.failed(err))
	}
}

// poll takes the next batch if the last is used up.
func (p *partition) poll() {
	if p.pool == nil {
		p.pollDedicated()
	} else {
		p.pollPooled()
	}
}

func (p *partition) take(b *batch) {
	p.batch, p.size, p.more = b, b.len(), b.len() > 0 && b.err == nil
	p.next = min(p.saved.Skip, p.size)
	p.saved.Skip -= p.next
	if p.next > 0 && b.bookmark != nil {
		p.bookmark, p.marked = b.bookmark, p.next // A checkpoint may come before the push.
	}
	p.become(ready)
}

// raw returns the text of a row of the batch in hand.
func (p *partition) raw(i int) string { return p.batch.rowText(i) }

// peek returns the time that the next row sorts by.
func (p *partition) peek() int64 {
	switch {
	case p.batch == nil:
		return p.sortTime(p.head)
	case p.next == p.size || *p.batch.rowErr(p.next) != nil:
		return state.MinTime
	}
	return p.sortTime(p.batch.Meta[p.next].Time)
}

func (p *partition) sortTime(time int64) int64 {
	// A table with no times of its own is reference data, to be loaded first.
	switch {
	case p.Global:
		return state.MinTime
	case time > p.owner.task.Horizon:
		// Waiting for its turn would hold up the rest of its partition.
		return state.MinTime
	case time == task.NoTime && !p.Table:
		p.owner.untimed = true
		return p.owner.sortNow
	default:
		return time
	}
}

// runEnd returns the end of the good rows from next on that are not after until.
func (p *partition) runEnd(until int64) int {
	end := p.size
	if i, _ := slices.BinarySearch(p.batch.bad, p.next); i < len(p.batch.bad) {
		end = p.batch.bad[i]
	}
	for i := p.next; i < end && until != state.End; i++ {
		if p.sortTime(p.batch.Meta[i].Time) > until {
			return i
		}
	}
	return end
}

// push processes the rows in hand up to the first later than until, and returns a
// count of at least 1.
func (p *partition) push(until int64) int {
	first, done := p.next, p.batch
	if p.pool != nil && !p.openSourcePartition() {
		return 1
	}
	p.bookmark = done.bookmark
	for p.next < p.size {
		if err := *done.rowErr(p.next); err != nil {
			p.noteOffset(done.Meta[p.next].Offset + 1)
			p.sourcePartition.Reject(&done.Batch, p.next, err)
			p.next++
			continue
		}
		end := p.runEnd(until)
		if end == p.next {
			p.marked = p.next
			return p.next - first
		}
		p.noteOffset(done.Meta[end-1].Offset + 1)
		p.sourcePartition.Push(&done.Batch, p.next, end)
		p.next = end
	}
	pushed := p.next - first
	p.finish(done)
	return max(pushed, 1)
}

// finish lets go of a batch whose rows have all been pushed.
func (p *partition) finish(done *batch) {
	p.batch, p.next, p.marked, p.saved.Position = nil, 0, p.next, done.position
	switch {
	case errors.Is(done.err, io.EOF) && p.saved.Skip > 0:
		task.Abort(p.failed(InputChanged(p.owner.settings.StateDir, "%s is shorter than what has been read of it", p.saved.Partition)))
	case errors.Is(done.err, io.EOF):
		p.saved.Done = true
		p.noteOffset(0)
		p.become(ended)
		p.sourcePartition.End()
	case done.err != nil:
		task.Abort(p.failed(done.err))
	case done.len() == 0:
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

func (p *partition) save() checkpoint.Input {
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
