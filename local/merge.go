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
		var first partition
		earliest, until := state.End, state.End
		for _, p := range r.partitions {
			if p.poll() != ready {
				continue
			}
			if time := p.peek(); first == nil || time < earliest {
				first, earliest, until = p, time, state.Add(earliest, -1)
			} else {
				until = min(until, time)
			}
		}
		budget -= first.push(until)
		// The last rows of a partition, and its end, go out before the others run
		// on. Else a stream could overtake a global table by way of another stage,
		// and a table expire the versions that a stream's last records wait for.
		if status := first.poll(); len(r.partitions) > 1 && (status == ended || status == caughtUp) {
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
