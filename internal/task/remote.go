package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// This file lets a runtime whose tasks are in several processes save what they
// know of each other's progress, and pass it on. It does so as lists of numbers,
// which docs/formats.md describes.

// ProgressNumbers is the length of one [Progress] in a list.
const ProgressNumbers = 3

// numbers gives Reached relative to Watermark, which is mostly zero.
func (p Progress) numbers() [ProgressNumbers]int64 {
	numbers := [...]int64{p.Watermark, p.Reached - p.Watermark, 0}
	if p.Idle {
		numbers[2] = 1
	}
	return numbers
}

// then returns the progress of a sender after its next report. That may be lower,
// if it has restarted and has yet to get a watermark from its own inputs.
func (p Progress) then(numbers []int64) Progress {
	return Progress{Watermark: max(p.Watermark, numbers[0]), Reached: max(p.Reached, numbers[0]+numbers[1]), Idle: numbers[2] == 1}
}

// AppendProgress appends the progress of a channel that t sends on. It is no lower than
// what it gave earlier, if anything, which may have been before a restart.
func (t *Task) AppendProgress(dst []int64, link, channel int, earlier []int64) []int64 {
	numbers := t.outbox(link).progress[channel].numbers()
	if len(earlier) >= ProgressNumbers {
		numbers = unstarted.then(earlier).then(numbers[:]).numbers()
	}
	return append(dst, numbers[:]...)
}

// ReceiveProgress takes what [Task.AppendProgress] gave for each sender on a channel. That
// is empty for one whose records t has yet to receive. It calls moved for each that has news.
func (t *Task) ReceiveProgress(link, channel int, sent [][]int64, moved func(from int)) {
	l, changed := t.inlets[link].channels[channel], false
	for from, numbers := range sent {
		if len(numbers) < ProgressNumbers {
			continue
		}
		if p := l.senders[from].then(numbers); p != l.senders[from] {
			l.senders[from], changed = p, true
			moved(from)
		}
	}
	if changed {
		l.remerge()
	}
}

// SaveChannel appends the watermark that t has received on a channel. The senders keep
// their own progress, but one that had ended under an earlier format has kept none. So once
// any has ended, each sender's follows, relative to the watermark.
func (t *Task) SaveChannel(dst []int64, link, channel int) []int64 {
	l := t.inlets[link].channels[channel]
	if dst = append(dst, l.all.Watermark); !slices.ContainsFunc(l.senders, Progress.ended) {
		return dst
	}
	for _, p := range l.senders {
		numbers := p.numbers()
		dst = append(dst, numbers[0]-l.all.Watermark, numbers[1], numbers[2])
	}
	return dst
}

// RestoreChannel takes what [Task.SaveChannel] gave, when there may have been fewer senders.
func (t *Task) RestoreChannel(link, channel int, saved []int64) {
	if len(saved) == 0 {
		return
	}
	l := t.inlets[link].channels[channel]
	for i := range min(len(l.senders), len(saved)/ProgressNumbers) {
		numbers := saved[1+i*ProgressNumbers:]
		l.senders[i] = unstarted.then([]int64{numbers[0] + saved[0], numbers[1], numbers[2]})
	}
	l.all.Watermark = saved[0]
	l.remerge()
}

// AppendAlignment appends what the rest of its [WatermarkGroup] must know of a source
// task: its backlog, since when it is quiet, and where each of its partitions is.
func (t *Task) AppendAlignment(dst []int64) []int64 {
	m := t.member
	dst = append(dst, m.backlog, m.quietSince)
	for _, a := range m.partitionStates {
		var active int64
		if a.active {
			active = 1
		}
		dst = append(dst, int64(a.topic), a.watermark, a.followedAt, active)
	}
	return dst
}

// RemoteTasks represent the tasks of a [WatermarkGroup] that are in other processes.
type RemoteTasks struct{ m *member }

// RemoteTasks adds a member for the tasks that are not in this process.
//
// From then on no partition tells the tasks downstream that it is idle: its process
// could die, and it would still count as idle while records piled up. Instead, an
// idle partition raises its own watermark to that of the others.
func (g *WatermarkGroup) RemoteTasks() RemoteTasks {
	g.apart = true
	return RemoteTasks{g.join(func() {})}
}

// anyTopic is the topic of a task that has not reported. No topic hashes to it.
const anyTopic = 0

// Update takes what [Task.AppendAlignment] gave for each task, which is empty for
// one that has not reported. It reports whether anything has changed. On the zero
// RemoteTasks it does nothing.
func (o RemoteTasks) Update(standings [][]int64) bool {
	if o.m == nil {
		return false
	}
	m, g := o.m, o.m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	backlog, quietSince, anchors := m.backlog, m.quietSince, m.partitionStates
	m.backlog, m.quietSince, m.partitionStates = state.End, state.MinTime, make([]partitionState, 0, len(anchors))
	for _, s := range standings {
		if len(s) < 2 {
			s = []int64{state.MinTime, state.End, anyTopic, state.MinTime, state.MinTime, 1}
		}
		m.backlog, m.quietSince = min(m.backlog, s[0]), max(m.quietSince, s[1])
		for s = s[2:]; len(s) >= 4; s = s[4:] {
			m.partitionStates = append(m.partitionStates, partitionState{uint32(s[0]), s[1], s[2], s[3] == 1})
		}
	}
	g.raiseFloor()
	return backlog != m.backlog || quietSince != m.quietSince || !slices.Equal(anchors, m.partitionStates)
}

// idleWatermark returns the watermark that an idle partition of a topic is raised to. As
// in [merge], that is the lowest of the topic's active partitions. With none, it is
// their highest, or the same of the whole group if that is further.
func (g *WatermarkGroup) idleWatermark(topic uint32) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	lowest, highest := [2]int64{state.End, state.End}, [2]int64{state.MinTime, state.MinTime} // of the topic, and of all
	for _, m := range g.members {
		for _, a := range m.partitionStates {
			for i := range lowest {
				if i == 0 && a.topic != topic && a.topic != anyTopic {
					continue
				}
				if highest[i] = max(highest[i], a.watermark); a.active {
					lowest[i] = min(lowest[i], a.watermark)
				}
			}
		}
	}
	switch {
	case lowest[0] != state.End:
		return lowest[0]
	case lowest[1] != state.End:
		return max(highest[0], lowest[1])
	}
	return highest[1]
}
