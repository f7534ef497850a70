package app

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
)

// An Extent is what some partitions hold.
type Extent struct {
	Listed time.Time // no later than the ends

	// An end is the high watermark. Committed records may lie behind an open
	// transaction, so the last stable offset is only how far a consumer gets for now.
	Starts, Ends map[admin.TopicPartition]int64

	// Deleted is the offset before which records were deleted, and not just compacted.
	Deleted map[admin.TopicPartition]int64
}

// Extent lists what some partitions hold now.
func (e *Env) Extent(ctx context.Context, tps ...admin.TopicPartition) (x Extent, err error) {
	x.Listed, x.Deleted = time.Now(), map[admin.TopicPartition]int64{}
	if x.Starts, err = e.Cluster.AwaitOffsets(ctx, admin.LogStart, tps...); err != nil {
		return x, err
	}
	if x.Ends, err = e.Cluster.AwaitOffsets(ctx, admin.LogEnd, tps...); err != nil {
		return x, err
	}
	var doubtful []admin.TopicPartition
	for tp, start := range x.Starts {
		// Compaction always leaves the last batch.
		if x.Deleted[tp] = start; start > 0 && start < x.Ends[tp] && e.Plan.Topics[tp.Topic].Settings["cleanup.policy"] == "compact" {
			doubtful = append(doubtful, tp)
		}
	}
	if len(doubtful) == 0 {
		return x, nil
	}
	moves, err := e.Progress.compactionMovesStart(ctx)
	if moves {
		for _, tp := range doubtful {
			x.Deleted[tp] = 0
		}
	}
	return x, err
}

// TopicsByName returns the topics that have had records, are named like the
// application's internal ones, and belong to no other that the cluster knows of.
func TopicsByName(ctx context.Context, c *admin.Cluster) (names []string, _ error) {
	topics, err := c.ListTopics(ctx)
	if err != nil {
		return nil, c.Config.Explain("list the topics", err)
	}
	groups, _ := c.ListGroups(ctx) // Without them, more topics are in doubt.
	prefix := c.Config.Application + "-"
	others := groups.Groups()
	for name := range topics {
		if application, ok := strings.CutSuffix(name, "-progress"); ok {
			others = append(others, application)
		}
	}
	for _, name := range topics.Names() {
		if !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, "-changelog") && !strings.HasSuffix(name, "-repartition") ||
			slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, prefix) && strings.HasPrefix(name, other+"-") }) {
			continue
		}
		var ends map[admin.TopicPartition]int64
		gone, err := c.WhileExists(ctx, name, func(ctx context.Context) (err error) {
			ends, err = c.AwaitOffsets(ctx, admin.LogEnd, admin.Partitions(name, len(topics[name].Partitions))...)
			return err
		})
		if err != nil {
			return nil, err
		}
		if !gone && slices.ContainsFunc(slices.Collect(maps.Values(ends)), func(end int64) bool { return end > 0 }) {
			names = append(names, name)
		}
	}
	return names, nil
}
