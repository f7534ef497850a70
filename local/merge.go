package local

import (
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// readable reports whether a source task has rows that it may process now. With
// several partitions it may not while any has a backlog but no row in hand,
// since that row could be the earliest.
func (r *runner) readable() bool {
	if r.Paused() {
		return false
	}
	some := false
	for _, p := range r.partitions {
		switch p.poll() {
		case behind:
			return false
		case ready:
			some = true
		case caughtUp, ended:
		}
	}
	return some
}

// read processes about a batch of rows. It takes them in each partition's own
// order, and between partitions earliest first, with tables first on a tie.
func (r *runner) read() {
	for budget := task.ParcelSize; budget > 0 && r.readable() && !r.waking; {
		var last partition
		last, budget = r.merge(budget)
		// The last rows of a partition, and its end, go out before the others run
		// on. Else a stream could overtake a global table by way of another stage,
		// and a table expire the versions that a stream's last records wait for.
		if status := last.poll(); len(r.partitions) > 1 && (status == ended || status == caughtUp) {
			r.flushed = time.Time{}
			break
		}
	}
	if len(r.partitions) == 0 || r.ended {
		return
	}
	for _, p := range r.partitions {
		if p.poll() != ended {
			return
		}
	}
	r.ended = true
	r.shared.ended <- struct{}{}
}

// A head is a partition with a row in hand, and the time that the row sorts by.
type head struct {
	partition
	time int64
}

// merge pushes rows until the budget is spent or a partition has none in hand. It
// returns the last partition that it took from, and the rest of the budget.
func (r *runner) merge(budget int) (partition, int) {
	heads := r.heads[:0]
	for _, p := range r.partitions {
		if p.poll() == ready {
			heads = append(heads, head{p, p.peek()})
		}
	}
	for r.heads = heads; ; {
		first, until := &heads[0], state.End
		for i := 1; i < len(heads); i++ {
			if h := &heads[i]; h.time < first.time {
				first, until = h, state.Add(first.time, -1)
			} else {
				until = min(until, h.time)
			}
		}
		if budget -= first.push(until); budget <= 0 || first.poll() != ready {
			return first.partition, budget
		}
		first.time = first.peek()
	}
}
