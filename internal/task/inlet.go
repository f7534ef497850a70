package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// An inlet is a task's end of a link that it receives on.
type inlet struct{ lanes []*inletLane }

type inletLane struct {
	deliver   func(l lane, n int)
	senders   []int64 // the watermark of each
	watermark int64   // the lowest of them
}

// Inlet makes w the next lane of a link from a stage of so many tasks, and
// returns its watermark.
func (t *Task) Inlet(link, tasks int, w Wire) *int64 {
	if t.inlets[link] == nil {
		t.inlets[link] = new(inlet)
	}
	l := &inletLane{deliver: w.receive(t), senders: slices.Repeat([]int64{state.Dawn}, tasks), watermark: state.Dawn}
	t.inlets[link].lanes = append(t.inlets[link].lanes, l)
	return &l.watermark
}

// Receive processes a Parcel and empties it. It is work for [Task.Run].
func (t *Task) Receive(p *Parcel) {
	lanes := t.inlets[p.link].lanes
	for _, r := range p.runs {
		lanes[r.lane].deliver(p.lanes[r.lane], r.length)
	}
	for i, l := range lanes {
		if p.watermarks[i] > l.senders[p.from] {
			l.senders[p.from] = p.watermarks[i]
			l.watermark = slices.Min(l.senders)
		}
		p.lanes[i].reset()
	}
	p.runs, p.size = p.runs[:0], 0
}
