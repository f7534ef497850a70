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
	c, err := newCluster(&cfg)
	if err == nil {
		defer c.Close()
		deleted, err = c.reset(ctx, options.Confirm)
	}
	if err != nil {
		err = fmt.Errorf("millrace: reset: %w", err)
	}
	return deleted, err
}

func (c *cluster) reset(ctx context.Context, confirm bool) (deleted []string, _ error) {
	name := c.cfg.Application
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	groups, err := c.DescribeGroups(ctx, name)
	group := groups[name]
	if err == nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
		err = group.Err
	}
	if err != nil {
		return nil, c.cfg.explain("describe its group", err)
	}
	if len(group.Members) > 0 {
		return nil, fmt.Errorf("application %q has %d instances; stop them all, and wait for any that were killed to time out", name, len(group.Members))
	}
	topics, err := c.internalTopics(ctx, group.Err == nil && group.State != "Dead")
	if err != nil {
		return nil, err
	}
	// The ledger goes last, so that a reset which fails halfway can be repeated.
	if group.Err == nil && group.State != "Dead" {
		if confirm {
			if _, err := c.DeleteGroup(ctx, name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
				return nil, c.cfg.explain("delete its group", err)
			}
		}
		deleted = append(deleted, "the offsets of consumer group "+name)
	}
	for _, topic := range topics {
		if confirm {
			if _, err := c.DeleteTopic(ctx, topic); err != nil {
				return deleted, c.cfg.explain("delete topic "+topic, err)
			}
		}
		deleted = append(deleted, "topic "+topic)
	}
	return deleted, nil
}

// internalTopics goes by the catalog and not by names alone, which another
// application's could begin with too. The ledger's is last.
func (c *cluster) internalTopics(ctx context.Context, hasGroup bool) ([]string, error) {
	b := &blueprint{application: c.cfg.Application}
	ledgers, err := c.describe(ctx, b.ledgerTopic())
	if err != nil || len(ledgers) == 0 && !hasGroup {
		return nil, err
	}
	recorded := new(catalog)
	if len(ledgers) > 0 {
		if recorded, err = c.readCatalog(ctx, b.ledgerTopic()); err != nil {
			return nil, err
		}
	}
	if recorded.Internal == nil && recorded.Shape == "" {
		return slices.Collect(maps.Keys(ledgers)), c.checkStateless(ctx)
	}
	topics, err := c.describe(ctx, recorded.Internal...)
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(topics)), func(topic string) bool { return !strings.HasPrefix(topic, b.application+"-") })
	return append(names, b.ledgerTopic()), nil
}

// readCatalog first aborts what killed instances have left open, which it could lie behind.
func (c *cluster) readCatalog(ctx context.Context, topic string) (*catalog, error) {
	open, _ := c.ListTransactions(ctx, nil, []string{"Ongoing"})
	for id := range open {
		if c.cfg.isInstance(id) {
			_ = c.abort(ctx, id) // Its time-out does the same.
		}
	}
	l := newLedger(topic)
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	follower.Go(func() { cancel(l.follow(ctx, c.cfg, func() {})) })
	if err := l.catchUp(ctx, c, logEnd); err != nil {
		return nil, err
	}
	return document[catalog](l, catalogKey)
}

// checkStateless refuses to delete the offsets of an application with no catalog while
// its state may stay, since the input would then be added to that a second time.
func (c *cluster) checkStateless(ctx context.Context) error {
	topics, err := c.topicsByName(ctx)
	if err != nil || len(topics) == 0 {
		return err
	}
	return fmt.Errorf("application %q has no record of its internal topics, and %s are named like them; delete those that are its own with kafka-topics.sh --delete, and reset it again",
		c.cfg.Application, strings.Join(topics, ", "))
}

// topicsByName returns the topics that have had records, are named like the
// application's internal ones, and belong to no other that the cluster knows of.
func (c *cluster) topicsByName(ctx context.Context) (names []string, _ error) {
	topics, err := c.ListTopics(ctx)
	if err != nil {
		return nil, c.cfg.explain("list the topics", err)
	}
	groups, _ := c.ListGroups(ctx) // Without them, more topics are in doubt.
	prefix := c.cfg.Application + "-"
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
		ends, err := c.mustList(ctx, logEnd, partitionsOf(name, len(topics[name].Partitions))...)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(ends)), func(end int64) bool { return end > 0 }) {
			names = append(names, name)
		}
	}
	return names, nil
}
