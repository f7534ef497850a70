package source

import (
	"context"
	"reflect"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A pool is the partitions of a pooled topic in one task. Its schedule requests
// their batches one at a time, and its readers load them. A partition that catches
// up is live, and leaves the pool for a goroutine of its own.
type pool struct {
	schedule
	readers
	bounded bool // see [runenv.Bounded]
	first   int  // the index of its first partition among the task's
	left    int  // the partitions that have neither ended nor left
	loading int  // the requests on their way

	// Memory is measured in rows, whose size is learnt as they come.
	budget   int // bytes
	rowBytes int // of a row and its record, without the text
	rows     int // loaded so far
	text     int // the bytes of their text
	held     int // the rows that are requested, loaded or in hand
}

// A schedule decides which partitions of a pool are read, and how far.
type schedule interface {
	// fill requests batches while there is room.
	fill()

	// admits reports whether a batch in hand may be pushed now.
	admits(p *partition) bool

	// process is the partition's push, with the requests that keep it supplied.
	process(p *partition, until int64) int
}

// pooling is the state of a partition in its pool.
type pooling struct {
	want      int  // the rows that have been requested; zero once they are taken
	got, text int  // the rows that have been loaded, and the bytes of their text
	loaded    bool // the request is answered

	// headOnly asks only for the time of the next row, which is then head.
	headOnly bool
	head     int64

	streak int  // the batches that have followed the first of its turn
	begun  bool // a part of the batch in hand has been pushed
	goesOn bool // and the next has been requested
}

func (in *input) addPooled(share []*checkpoint.Input) {
	s, t := in.source, in.owner
	in.partitionSet = task.NewPartitionSet(t.task, in.Topic, len(share))
	in.spare.New = func() any { return in.newBatch(task.BatchSize, types.Column{}, 0) }
	pl := &pool{
		bounded: s.bounded, first: t.added,
		rowBytes: int(s.row.Size + in.Shape.Key.Size + reflect.TypeFor[task.Meta]().Size()),
	}
	var unread []*partition
	for i, saved := range share {
		p := in.add(saved)
		in.partitionSet.Restore(i, saved.Partition, saved.Watermark, saved.Done)
		if p.pool = pl; !p.saved.Done {
			unread = append(unread, p)
		}
	}
	pl.left, pl.requests, pl.loaded = len(unread), make(chan *partition, len(unread)), make(chan *partition, len(unread))
	if t.stage.Ordered {
		pl.schedule = &prefetch{pool: pl, unopened: unread}
	} else {
		pl.schedule = newRotation(pl, unread, in.partitionSet, in.partitionSet.Aligned() && t.set.settings.MaxLead > 0, in.Timed)
	}
	t.pools = append(t.pools, pl)
}

// share gives the pool its part of the run's open Readers and memory.
func (pl *pool) share(readers, bytes int) {
	pl.limit.Store(int64(readers))
	pl.budget = bytes
}

// room returns how many rows fit in the budget.
func (pl *pool) room() int {
	const guess = 1 << 10 // the text of a row, until some have come
	return pl.budget / (pl.rowBytes + (pl.text+guess)/(pl.rows+1))
}

// request asks for a partition's next batch, of about so many rows.
func (pl *pool) request(p *partition, rows int) {
	p.want = max(1, min(max(rows, p.saved.Skip+1), task.BatchSize))
	pl.held += p.want
	pl.loading++
	pl.requests <- p
}

// poll takes in the batches that have been loaded, and requests more.
func (pl *pool) poll() {
	for len(pl.loaded) > 0 {
		p := <-pl.loaded
		pl.loading--
		pl.held -= p.want - p.got
		pl.rows, pl.text = pl.rows+p.got, pl.text+p.text
		p.loaded = true
		p.poll()
	}
	pl.fill()
}

// load reads the batch that has been requested of the pool. It reports whether the
// Reader is left for the pool to close.
func (p *partition) load(ctx context.Context) (open bool, err error) {
	if err := p.openReader(ctx); err != nil {
		return false, err
	}
	b := p.spare.Get().(*batch)
	if p.readInto(ctx, b, p.want); p.source.bounded && b.len() < p.want {
		p.owner.set.backlog.Add(int64(b.len())) // Other files follow.
	}
	if b.len() < task.BatchSize/2 {
		// A few rows must not hold on to the room for many.
		small := p.newBatch(b.len(), b.rows, b.len())
		small.err = b.err
		p.source.row.Release(b.rows, 0, int32(b.len()))
		p.spare.Put(b)
		b = small
	}
	b.notePosition(p.reader)
	p.prepare(b, func(b *task.Batch, rows types.Selection, fail func(int32, error)) {
		p.partitionSet.Prepare(p.index-p.pool.first, b, rows, fail)
	})
	if p.headOnly && b.len() > 0 && len(b.bad) == 0 {
		p.head, p.got, p.text = b.Meta[0].Time, 0, 0
		p.shown.unread.Add(-int64(b.len()))
		p.closeReader()
		return false, nil
	}
	p.ahead, p.resume, p.got, p.text = b, b.end(), b.len(), 0
	for i := range b.len() {
		p.text += len(b.rowText(i))
	}
	if b.err != nil {
		p.closeReader()
	}
	return b.err == nil && !b.caughtUp(), nil
}

func (p *partition) pollPooled() {
	if p.status != behind || !p.loaded {
		return
	}
	b := p.ahead
	p.ahead, p.want, p.loaded, p.headOnly = nil, 0, false, false
	if b == nil {
		p.become(ready) // with its head alone
	} else {
		p.take(b)
	}
}

// openSourcePartition readies a pooled partition for a push, unless its rows have yet to be loaded.
func (p *partition) openSourcePartition() bool {
	if p.batch == nil {
		p.become(behind)
		return false
	}
	if p.sourcePartition == nil {
		p.sourcePartition = p.partitionSet.Open(p.index-p.pool.first, p.saved.Partition, p.saved.Watermark)
		p.sourcePartition.Raw = p.raw
	}
	p.partitionSet.Touch(p.sourcePartition)
	return true
}

func (p *partition) finishPooled(done *batch) {
	pl, t := p.pool, p.owner
	if pl.held -= done.len(); p.status != behind {
		pl.left--
	}
	if p.status == caughtUp {
		p.partitionSet.Detach(p.sourcePartition)
		p.pool = nil
		p.dedicate(batchRows(len(t.partitions)))
		p.spawnReader()
		return
	}
	p.saved.Watermark, p.sourcePartition = p.partitionSet.Close(p.sourcePartition), nil
	if p.bookmark != nil {
		p.saved.Position, p.bookmark = p.bookmark(p.marked), nil
	}
	if cap(done.Meta) == task.BatchSize {
		p.spare.Put(done)
	}
}
