package task

import (
	"maps"
	"slices"
)

// A Level is how far a task's clocks have come.
//
// The tasks of a stage have had the same news at a barrier, but not in the same
// order. One that heard late of an idle partition's waking has gone further than
// the rest, and each has read the wall clock at its own moment. Their state can be
// shared out anew only if they all go on to the highest Level first.
type Level []int64

// Level returns that of a task that has been drained.
func (t *Task) Level() Level {
	var level Level
	for _, clock := range t.clocks() {
		level = append(level, *clock)
	}
	return level
}

// Highest returns the higher of each clock in two Levels of one stage. l may be
// nil, and other is overwritten.
func (l Level) Highest(other Level) Level {
	for i := range l {
		other[i] = max(other[i], l[i])
	}
	return other
}

// Reach takes the task to the highest Level of its stage, and drains what that
// fires. It is work for [Task.Run].
func (t *Task) Reach(level Level) {
	for i, clock := range t.clocks() {
		*clock = level[i]
	}
	t.Drain()
}

// clocks lists the values of a Level, in an order that every task of a stage shares.
func (t *Task) clocks() []*int64 {
	clocks := []*int64{&t.Now}
	for _, link := range slices.Sorted(maps.Keys(t.inlets)) {
		for _, l := range t.inlets[link].lanes {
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
