// Package reset finds and deletes the internal topics and offsets of an application.
package reset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// Run describes what it has deleted or, without confirm, what it would. It first
// completes what the tasks have left in sinks, which are by topic.
func Run(ctx context.Context, c *admin.Cluster, confirm bool, sinks map[string]*sink.Sink) (deleted []string, _ error) {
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
	if len(sinks) > 0 && slices.Contains(topics, progress.Topic(name)) {
		if confirm {
			if err := recoverSinks(ctx, c, sinks); err != nil {
				return nil, err
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(sinks)) {
			deleted = append(deleted, "any uncommitted rows in the sink of "+topic)
		}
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
		gone, err := c.WhileExists(ctx, own, func(ctx context.Context) error {
			l, err := readProgress(ctx, c)
			if err == nil {
				recorded, err = l.Metadata()
			}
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

func recoverSinks(ctx context.Context, c *admin.Cluster, sinks map[string]*sink.Sink) error {
	l, err := readProgress(ctx, c)
	if err != nil {
		return err
	}
	staged, err := bound.ReadStaged(l.Log)
	if err != nil {
		return err
	}
	return staged.Recover(ctx, sinks, c.Config.Logger)
}

// readProgress first aborts what killed instances have left open, which records could lie behind.
func readProgress(ctx context.Context, c *admin.Cluster) (*app.Progress, error) {
	open, _ := c.ListTransactions(ctx, nil, []string{"Ongoing"})
	for id := range open {
		if _, ours := txn.InstanceOf(c.Config.Application, id); ours {
			_ = c.AbortTransaction(ctx, id) // Its time-out does the same.
		}
	}
	l := app.NewProgress(c)
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	follower.Go(func() { cancel(l.Follow(ctx, func() {})) })
	return l, l.CatchUp(ctx, admin.LogEnd)
}

// checkStateless refuses to delete the offsets of an application with no metadata while
// its state may stay, since the input would then be added to that a second time.
func checkStateless(ctx context.Context, c *admin.Cluster) error {
	topics, err := app.TopicsByName(ctx, c)
	if err != nil || len(topics) == 0 {
		return err
	}
	return fmt.Errorf("application %q has no record of its internal topics, and %s are named like them; delete those that are its own with kafka-topics.sh --delete, and reset it again",
		c.Config.Application, strings.Join(topics, ", "))
}
