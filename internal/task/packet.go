package task

import "github.com/millrace-streams/millrace/internal/types"

// A Transport carries Packets between tasks. A link joins two stages.
type Transport interface {
	// Acquire returns an empty Packet for a task at the far end of a link: a new
	// one, or one that the same task has received. It may block.
	Acquire(link, to int) *Packet

	// Send delivers Packets to that task in the order sent.
	Send(link, to int, p *Packet)
}

// A Packet is the records that one task sends another at once, and the watermarks
// that follow them. Each edge of the topology between the two stages is a channel.
// The order across channels is kept, so that a stream and a table read in time order
// are joined in it.
type Packet struct {
	link, from int
	channels   []channel
	runs       []run
	progress   []Progress
	size       int
}

type channel struct {
	Buffer
	next int // the first row that has yet to be taken
}

// A run is consecutive records of one channel.
type run struct{ channel, length int }

func (p *Packet) open(link, from int, shapes []Shape) {
	p.link, p.from, p.progress = link, from, make([]Progress, len(shapes))
	for _, shape := range shapes {
		p.channels = append(p.channels, channel{Buffer: NewBuffer(shape)})
	}
}

// added notes that a channel has n more records.
func (p *Packet) added(channel, n int) {
	if last := len(p.runs) - 1; last >= 0 && p.runs[last].channel == channel {
		p.runs[last].length += n
	} else {
		p.runs = append(p.runs, run{channel, n})
	}
	p.size += n
}

// take returns the records of the next run.
func (p *Packet) take(r run) (*Batch, types.Selection) {
	c := &p.channels[r.channel]
	c.next += r.length
	return &c.Batch, Span(c.next-r.length, c.next)
}

// First returns the Meta of the first record, or nil if there is none.
func (p *Packet) First() *Meta {
	if len(p.runs) == 0 {
		return nil
	}
	return &p.channels[p.runs[0].channel].Meta[0]
}

// Discard empties a Packet.
func (p *Packet) Discard() {
	for i := range p.channels {
		p.channels[i].Truncate(0)
		p.channels[i].next = 0
	}
	p.runs, p.size = p.runs[:0], 0
}
