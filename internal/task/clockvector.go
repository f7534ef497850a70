package task

import (
	"maps"
	"slices"
)

// A ClockVector is how far a task's clocks have come.
//
// At a barrier the tasks of a stage have received the same watermarks, but not in the same
// order. One that learnt late that an idle partition had become active has gone further
// than the rest, and each has read the wall clock at its own moment. Their state can be
// rescaled only if they all advance to the highest ClockVector first.
type ClockVector []int64

// ClockVector returns the clocks of a task that has been drained.
func (t *Task) ClockVector() ClockVector {
	var level ClockVector
	for _, clock := range t.clocks() {
		level = append(level, *clock)
	}
	return level
}

// Highest returns the higher of each clock in two ClockVectors of one stage. l may be
// nil, and other is overwritten.
func (l ClockVector) Highest(other ClockVector) ClockVector {
	for i := range l {
		other[i] = max(other[i], l[i])
	}
	return other
}

// AdvanceClocks takes the task to the highest ClockVector of its stage, and drains
// what that fires. It is work for [Task.Run].
func (t *Task) AdvanceClocks(level ClockVector) {
	for i, clock := range t.clocks() {
		*clock = level[i]
	}
	t.Drain()
}

// clocks lists the values of a ClockVector, in an order that every task of a stage shares.
func (t *Task) clocks() []*int64 {
	clocks := []*int64{&t.Now}
	for _, link := range slices.Sorted(maps.Keys(t.inlets)) {
		for _, l := range t.inlets[link].channels {
			clocks = append(clocks, &l.all.Watermark)
		}
	}
	for _, o := range t.ops {
		for i, input := range o.inputs {
			if !input.Uneven {
				clocks = append(clocks, &o.in[i])
			}
		}
	}
	return clocks
}
