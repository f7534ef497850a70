package task

import "github.com/millrace-streams/millrace/internal/state"

// This file lets a runtime whose tasks are in several processes save what they
// know of each other's progress, and pass it on. It does so as lists of numbers,
// which docs/formats.md describes.

const progressNumbers = 3

// numbers gives Reached relative to Watermark, which is mostly zero.
func (p Progress) numbers() [progressNumbers]int64 {
	numbers := [...]int64{p.Watermark, p.Reached - p.Watermark, 0}
	if p.Idle {
		numbers[2] = 1
	}
	return numbers
}

// then returns the progress of a sender after its next word. That may be lower,
// if it has restarted and has yet to hear from its own inputs.
func (p Progress) then(numbers []int64) Progress {
	return Progress{Watermark: max(p.Watermark, numbers[0]), Reached: max(p.Reached, numbers[0]+numbers[1]), Idle: numbers[2] == 1}
}

// Sent appends the progress of a lane that t sends on.
func (t *Task) Sent(dst []int64, link, lane int) []int64 {
	numbers := t.outbox(link).progress[lane].numbers()
	return append(dst, numbers[:]...)
}

// Hear takes what [Task.Sent] gave for a sender whose parcels hold no records for
// t. It reports whether that is news.
func (t *Task) Hear(link, lane, from int, sent []int64) bool {
	l := t.inlets[link].lanes[lane]
	return len(sent) >= progressNumbers && l.hear(from, l.senders[from].then(sent))
}

// SaveLane appends what t has heard on a lane: its watermark, and then each
// sender's progress relative to that.
func (t *Task) SaveLane(dst []int64, link, lane int) []int64 {
	l := t.inlets[link].lanes[lane]
	dst = append(dst, l.all.Watermark)
	for _, p := range l.senders {
		numbers := p.numbers()
		dst = append(dst, numbers[0]-l.all.Watermark, numbers[1], numbers[2])
	}
	return dst
}

// RestoreLane takes what [Task.SaveLane] gave, when there may have been fewer senders.
func (t *Task) RestoreLane(link, lane int, saved []int64) {
	if len(saved) == 0 {
		return
	}
	l := t.inlets[link].lanes[lane]
	for i := range min(len(l.senders), len(saved)/progressNumbers) {
		numbers := saved[1+i*progressNumbers:]
		l.senders[i] = unstarted.then([]int64{numbers[0] + saved[0], numbers[1], numbers[2]})
	}
	l.all, l.holder = l.merge(l.senders)
	l.all.Watermark = max(l.all.Watermark, saved[0])
}

// Standing appends what the rest of its [Group] must know of a source task: its
// backlog, since when it is quiet, and where each topic's clock would go on from.
func (t *Task) Standing(dst []int64) []int64 {
	m := t.member
	dst = append(dst, m.backlog, m.quietSince)
	for i, a := range m.anchors {
		if t.feeds[i].timing.FollowClock {
			dst = append(dst, int64(a.topic), a.watermark, a.followedAt)
		}
	}
	return dst
}

// Others stand in a [Group] for its tasks in other processes.
type Others struct{ m *member }

// Others adds a member for the tasks that are not in this process.
func (g *Group) Others() Others { return Others{g.join(func() {})} }

// Hear takes the [Task.Standing] of each, which is empty if it has given none.
// It reports whether that is news. The zero Others hears nothing.
func (o Others) Hear(standings [][]int64) bool {
	if o.m == nil {
		return false
	}
	m, g := o.m, o.m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	backlog, quietSince := m.backlog, m.quietSince
	m.backlog, m.quietSince, m.anchors = state.End, state.Dawn, m.anchors[:0]
	for _, s := range standings {
		if len(s) < 2 {
			s = []int64{state.Dawn, state.End}
		}
		m.backlog, m.quietSince = min(m.backlog, s[0]), max(m.quietSince, s[1])
		for s = s[2:]; len(s) >= 3; s = s[3:] {
			m.anchors = append(m.anchors, anchor{uint32(s[0]), s[1], s[2]})
		}
	}
	g.raiseFloor()
	return backlog != m.backlog || quietSince != m.quietSince
}
