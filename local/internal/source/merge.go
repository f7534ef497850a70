package source

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Readable reports whether a source task has rows that it may process now. An
// ordered one may not while any partition has a backlog but no row in hand, since
// that row could be the earliest.
func (t *Task) Readable() bool {
	if t.task.Paused() {
		return false
	}
	if t.Poll(); t.task.Stage.Ordered {
		return t.statuses[behind] == 0 && t.statuses[ready] > 0
	}
	return slices.ContainsFunc(t.arrived, admitted)
}

func admitted(p *partition) bool { return p.pool == nil || p.pool.admits(p) }

// process pushes rows of a ready partition, and returns a count of at least 1.
func process(p *partition, until int64) int {
	if p.pool != nil {
		return p.pool.process(p, until)
	}
	return p.push(until)
}

// Read processes about a batch of rows, in each partition's own order. It reports
// whether what they have made must be sent on before the next Read.
func (t *Task) Read() (flush bool) {
	if t.task.Stage.Ordered {
		return t.readInOrder()
	}
	t.readAsTheyCome()
	return false
}

func (t *Task) readAsTheyCome() {
	t.sortNow = t.task.Now
	for budget := task.BatchSize; budget > 0 && t.Readable() && !t.waking; {
		i := slices.IndexFunc(t.arrived, admitted)
		p := t.arrived[i]
		t.arrived = slices.Delete(t.arrived, i, i+1)
		budget -= process(p, state.End)
	}
}

// readInOrder takes the earliest row first, with tables first on a tie.
func (t *Task) readInOrder() (flush bool) {
	const fewHeads, creditPerCall = 256, 8
	if t.credit += creditPerCall; !t.untimed {
		t.sortNow = t.task.Now
	} else if len(t.heads) <= max(t.credit, fewHeads) {
		t.sortNow, t.credit = t.task.Now, 0
		for i := range t.heads {
			t.heads[i].key = t.heads[i].peek()
		}
		t.heads.sort()
	}
	for budget := task.BatchSize; budget > 0 && t.Readable() && !t.waking; {
		var last *partition
		last, budget = t.merge(budget)
		// The last rows of a partition, and its end, go out before the others run
		// on. Else a stream could overtake a global table by way of another stage,
		// and a table expire the versions that a stream's last records wait for.
		if last.poll(); len(t.partitions) > 1 && (last.status == ended || last.status == caughtUp) {
			return true
		}
	}
	return false
}

// merge pushes rows until the budget is spent or a partition has none in hand. It
// returns the last partition that it took from, and the rest of the budget.
func (t *Task) merge(budget int) (*partition, int) {
	for _, p := range t.arrived {
		t.heads.push(ranked{p.peek(), int64(p.index), p})
	}
	t.arrived = t.arrived[:0]
	for heads := t.heads; ; heads.sink(0) {
		first, until := &heads[0], state.End
		if i := heads.child(0); i > 0 {
			if until = heads[i].key; heads[i].order < first.order {
				until = state.Add(until, -1)
			}
		}
		p := first.partition
		if budget -= process(p, until); p.status != ready {
			return t.heads.pop(), budget
		}
		if first.key = p.peek(); budget <= 0 {
			heads.sink(0)
			return p, budget
		}
	}
}
