package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// ResetOptions say how [Reset] goes about it.
type ResetOptions struct {
	// Confirm deletes. Without it, Reset only says what it would delete.
	Confirm bool
}

// Reset makes an application start over: it deletes its internal topics and its
// group's offsets, and leaves its inputs and outputs alone. It describes each
// thing that it has deleted, for people to read. No instance may be running.
//
// It needs only the Application and the way to its brokers. Checkpoints that are
// left on the instances are recognised as out of date.
func Reset(ctx context.Context, cfg Config, options ResetOptions) (deleted []string, err error) {
	if cfg.StateDir == "" {
		cfg.StateDir = "unused"
	}
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	c, err := admin.NewCluster(cfg.client)
	if err == nil {
		defer c.Close()
		deleted, err = reset(ctx, c, options.Confirm)
	}
	if err != nil {
		err = fmt.Errorf("millrace: reset: %w", err)
	}
	return deleted, err
}

func reset(ctx context.Context, c *admin.Cluster, confirm bool) (deleted []string, _ error) {
	name := c.Config.Application
	if err := c.Connect(ctx); err != nil {
		return nil, err
	}
	groups, err := c.DescribeGroups(ctx, name)
	group := groups[name]
	if err == nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
		err = group.Err
	}
	if err != nil {
		return nil, c.Config.Explain("describe its group", err)
	}
	if len(group.Members) > 0 {
		return nil, fmt.Errorf("application %q has %d instances; stop them all, and wait for any that were killed to time out", name, len(group.Members))
	}
	topics, err := internalTopics(ctx, c, group.Err == nil && group.State != "Dead")
	if err != nil {
		return nil, err
	}
	// The progress topic goes last, so that a reset which fails halfway can be repeated.
	if group.Err == nil && group.State != "Dead" {
		if confirm {
			if _, err := c.DeleteGroup(ctx, name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
				return nil, c.Config.Explain("delete its group", err)
			}
		}
		deleted = append(deleted, "the offsets of consumer group "+name)
	}
	for _, topic := range topics {
		if confirm {
			if _, err := c.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return deleted, c.Config.Explain("delete topic "+topic, err)
			}
		}
		deleted = append(deleted, "topic "+topic)
	}
	return deleted, nil
}

// internalTopics goes by the metadata and not by names alone, which another
// application's could begin with too. The progress topic is last.
func internalTopics(ctx context.Context, c *admin.Cluster, hasGroup bool) ([]string, error) {
	own := progress.Topic(c.Config.Application)
	existing, err := c.Describe(ctx, own)
	if err != nil || len(existing) == 0 && !hasGroup {
		return nil, err
	}
	recorded := new(plan.Metadata)
	if len(existing) > 0 {
		gone, err := c.WhileExists(ctx, own, func(ctx context.Context) (err error) {
			recorded, err = readMetadata(ctx, c, own)
			return err
		})
		if gone {
			return internalTopics(ctx, c, hasGroup)
		} else if err != nil {
			return nil, err
		}
	}
	if recorded.Internal == nil && recorded.Fingerprint == "" {
		return slices.Collect(maps.Keys(existing)), checkStateless(ctx, c)
	}
	topics, err := c.Describe(ctx, recorded.Internal...)
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(topics)), func(topic string) bool { return !strings.HasPrefix(topic, c.Config.Application+"-") })
	return append(names, own), nil
}

// readMetadata first aborts what killed instances have left open, which it could lie behind.
func readMetadata(ctx context.Context, c *admin.Cluster, topic string) (*plan.Metadata, error) {
	open, _ := c.ListTransactions(ctx, nil, []string{"Ongoing"})
	for id := range open {
		if txn.IsInstance(c.Config.Application, id) {
			_ = c.AbortTransaction(ctx, id) // Its time-out does the same.
		}
	}
	l := progress.NewLog(topic)
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	follower.Go(func() { cancel(followProgress(ctx, l, c.Config, func() {})) })
	if err := catchUpProgress(ctx, l, c, admin.LogEnd); err != nil {
		return nil, err
	}
	return progress.Document[plan.Metadata](l, plan.MetadataKey)
}

// checkStateless refuses to delete the offsets of an application with no metadata while
// its state may stay, since the input would then be added to that a second time.
func checkStateless(ctx context.Context, c *admin.Cluster) error {
	topics, err := topicsByName(ctx, c)
	if err != nil || len(topics) == 0 {
		return err
	}
	return fmt.Errorf("application %q has no record of its internal topics, and %s are named like them; delete those that are its own with kafka-topics.sh --delete, and reset it again",
		c.Config.Application, strings.Join(topics, ", "))
}

// topicsByName returns the topics that have had records, are named like the
// application's internal ones, and belong to no other that the cluster knows of.
func topicsByName(ctx context.Context, c *admin.Cluster) (names []string, _ error) {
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
