package local

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// sources is a source task's view of its partitions.
type sources struct {
	partitions []*partition
	dedicated  []*partition
	pools      []*pool

	statuses [ended + 1]int // how many partitions have each
	arrived  []*partition   // those that are ready, and not among the heads
	moved    []*partition
	ended    bool // all of them, and the coordinator knows
	waking   bool // one of them was idle until this batch

	// heads are the ready partitions of an ordered task, by the times of their next
	// rows. A row with no time sorts at sortNow, which is the wall clock as of the
	// last sort. credit is the work done since, which pays for the next.
	heads   heap
	sortNow int64
	credit  int
	untimed bool // there has been such a row
}

// startReading starts the goroutines that read the task's partitions.
func (r *runner) startReading(ctx context.Context) {
	for _, p := range r.dedicated {
		r.shared.start(func() error { return p.read(ctx) })
	}
	for _, pl := range r.pools {
		pl.start(ctx, r, !pl.bounded)
	}
}

// poll takes in the batches that have been read.
func (r *runner) poll() {
	for _, p := range r.dedicated {
		p.poll()
	}
	for _, pl := range r.pools {
		pl.poll()
	}
}

// readable reports whether a source task has rows that it may process now. An
// ordered one may not while any partition has a backlog but no row in hand, since
// that row could be the earliest.
func (r *runner) readable() bool {
	if r.Paused() {
		return false
	}
	if r.poll(); r.Stage.Ordered {
		return r.statuses[behind] == 0 && r.statuses[ready] > 0
	}
	return slices.ContainsFunc(r.arrived, admitted)
}

func admitted(p *partition) bool { return p.pool == nil || p.pool.admits(p) }

// process pushes rows of a ready partition, and returns a count of at least 1.
func process(p *partition, until int64) int {
	if p.pool != nil {
		return p.pool.process(p, until)
	}
	return p.push(until)
}

// read processes about a batch of rows, in each partition's own order.
func (r *runner) read() {
	if r.Stage.Ordered {
		r.readInOrder()
	} else {
		r.readAsTheyCome()
	}
	if !r.ended && len(r.partitions) > 0 && r.statuses[ended] == len(r.partitions) {
		r.ended = true
		r.shared.coordinator.SourceEnded()
	}
}

func (r *runner) readAsTheyCome() {
	r.sortNow = r.Now
	for budget := task.BatchSize; budget > 0 && r.readable() && !r.waking; {
		i := slices.IndexFunc(r.arrived, admitted)
		p := r.arrived[i]
		r.arrived = slices.Delete(r.arrived, i, i+1)
		budget -= process(p, state.End)
	}
}

// readInOrder takes the earliest row first, with tables first on a tie.
func (r *runner) readInOrder() {
	const fewHeads, creditPerCall = 256, 8
	if r.credit += creditPerCall; !r.untimed {
		r.sortNow = r.Now
	} else if len(r.heads) <= max(r.credit, fewHeads) {
		r.sortNow, r.credit = r.Now, 0
		for i := range r.heads {
			r.heads[i].key = r.heads[i].peek()
		}
		r.heads.sort()
	}
	for budget := task.BatchSize; budget > 0 && r.readable() && !r.waking; {
		var last *partition
		last, budget = r.merge(budget)
		// The last rows of a partition, and its end, go out before the others run
		// on. Else a stream could overtake a global table by way of another stage,
		// and a table expire the versions that a stream's last records wait for.
		if last.poll(); len(r.partitions) > 1 && (last.status == ended || last.status == caughtUp) {
			r.flushed = time.Time{}
			return
		}
	}
}

// merge pushes rows until the budget is spent or a partition has none in hand. It
// returns the last partition that it took from, and the rest of the budget.
func (r *runner) merge(budget int) (*partition, int) {
	for _, p := range r.arrived {
		r.heads.push(ranked{p.peek(), int64(p.index), p})
	}
	r.arrived = r.arrived[:0]
	for heads := r.heads; ; heads.sink(0) {
		first, until := &heads[0], state.End
		if i := heads.child(0); i > 0 {
			if until = heads[i].key; heads[i].order < first.order {
				until = state.Add(until, -1)
			}
		}
		p := first.partition
		if budget -= process(p, until); p.status != ready {
			return r.heads.pop(), budget
		}
		if first.key = p.peek(); budget <= 0 {
			heads.sink(0)
			return p, budget
		}
	}
}
