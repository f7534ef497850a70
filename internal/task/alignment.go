package task

import (
	"sync"

	"github.com/millrace-streams/millrace/internal/state"
)

// A WatermarkGroup aligns the source tasks whose watermarks are combined downstream.
// It pauses those that run ahead, and tells them when all are quiet. Each reports to
// it once a batch, from its own goroutine.
//
// A lead is measured in records, not in event time. Records are what piles up
// in state, and no span of time suits both dense inputs and sparse ones.
type WatermarkGroup struct {
	// Lead is the most records that a task reads beyond the slowest's watermark.
	// Zero is no limit.
	Lead int64

	// apart says that some members are in other processes; see [WatermarkGroup.RemoteTasks].
	apart bool

	mu      sync.Mutex
	members []*member
	floor   int64 // the lowest backlog
}

// A member is one task of a WatermarkGroup, which guards the fields that others read.
type member struct {
	group *WatermarkGroup
	wake  func()

	backlog         int64 // the lowest watermark of its aligned partitions that have one
	waitsFor        int64 // the floor that lets it go on, or state.MinTime if it is not paused
	quietSince      int64
	partitionStates []partitionState // by source partition

	// marks are the backlog after each of the last quarters of a lead, oldest first.
	marks  [4]int64
	marked int64 // the records read at the newest
	paused bool
}

type partitionState struct {
	topic                 uint32
	watermark, followedAt int64
	active                bool // it is neither idle nor ended
}

func (g *WatermarkGroup) join(wake func()) *member {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := &member{group: g, wake: wake, backlog: state.MinTime, waitsFor: state.MinTime, quietSince: state.End}
	m.marks = [...]int64{state.MinTime, state.MinTime, state.MinTime, state.MinTime}
	g.members, g.floor = append(g.members, m), state.MinTime
	return m
}

// report tells the group how far t has come, and decides whether it is paused.
//
// A task waits only for a lower backlog than its own, so the slowest never does.
// A partition that is caught up has no backlog: waiting for it could last for
// ever, since its producer may be the one that a pause would block.
func (m *member) report(t *Task) {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	before := m.backlog
	m.backlog, m.quietSince, m.partitionStates = state.End, state.MinTime, m.partitionStates[:0]
	for _, c := range t.partitionClocks {
		if c.reader.Timely && c.timing.Watermarked && c.quietSince == state.End {
			m.backlog = min(m.backlog, c.watermark)
		}
		m.quietSince = max(m.quietSince, c.quietSince)
		if c.timing.Watermarked {
			m.partitionStates = append(m.partitionStates, partitionState{c.topic, c.watermark, c.followedAt, !c.idle && !c.ended})
		}
	}
	if g.Lead == 0 {
		return
	}
	m.waitsFor = state.MinTime
	if before == g.floor && m.backlog > before {
		g.raiseFloor()
	}
	g.floor = min(g.floor, m.backlog)

	if m.paused = false; m.backlog == state.End {
		return
	}
	if read := t.Counts.Read; read-m.marked >= g.Lead/int64(len(m.marks)) {
		m.marks, m.marked = [...]int64{m.marks[1], m.marks[2], m.marks[3], m.backlog}, read
	}
	if mark := min(m.marks[0], m.backlog); mark > g.floor {
		m.paused, m.waitsFor = true, mark
	}
}

func (g *WatermarkGroup) raiseFloor() {
	g.floor = state.End
	for _, m := range g.members {
		g.floor = min(g.floor, m.backlog)
	}
	for _, m := range g.members {
		if m.waitsFor != state.MinTime && m.waitsFor <= g.floor {
			m.waitsFor = state.MinTime
			m.wake()
		}
	}
}

// allQuiet returns since when every partition has been caught up, and where a
// topic's watermark would be by now had it followed the wall clock meanwhile.
func (g *WatermarkGroup) allQuiet(topic uint32, now int64) (since, watermark int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	since, watermark = state.MinTime, state.MinTime
	for _, m := range g.members {
		since = max(since, m.quietSince)
	}
	if since > now {
		return since, watermark
	}
	for _, m := range g.members {
		for _, a := range m.partitionStates {
			if a.topic == topic {
				watermark = max(watermark, state.Add(a.watermark, now-max(since, a.followedAt)))
			}
		}
	}
	return since, watermark
}

// Paused reports whether the task is too far ahead to read on. It must go on
// with all else, and is woken for the Run that ends the pause.
func (t *Task) Paused() bool { return t.member != nil && t.member.paused }
