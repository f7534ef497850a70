package scheduler

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/queryhost"
)

// credits is how many packets may be on their way between two tasks. A sender
// that has none left waits for the receiver, which is all the back-pressure.
const credits = 4

// A queue carries packets from one task to another.
type queue struct {
	to    *runner
	input int // its number among those of to
	free  chan *task.Packet

	// A ring of the offsets that go with the packets in flight.
	reached [credits][]queryhost.Change
	sent    uint
	seen    int // the sender's changes that have gone with them
}

// A message is a packet, a barrier or a flush marker. One that starts at a source has no queue.
type message struct {
	from    *queue
	packet  *task.Packet
	reached []queryhost.Change // with a packet
	barrier *barrier.Barrier
	marker  *queryhost.FlushMarker
}

// connect makes a queue from each task to each task downstream of it.
func (s *Scheduler) connect() {
	for _, runner := range s.runners {
		runner.out = make([][]*queue, len(s.Job.Plan().Links))
	}
	for _, link := range s.Job.Plan().Links {
		for _, from := range s.Job.Stages[link.From.ID] {
			for _, to := range s.Job.Stages[link.To.ID] {
				q := &queue{to: s.runners[to.Index], free: make(chan *task.Packet, credits)}
				for range credits {
					q.free <- new(task.Packet)
				}
				sender := s.runners[from.Index]
				sender.out[link.ID] = append(sender.out[link.ID], q)
				q.input = q.to.aligner.AddInput()
			}
		}
	}
	// An inbox has room for all that can be on its way, so sending never blocks.
	for _, runner := range s.runners {
		runner.inbox = make(chan message, runner.aligner.Inputs()*(credits+2)+2)
	}
}

// Acquire implements [task.Transport].
func (r *runner) Acquire(link, to int) (p *task.Packet) {
	free := r.out[link][to].free
	select {
	case p = <-free:
		return p
	default:
	}
	r.Park(task.Wait{Queue: true, Link: link, To: to})
	defer r.Unpark()
	select {
	case p = <-free:
	case <-r.Context.Done():
		task.Abort(r.Context.Err())
	}
	return p
}

// Send implements [task.Transport].
func (r *runner) Send(link, to int, p *task.Packet) {
	q := r.out[link][to]
	r.sources.Advanced(r.queries.Advance)
	kept := &q.reached[q.sent%credits]
	q.sent++
	var changes []queryhost.Change
	if changes, q.seen = r.queries.Changes((*kept)[:0], q.seen); len(changes) <= task.BatchSize {
		*kept = changes
	}
	q.to.inbox <- message{from: q, packet: p, reached: changes}
}
