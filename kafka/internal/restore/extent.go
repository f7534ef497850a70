package restore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
)

// ChangelogPartitions returns those of the task's stores.
func (r *State) ChangelogPartitions() (tps []admin.TopicPartition) {
	for _, c := range r.changelogs {
		tps = append(tps, c.TopicPartition)
	}
	return tps
}

// needsCheckpoint returns nil if the changelogs alone have all of the state's
// rows. Otherwise it refuses the task, given why it has no checkpoint.
func (r *State) needsCheckpoint(logs app.Extent, cause error) error {
	i := slices.IndexFunc(r.changelogs, func(c *changelogPartition) bool { return logs.Deleted[c.TopicPartition] > 0 })
	if i < 0 {
		return nil
	}
	c := r.changelogs[i]
	return fmt.Errorf("offsets 0 to %d of changelog %v have been deleted, so store %q has lost rows unless a checkpoint of task %v has them, and %w; start with the StateDir or Checkpoints, Backend and stores that the task last ran with, or %s",
		logs.Deleted[c.TopicPartition]-1, c.TopicPartition, c.Name, r.id, cause, admin.StartOver)
}

var errNoCheckpoint = errors.New("there is none")

// alignChangelogs sets the state, which has been loaded, to go on at what its
// changelogs still hold.
func (r *State) alignChangelogs(logs app.Extent) error {
	// A remote checkpoint may be newer than the extent.
	ends, err := r.manager.Cluster.AwaitOffsets(r.ctx, admin.LogEnd, r.ChangelogPartitions()...)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if isComplete(r.id, r.last, logs) {
		r.fresh = logs.Listed
	}
	for _, c := range r.changelogs {
		if next := c.next.Load(); next > ends[c.TopicPartition] {
			return fmt.Errorf("changelog %v ends at offset %d, and the checkpoint in %s had come to %d, so the brokers have lost committed rows; if the whole cluster was put back to an earlier time, delete the checkpoints, or else %s",
				c.TopicPartition, ends[c.TopicPartition], r.manager.checkpointDir(r.id), next, admin.StartOver)
		}
		if logs.Deleted[c.TopicPartition] > 0 {
			r.manager.Logger.Warn("the start of a changelog has been deleted, so only the task's checkpoints have all its rows; take a savepoint, and start a new Application from it",
				"topic", c.Changelog, "partition", c.Partition, "start", logs.Deleted[c.TopicPartition])
		}
		c.next.Store(max(c.next.Load(), logs.Starts[c.TopicPartition]))
	}
	return nil
}
