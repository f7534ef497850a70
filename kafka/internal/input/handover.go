package input

import (
	"cmp"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/reshuffle"
)

// A handover keeps each key's order in an input that has come to be shuffled.
//
// When a producer changes its partitioner or its encoding, or the topic gains partitions,
// a key's older records are in the partition of its state and its newer ones in another.
// So each partition is read up to its first misplaced record, or to the end that it
// had, and goes on from there only once all of them have committed as much.
type handover struct {
	in         *Partition
	partitions int   // of the state
	end        int64 // of the partition, when its task started
	reached    bool
	format     *types.KeyFormat // of the state, if it has one
}

func handoverName(tp admin.TopicPartition) string { return "handover/" + tp.String() }

// resumeHandover is for an input whose task reads no other partition. One that reads
// them all takes their records in time order.
func (in *Partition) resumeHandover(stage *graph.Stage) {
	name := handoverName(in.TopicPartition)
	if in.env.Plan.Reshuffled[in.Topic] == 0 {
		return
	}
	h := &handover{in: in, partitions: in.env.Plan.Reshuffled[in.Topic], end: in.end, reached: len(in.env.Progress.Get(name)) > 0}
	for _, l := range in.env.Plan.Links {
		if l.From == stage && in.env.Plan.Pinned[l.To.ID] > 0 {
			h.format = cmp.Or(h.format, l.To.KeyFormat)
		}
	}
	in.owner.Fields.Track(name, func(dst []int64) []int64 {
		if h.hasReached() {
			dst = append(dst, 1)
		}
		return dst
	})
	if !h.over() {
		in.handover, in.owner.FollowsProgress = h, true
	}
}

// admits reports whether the oldest record of the queue is from before the change.
func (h *handover) admits() bool {
	q := &h.in.queue
	if h.reached || q.Next() >= h.end {
		return false
	}
	key := q.NextKey()
	return !reshuffle.Misplaced(key, h.in.Partition, h.partitions) && (h.format == nil || key == nil || h.format.Frames(key))
}

// hasReached reports whether all the partition's records from before the change are processed.
func (h *handover) hasReached() bool {
	in := h.in
	if _, _, pending := in.decoder.Next(); !h.reached && !pending {
		h.reached = in.position() >= min(h.end, in.stop) || !in.queue.Empty() && !h.admits()
	}
	return h.reached
}

// over reports whether the partition may be read on.
func (h *handover) over() bool {
	return h.hasReached() && !slices.ContainsFunc(admin.Partitions(h.in.Topic, min(h.partitions, h.in.env.Plan.Topics[h.in.Topic].Partitions)), func(tp admin.TopicPartition) bool {
		return len(h.in.env.Progress.Get(handoverName(tp))) == 0
	})
}

// handingOver ends the stage task's handovers that are over, and reports whether any is left.
func (r *Reader) handingOver() (left bool) {
	for _, in := range r.inputs {
		if in.handover != nil && in.handover.over() {
			in.handover = nil
		}
		left = left || in.handover != nil
	}
	return left
}
