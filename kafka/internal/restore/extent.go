package restore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
)

// ChangelogPartitions returns those of the task's stores.
func (s *State) ChangelogPartitions() (tps []admin.TopicPartition) {
	for _, c := range s.changelogs {
		tps = append(tps, c.TopicPartition)
	}
	return tps
}

// needsCheckpoint returns nil if the changelogs alone have all of the state's
// rows. Otherwise it refuses the task, given why it has no checkpoint.
func (s *State) needsCheckpoint(logs app.Extent, cause error) error {
	i := slices.IndexFunc(s.changelogs, func(c *changelogPartition) bool { return logs.Deleted[c.TopicPartition] > 0 })
	if i < 0 {
		return nil
	}
	c := s.changelogs[i]
	return fmt.Errorf("offsets 0 to %d of changelog %v have been deleted, so store %q has lost rows unless a checkpoint of task %v has them, and %w; start with the StateDir or Checkpoints, Backend and stores that the task last ran with, or %s",
		logs.Deleted[c.TopicPartition]-1, c.TopicPartition, c.Name, s.id, cause, admin.StartOver)
}

var errNoCheckpoint = errors.New("there is none")

// alignChangelogs sets the state, which has been loaded, to go on at what its
// changelogs still hold.
func (s *State) alignChangelogs(logs app.Extent) error {
	// A remote checkpoint may be newer than the extent.
	ends, err := s.manager.Cluster.AwaitOffsets(s.ctx, admin.LogEnd, s.ChangelogPartitions()...)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if isComplete(s.id, s.last, logs) {
		s.fresh = logs.Listed
	}
	for _, c := range s.changelogs {
		if next := c.next.Load(); next > ends[c.TopicPartition] {
			return fmt.Errorf("changelog %v ends at offset %d, and the checkpoint in %s had come to %d, so the brokers have lost committed rows; if the whole cluster was put back to an earlier time, delete the checkpoints, or else %s",
				c.TopicPartition, ends[c.TopicPartition], s.manager.checkpointDir(s.id), next, admin.StartOver)
		}
		if logs.Deleted[c.TopicPartition] > 0 {
			s.manager.Logger.Warn("the start of a changelog has been deleted, so only the task's checkpoints have all its rows; take a savepoint, and start a new Application from it",
				"topic", c.Changelog, "partition", c.Partition, "start", logs.Deleted[c.TopicPartition])
		}
		c.next.Store(max(c.next.Load(), logs.Starts[c.TopicPartition]))
	}
	return nil
}
