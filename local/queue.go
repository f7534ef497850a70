package local

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/queryhost"
)

// credits is how many batches may be on their way between two tasks. A sender
// that has none left waits for the receiver, which is all the back-pressure.
const credits = 4

// A queue carries batches from one task to another.
type queue struct {
	to    *runner
	input int // its number among those of to
	free  chan *task.Batch

	// A ring of the offsets that go with the batches in flight.
	reached [credits][]queryhost.Change
	sent    uint
	seen    int // the sender's changes that have gone with them
}

// A message is a batch, a barrier or a flush marker. One that starts at a source has no queue.
type message struct {
	from    *queue
	batch   *task.Batch
	reached []queryhost.Change // with a batch
	barrier *barrier.Barrier
	marker  *queryhost.FlushMarker
}

// connect makes a queue from each task to each task downstream of it.
func (r *run) connect() {
	for _, runner := range r.runners {
		runner.out = make([][]*queue, len(r.plan.Links))
	}
	for _, link := range r.plan.Links {
		for _, from := range r.job.Stages[link.From.ID] {
			for _, to := range r.job.Stages[link.To.ID] {
				q := &queue{to: r.runners[to.Index], free: make(chan *task.Batch, credits)}
				for range credits {
					q.free <- new(task.Batch)
				}
				sender := r.runners[from.Index]
				sender.out[link.ID] = append(sender.out[link.ID], q)
				q.input = q.to.aligner.AddInput()
			}
		}
	}
	// An inbox has room for all that can be on its way, so sending never blocks.
	for _, runner := range r.runners {
		runner.inbox = make(chan message, runner.aligner.Inputs()*(credits+2)+2)
	}
}

// Acquire implements [task.Transport].
func (r *runner) Acquire(link, to int) (p *task.Batch) {
	free := r.out[link][to].free
	select {
	case p = <-free:
		return p
	default:
	}
	r.park(task.Wait{Queue: true, Link: link, To: to}, func() {
		select {
		case p = <-free:
		case <-r.Context.Done():
			task.Abort(r.Context.Err())
		}
	})
	return p
}

// Send implements [task.Transport].
func (r *runner) Send(link, to int, p *task.Batch) {
	q := r.out[link][to]
	r.advanceFrontier()
	kept := &q.reached[q.sent%credits]
	q.sent++
	var changes []queryhost.Change
	if changes, q.seen = r.queries.Changes((*kept)[:0], q.seen); len(changes) <= task.BatchSize {
		*kept = changes
	}
	q.to.inbox <- message{from: q, batch: p, reached: changes}
}
