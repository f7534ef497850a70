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
	topics, err := c.internalTopics(ctx)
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
func (c *cluster) internalTopics(ctx context.Context) ([]string, error) {
	b := &blueprint{application: c.cfg.Application}
	topics, err := c.describe(ctx, b.ledgerTopic())
	if err != nil || len(topics) == 0 {
		return nil, err
	}
	l := newLedger(b.ledgerTopic())
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	follower.Go(func() { cancel(l.follow(ctx, c.cfg, func() {})) })
	if err := l.catchUp(ctx, c, stableEnd); err != nil {
		return nil, err
	}
	recorded, err := document[catalog](l, catalogKey)
	if err != nil {
		return nil, err
	}
	if topics, err = c.describe(ctx, recorded.Internal...); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(topics)), func(topic string) bool { return !strings.HasPrefix(topic, b.application+"-") })
	return append(names, b.ledgerTopic()), nil
}
