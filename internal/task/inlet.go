package task

import "slices"

// An inlet is a task's end of a link that it receives on.
type inlet struct{ channels []*inletChannel }

type inletChannel struct {
	out     *Outlet
	senders []Progress
	merge   func([]Progress) (Progress, int)
	all     Progress
	holder  int
	records int64
}

// Inlet makes w the next channel of a link from a stage of so many tasks. They
// read sources of their own, or else they all share their inputs.
func (t *Task) Inlet(link, tasks int, sources bool, w *Wire) Input {
	if t.inlets[link] == nil {
		t.inlets[link] = new(inlet)
	}
	l := &inletChannel{out: w.receive(t), senders: slices.Repeat([]Progress{unstarted}, tasks), merge: mergePeers, all: unstarted}
	if sources {
		l.merge = merge
	}
	t.inlets[link].channels = append(t.inlets[link].channels, l)
	return Input{From: &l.all, Sender: &l.holder, received: &l.records}
}

// Receive processes a Packet and empties it. It is work for [Task.Run].
func (t *Task) Receive(p *Packet) {
	channels := t.inlets[p.link].channels
	for _, r := range p.runs {
		b, rows := p.take(r)
		for some := range t.admit(rows) {
			channels[r.channel].out.deliver(b, some)
		}
		channels[r.channel].records += int64(r.length)
	}
	for i, l := range channels {
		if l.senders[p.from] != p.progress[i] {
			l.senders[p.from] = p.progress[i]
			l.remerge()
		}
	}
	t.received += uint64(p.size)
	p.Discard()
}

// remerge follows a change to the progress of its senders.
func (l *inletChannel) remerge() {
	before := l.all.Watermark
	l.all, l.holder = l.merge(l.senders)
	l.all.Watermark = max(l.all.Watermark, before)
}
