package commit

import (
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
)

// The brokers refuse the offsets of a member that is not in the present generation.
// That leaves a member which has missed a generation and is back: another may have
// had its tasks meanwhile. Every commit leaves a token of its own with its offsets,
// so the group's offsets show whether one has.

// Own adds a partition of a task that starts work, with the group's offset in it.
func (p *Protocol) Own(tp admin.TopicPartition, committed admin.CommittedOffset) {
	p.owned[tp] = committed
}

// Disown removes a partition of a task that has stopped.
func (p *Protocol) Disown(tp admin.TopicPartition) { delete(p.owned, tp) }

// Owned returns the partitions of the working tasks.
func (p *Protocol) Owned() []admin.TopicPartition { return slices.Collect(maps.Keys(p.owned)) }

// MustVerify reports whether [Protocol.Verify] needs the group's offsets.
func (p *Protocol) MustVerify(as *group.Assignment) bool {
	return as.Missed != p.verified && len(p.owned) > 0
}

// Verify returns [group.ErrLost] if another instance has committed for a working task,
// in a generation that this one missed before an assignment.
func (p *Protocol) Verify(as *group.Assignment, fetched Offsets) error {
	if p.MustVerify(as) {
		for tp, own := range p.owned {
			if fetched[tp] != own {
				return group.ErrLost
			}
		}
	}
	p.verified = as.Missed
	return nil
}

// SoleOwner is the fence of an instance that got a task when it had missed so many
// generations. After one more, another may have had that task.
func SoleOwner(missed int) Fence {
	return func(as *group.Assignment) error {
		if as.Missed != missed {
			return group.ErrLost
		}
		return nil
	}
}
