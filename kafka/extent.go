package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An extent is what some partitions hold.
type extent struct {
	listed time.Time // no later than the ends

	// An end is the high watermark. Committed records may lie behind an open
	// transaction, so the last stable offset is only how far a consumer gets for now.
	starts, ends map[place]int64

	// deleted is the offset before which records were deleted, and not just compacted.
	deleted map[place]int64
}

func (s *session) listExtent(ctx context.Context, places ...place) (e extent, err error) {
	e.listed, e.deleted = time.Now(), map[place]int64{}
	if e.starts, err = s.cluster.mustList(ctx, logStart, places...); err != nil {
		return e, err
	}
	if e.ends, err = s.cluster.mustList(ctx, logEnd, places...); err != nil {
		return e, err
	}
	var doubtful []place
	for at, start := range e.starts {
		// Compaction always leaves the last batch.
		if e.deleted[at] = start; start > 0 && start < e.ends[at] && s.topics[at.topic].settings["cleanup.policy"] == "compact" {
			doubtful = append(doubtful, at)
		}
	}
	if len(doubtful) == 0 {
		return e, nil
	}
	moves, err := s.compactionMovesStart(ctx)
	if moves {
		for _, at := range doubtful {
			e.deleted[at] = 0
		}
	}
	return e, err
}

func (t topicInfo) compacted() bool { return strings.Contains(t.settings["cleanup.policy"], "compact") }

// addInputSettings goes on without those that it may not read. They spare checks,
// and are needed only where compaction has emptied the end of a partition.
func (s *session) addInputSettings(ctx context.Context, topics map[string]topicInfo) error {
	for _, topic := range s.plan.inputTopics() {
		if err := s.cluster.addSettings(ctx, topics, topic); isPassing(err) {
			return err
		}
	}
	return nil
}

func (r *replica) changelogPlaces() (places []place) {
	for _, c := range r.changelogs {
		places = append(places, c.place)
	}
	return places
}

// needsCheckpoint returns nil if the changelogs alone have all of the replica's
// rows. Otherwise it refuses the task, given why it has no checkpoint.
func (r *replica) needsCheckpoint(logs extent, cause error) error {
	i := slices.IndexFunc(r.changelogs, func(c *changelog) bool { return logs.deleted[c.place] > 0 })
	if i < 0 {
		return nil
	}
	c := r.changelogs[i]
	return fmt.Errorf("offsets 0 to %d of changelog %v have been deleted, so store %q has lost rows unless a checkpoint of task %v has them, and %w; start with the StateDir or Checkpoints, Backend and stores that the task last ran with, or %s",
		logs.deleted[c.place]-1, c.place, c.Name, r.slot, cause, startOver)
}

var errNoCheckpoint = errors.New("there is none")

// alignChangelogs sets the replica, which has been loaded, to go on at what its
// changelogs still hold.
func (r *replica) alignChangelogs(logs extent) error {
	// A shared checkpoint may be newer than the extent.
	ends, err := r.s.cluster.mustList(r.ctx, logEnd, r.changelogPlaces()...)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if isComplete(r.slot, r.last, logs) {
		r.fresh = logs.listed
	}
	for _, c := range r.changelogs {
		if next := c.next.Load(); next > ends[c.place] {
			return fmt.Errorf("changelog %v ends at offset %d, and the checkpoint in %s had come to %d, so the brokers have lost committed rows; if the whole cluster was put back to an earlier time, delete the checkpoints, or else %s",
				c.place, ends[c.place], r.s.checkpointDir(r.slot), next, startOver)
		}
		if logs.deleted[c.place] > 0 {
			r.s.cfg.Logger.Warn("the start of a changelog has been deleted, so only the task's checkpoints have all its rows; take a savepoint, and start a new Application from it",
				"topic", c.store.topic, "partition", c.partition, "start", logs.deleted[c.place])
		}
		c.next.Store(max(c.next.Load(), logs.starts[c.place]))
	}
	return nil
}
