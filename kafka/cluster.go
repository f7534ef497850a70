package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A cluster asks the brokers questions.
type cluster struct {
	*kadm.Client
	client *kgo.Client
	cfg    *Config
}

func newCluster(cfg *Config) (*cluster, error) {
	client, err := cfg.newClient(nil, upTo(map[kmsg.Key]int16{kmsg.Fetch: 12, kmsg.OffsetFetch: 9}))
	if err != nil {
		return nil, err
	}
	return &cluster{kadm.NewClient(client), client, cfg}, nil
}

// connect returns once a broker has answered, or says why none does.
func (c *cluster) connect(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, c.cfg.ConnectTimeout)
	defer cancel()
	var last error
	for {
		err := c.client.Ping(limited)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case hopeless(err) && !c.cfg.mayLogInYet(err):
			return c.cfg.explain("connect to "+strings.Join(c.cfg.Brokers, ", "), err)
		case last == nil || limited.Err() == nil:
			last = err
		}
		if !sleep(limited, 100*time.Millisecond) {
			return fmt.Errorf("no broker of %s answered within %v: %w; check Brokers, that Kafka is running, and whether its listener needs TLS or SASL",
				strings.Join(c.cfg.Brokers, ", "), c.cfg.ConnectTimeout, last)
		}
	}
}

// An edge is an offset of a partition that the broker can be asked for.
type edge struct {
	timestamp int64
	isolation int8
}

var (
	logStart  = edge{timestamp: -2}
	stableEnd = edge{timestamp: -1, isolation: 1} // before the first open transaction
	logEnd    = edge{timestamp: -1}               // committed records may lie behind an open one
)

// offsets returns those that it could find, and an error if that is not all.
func (c *cluster) offsets(ctx context.Context, e edge, places ...place) (map[place]int64, error) {
	found := map[place]int64{}
	if len(places) == 0 {
		return found, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = e.isolation
	for topic, partitions := range byTopic(places) {
		t := kmsg.NewListOffsetsRequestTopic()
		t.Topic = topic
		for _, partition := range partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = partition, e.timestamp
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	var failure error
	for _, shard := range c.client.RequestSharded(ctx, req) {
		if shard.Err != nil {
			failure = c.cfg.explain("list the offsets of "+places[0].topic, shard.Err)
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failure = c.cfg.explain("list the offsets of topic "+t.Topic, err)
				} else {
					found[place{t.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return found, failure
}

// byTopic groups places, and leaves out repeats.
func byTopic(places []place) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range places {
		if !slices.Contains(topics[p.topic], p.partition) {
			topics[p.topic] = append(topics[p.topic], p.partition)
		}
	}
	return topics
}

// A mark is the group's committed offset in a partition, which is negative if it
// has none, and the token of the commit that set it.
type mark struct {
	offset int64
	token  string
}

// marks fails while a transaction that would change one of them is open.
func (c *cluster) marks(ctx context.Context, places ...place) (map[place]mark, error) {
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = c.cfg.Application
	for topic, partitions := range byTopic(places) {
		group.Topics = append(group.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: partitions})
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups, req.RequireStable = append(req.Groups, group), true
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, c.cfg.explain("fetch the group's offsets", err)
	}
	marks := map[place]mark{}
	for _, p := range places {
		marks[p] = mark{offset: -1}
	}
	for _, g := range resp.Groups {
		if err := kerr.ErrorForCode(g.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, c.cfg.explain("fetch the group's offsets", err)
		}
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, c.cfg.explain("fetch the group's offsets in topic "+t.Topic, err)
				}
				m := mark{offset: p.Offset}
				if p.Metadata != nil {
					m.token = *p.Metadata
				}
				marks[place{t.Topic, p.Partition}] = m
			}
		}
	}
	return marks, nil
}

// groupOffsets returns all that the group has, in any topic.
func (c *cluster) groupOffsets(ctx context.Context) (kadm.OffsetResponses, error) {
	committed, err := c.FetchOffsets(ctx, c.cfg.Application)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, c.cfg.explain("fetch the group's offsets", err)
	}
	return committed, nil
}

// mustList is [cluster.offsets] that tries until it has them all.
func (c *cluster) mustList(ctx context.Context, e edge, places ...place) (offsets map[place]int64, err error) {
	err = c.cfg.persist(ctx, func() (err error) {
		offsets, err = c.offsets(ctx, e, places...)
		return err
	})
	return offsets, err
}

func (c *cluster) mustFetchMarks(ctx context.Context, places ...place) (marks map[place]mark, err error) {
	err = c.cfg.persist(ctx, func() (err error) {
		marks, err = c.marks(ctx, places...)
		return err
	})
	return marks, err
}
