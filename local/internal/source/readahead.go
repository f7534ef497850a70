package source

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// readAhead joins a partition to its dedicated goroutine.
type readAhead struct {
	full, free chan *batch

	// coming counts the batches that have been read and not yet taken from full.
	coming atomic.Int32
}

// batchesAhead is the number of batches of each such partition.
const batchesAhead = 3

// batchRows keeps the memory for reading ahead about the same however many
// partitions a topic has.
func batchRows(partitions int) int {
	return max(64, min(task.BatchSize, 8*task.BatchSize/partitions))
}

// PollEvery is how often a Reader that does not block is asked for more.
const PollEvery = 10 * time.Millisecond

func (s *Source) addDedicated(t *Task, reads []task.Origin, batchRows int) {
	in := s.input(t, reads[0].Topic)
	for _, o := range reads {
		p := in.add(o)
		p.sourcePartition = task.NewSourcePartition(t.task.Task, o.Topic, o.Partition, p.saved.Watermark)
		if p.sourcePartition.Raw = p.raw; p.saved.Done {
			p.sourcePartition.End()
		} else {
			p.dedicate(batchRows)
		}
	}
}

// dedicate readies the partition for a goroutine of its own.
func (p *partition) dedicate(batchRows int) {
	p.queues = &readAhead{full: make(chan *batch, batchesAhead), free: make(chan *batch, batchesAhead)}
	for range batchesAhead {
		p.queues.free <- p.newBatch(batchRows, types.Column{}, 0)
	}
	p.owner.dedicated = append(p.owner.dedicated, p)
}

// read is the dedicated goroutine.
func (p *partition) read(ctx context.Context) (err error) {
	quiet := p.reader != nil // it has caught up in a pool
	if err := p.openReader(ctx); err != nil {
		return err
	}
	defer p.closeReader()
	for prepare := p.sourcePartition.Prepare; err == nil; {
		var b *batch
		select {
		case <-ctx.Done():
			return nil
		case b = <-p.queues.free:
		}
		b.read(ctx, p.reader, cap(b.Meta))
		for quiet && b.caughtUp() {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(PollEvery):
				b.read(ctx, p.reader, cap(b.Meta))
			}
		}
		quiet, err = b.len() == 0, b.err
		p.queues.coming.Add(1)
		b.notePosition(p.reader)
		p.prepare(b, prepare)
		p.queues.full <- b
		p.owner.wake()
	}
	return nil
}

func (p *partition) pollDedicated() {
	q := p.queues
	if p.status == caughtUp && q.coming.Load() > 0 {
		// The tasks downstream must learn that an idle partition is active again before
		// its rows can hold this one up.
		p.owner.waking = p.owner.waking || p.sourcePartition.Idle()
		p.become(behind)
		p.sourcePartition.Behind()
	}
	if p.status == behind && len(q.full) > 0 {
		q.coming.Add(-1)
		p.take(<-q.full)
	}
}
