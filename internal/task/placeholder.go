package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// This file is for topics whose partitions come and go while the task runs.

// A Placeholder stands for the partitions of a topic that have yet to appear. It keeps
// event time from ending with those that there are.
type Placeholder struct{ clock *partitionClock }

// NewPlaceholder adds one for a topic that t reads. It holds nothing at first.
func NewPlaceholder(t *Task, topic string) Placeholder {
	c := &newSourcePartition(t, topic, "", nil).partitionClock
	c.origin, c.caughtUp, c.vacant, c.view = 0, true, true, t.addPartitionViews(1)
	c.attach()
	t.describe(c)
	return Placeholder{c}
}

// Hold has it act as a quiet partition at a watermark, or with [state.End] as an idle one.
func (p Placeholder) Hold(watermark int64) {
	if p.clock.vacant = watermark == state.End; !p.clock.vacant {
		p.clock.watermark, p.clock.quietSince = watermark, state.End
	}
}

// End says that no more partitions can appear.
func (p Placeholder) End() { p.clock.End() }

// Watermark returns the partition's own.
func (f *SourcePartition) Watermark() int64 { return f.watermark }

// Vanished says whether the partition's source has ceased to list it. Nothing then
// waits for it once it has caught up.
func (f *SourcePartition) Vanished(gone bool) { f.vacant = gone }

// Forget takes a partition that has ended out of the task's status.
func (f *SourcePartition) Forget() { f.origin = 0 }

// Replace is [NewSourcePartition] for a new partition, in the place of one that is forgotten.
func (f *SourcePartition) Replace(partition string) *SourcePartition {
	o, t := f.reader, f.reader.Task
	next := newSourcePartition(t, f.Topic, partition, nil)
	i := slices.Index(t.partitionClocks, &f.partitionClock)
	input := slices.Index(o.partitions, i)
	next.view, t.partitionClocks[i] = f.view, &next.partitionClock
	o.inputs[input].From, o.in[input] = &next.progress, state.MinTime
	t.describe(&next.partitionClock)
	return next
}
