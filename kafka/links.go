package kafka

import (
	"slices"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// sending is a part's end of its links.
type sending struct {
	batches map[[2]int]*task.Batch // by link and destination
	packers map[int]*task.Packer
	stock   stock

	generation uint64 // of the group when it became active

	nearby  []link    // to other parts of the replica
	distant []distant // from tasks that send it no records
	peers   []*cell   // the standings of the other sources of its group
	heard   [][]int64

	due   bool // it has news
	woken atomic.Bool
}

// A distant channel is one sender's, whose watermark comes through the ledger.
type distant struct {
	link, channel, from int
	*cell
}

// chunkBytes is the least room that a chunk may be given.
const chunkBytes = 128

// Acquire implements [task.Transport]. Send is done with a batch when it returns.
func (p *part) Acquire(link, to int) *task.Batch {
	key := [2]int{link, to}
	if p.batches[key] == nil {
		p.batches[key] = new(task.Batch)
	}
	return p.batches[key]
}

// Send implements [task.Transport].
func (p *part) Send(id, to int, batch *task.Batch) {
	r, s := p.r, p.r.s
	l := &s.links[id]
	switch next := r.part(l.To.ID); {
	case l.Route == graph.Shuffle && p.done:
		batch.Discard() // It has sent its end before, and nobody may be left to read it.
	case l.Route == graph.Shuffle:
		r.produced = true
		packer, lazy := p.packers[id], !r.stirred && batch.First() == nil
		packer.Pack(p.Task, batch, func(chunk []byte) { p.sendChunk(place{l.topic, int32(to)}, chunk, packer.Limit, lazy) })
	case l.Route == graph.Forward && to != r.partition:
		if m := batch.First(); m != nil {
			task.Abort(s.reshuffleFor(s.ctx, s.origins[m.Origin], m.Offset, s.tasks[l.To.ID]))
		}
	case next == nil || next.phase != running:
		batch.Discard() // It is for another unit's copy of a global table, or it is empty.
	case p.inRun:
		next.Take(next.clock(), batch)
	default:
		if err := next.run(func() { next.Receive(batch) }); err != nil {
			task.Abort(err)
		}
	}
}

// flushNearby passes what the part has made on to the rest of the unit.
func (p *part) flushNearby() error {
	for _, l := range p.nearby {
		to := 0
		if l.Route == graph.Forward {
			to = p.r.partition
		}
		if err := p.FlushTo(l.ID, to); err != nil {
			return err
		}
	}
	return nil
}

// resumeLinks sets the part up to send and to hear.
func (p *part) resumeLinks() {
	r, s := p.r, p.r.s
	p.batches, p.packers, p.stock = map[[2]int]*task.Batch{}, map[int]*task.Packer{}, s.producer.stock(s.producer.eager)
	as, _ := s.group.current()
	p.generation = uint64(max(as.generation, 0))
	for _, l := range s.links {
		if l.From == p.stage {
			p.sendOn(l)
		}
		if l.To == p.stage {
			p.hearOn(l)
		}
	}
	if p.stage.Global() || !slices.ContainsFunc(p.stage.Inputs, func(in *graph.Input) bool { return in.Watermarked }) {
		p.others, p.peers = task.RemoteTasks{}, nil
		return
	}
	r.listens = r.listens || len(p.peers) > 0
	r.keep(standingName(p.stage, r.partition), p.AppendAlignment)
}

func (p *part) sendOn(l link) {
	r := p.r
	if l.Route == graph.Shuffle {
		p.packers[l.ID] = &task.Packer{Format: l.format, Limit: max(r.s.topics[l.topic].maxRecord()-chunkKeyBytes, chunkBytes)}
		return
	}
	if r.part(l.To.ID) != nil {
		p.nearby = append(p.nearby, l)
		p.SetSynchronous(l.ID)
	}
	if l.Route == graph.Replicated {
		return
	}
	for channel, name := range l.channels {
		r.keep(indexed("sent", name, r.partition), func(dst []int64) []int64 { return p.AppendProgress(dst, l.ID, channel) })
	}
}

func (p *part) hearOn(l link) {
	r, s := p.r, p.r.s
	for channel, name := range l.channels {
		switch l.Route {
		case graph.Replicated:
		case graph.Shuffle:
			// A sender says only what has changed, so the receiver has to remember.
			if l.format.Unpaired {
				name += "~unpaired"
			}
			name := indexed("heard", name, r.partition)
			p.RestoreChannel(l.ID, channel, s.ledger.get(name))
			r.keep(name, func(dst []int64) []int64 { return p.SaveChannel(dst, l.ID, channel) })
		default:
			for from := range s.tasks[l.From.ID] {
				if from != r.partition {
					p.distant = append(p.distant, distant{l.ID, channel, from, s.ledger.cell(indexed("sent", name, from))})
				}
			}
			r.listens = r.listens || slices.ContainsFunc(l.From.Inputs, func(in *graph.Input) bool { return in.Watermarked })
		}
	}
}

func standingName(stage *graph.Stage, partition int) string {
	return indexed("standing", stage.Inputs[0].Topic, partition)
}

// standings returns the names of the other source tasks whose watermarks meet a task's.
func (l *layout) standings(own *graph.Stage, partition int) (names []string) {
	for _, stage := range l.Stages {
		if len(stage.Inputs) == 0 || stage.Group != own.Group {
			continue
		}
		for p := range l.tasks[stage.ID] {
			if stage != own || p != partition {
				names = append(names, standingName(stage, p))
			}
		}
	}
	return names
}

// listen takes the other tasks' news from the ledger. It is all committed, so no
// abort can take it back.
func (p *part) listen() {
	l := p.r.s.ledger
	l.mu.RLock()
	defer l.mu.RUnlock()
	news := false
	for _, d := range p.distant {
		news = p.ReceiveProgress(d.link, d.channel, d.from, d.numbers) || news
	}
	p.heard = p.heard[:0]
	for _, c := range p.peers {
		p.heard = append(p.heard, c.numbers)
	}
	p.due = p.others.Update(p.heard) || news || p.due
}
