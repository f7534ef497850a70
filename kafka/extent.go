package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// An extent is what some partitions hold.
type extent struct {
	listed time.Time // no later than the ends

	// An end is the high watermark. Committed records may lie behind an open
	// transaction, so the last stable offset is only how far a consumer gets for now.
	starts, ends map[admin.TopicPartition]int64

	// deleted is the offset before which records were deleted, and not just compacted.
	deleted map[admin.TopicPartition]int64
}

func (s *session) listExtent(ctx context.Context, tps ...admin.TopicPartition) (e extent, err error) {
	e.listed, e.deleted = time.Now(), map[admin.TopicPartition]int64{}
	if e.starts, err = s.cluster.AwaitOffsets(ctx, admin.LogStart, tps...); err != nil {
		return e, err
	}
	if e.ends, err = s.cluster.AwaitOffsets(ctx, admin.LogEnd, tps...); err != nil {
		return e, err
	}
	var doubtful []admin.TopicPartition
	for tp, start := range e.starts {
		// Compaction always leaves the last batch.
		if e.deleted[tp] = start; start > 0 && start < e.ends[tp] && s.Topics[tp.Topic].Settings["cleanup.policy"] == "compact" {
			doubtful = append(doubtful, tp)
		}
	}
	if len(doubtful) == 0 {
		return e, nil
	}
	moves, err := s.compactionMovesStart(ctx)
	if moves {
		for _, tp := range doubtful {
			e.deleted[tp] = 0
		}
	}
	return e, err
}

// addInputSettings goes on without those that it may not read. They spare checks,
// and are needed only where compaction has emptied the end of a partition.
func (s *session) addInputSettings(ctx context.Context, topics map[string]admin.Topic) error {
	for _, topic := range s.plan.InputTopics() {
		if err := s.cluster.AddSettings(ctx, topics, topic); admin.IsRetriable(err) {
			return err
		}
	}
	return nil
}

func (r *replica) changelogPartitions() (tps []admin.TopicPartition) {
	for _, c := range r.changelogs {
		tps = append(tps, c.TopicPartition)
	}
	return tps
}

// needsCheckpoint returns nil if the changelogs alone have all of the replica's
// rows. Otherwise it refuses the task, given why it has no checkpoint.
func (r *replica) needsCheckpoint(logs extent, cause error) error {
	i := slices.IndexFunc(r.changelogs, func(c *changelogPartition) bool { return logs.deleted[c.TopicPartition] > 0 })
	if i < 0 {
		return nil
	}
	c := r.changelogs[i]
	return fmt.Errorf("offsets 0 to %d of changelog %v have been deleted, so store %q has lost rows unless a checkpoint of task %v has them, and %w; start with the StateDir or Checkpoints, Backend and stores that the task last ran with, or %s",
		logs.deleted[c.TopicPartition]-1, c.TopicPartition, c.Name, r.TaskID, cause, startOver)
}

var errNoCheckpoint = errors.New("there is none")

// alignChangelogs sets the replica, which has been loaded, to go on at what its
// changelogs still hold.
func (r *replica) alignChangelogs(logs extent) error {
	// A remote checkpoint may be newer than the extent.
	ends, err := r.s.cluster.AwaitOffsets(r.ctx, admin.LogEnd, r.changelogPartitions()...)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if isComplete(r.TaskID, r.last, logs) {
		r.fresh = logs.listed
	}
	for _, c := range r.changelogs {
		if next := c.next.Load(); next > ends[c.TopicPartition] {
			return fmt.Errorf("changelog %v ends at offset %d, and the checkpoint in %s had come to %d, so the brokers have lost committed rows; if the whole cluster was put back to an earlier time, delete the checkpoints, or else %s",
				c.TopicPartition, ends[c.TopicPartition], r.s.checkpointDir(r.TaskID), next, startOver)
		}
		if logs.deleted[c.TopicPartition] > 0 {
			r.s.cfg.Logger.Warn("the start of a changelog has been deleted, so only the task's checkpoints have all its rows; take a savepoint, and start a new Application from it",
				"topic", c.Changelog, "partition", c.Partition, "start", logs.deleted[c.TopicPartition])
		}
		c.next.Store(max(c.next.Load(), logs.starts[c.TopicPartition]))
	}
	return nil
}
