package input

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A Consumer fetches the partitions that the group has given an instance. Only the
// session's loop uses it.
type Consumer struct {
	Client     *kgo.Client
	partitions map[admin.TopicPartition]*Partition
}

// NewConsumer returns one that fetches nothing yet.
func NewConsumer(cfg *admin.Config) (*Consumer, error) {
	client, err := cfg.NewConsumer()
	if err != nil {
		return nil, err
	}
	return &Consumer{client, map[admin.TopicPartition]*Partition{}}, nil
}

// Add starts to fetch for a task.
func (c *Consumer) Add(s *Set) {
	for _, in := range s.partitions {
		if !in.global {
			c.partitions[in.TopicPartition] = in
			in.fetchFrom(c.Client)
		}
	}
}

// Remove undoes [Consumer.Add].
func (c *Consumer) Remove(s *Set) {
	for _, in := range s.partitions {
		if !in.global {
			c.Client.RemoveConsumePartitions(in.AsMap())
			c.Client.ResumeFetchPartitions(in.AsMap())
			delete(c.partitions, in.TopicPartition)
		}
	}
}

// Receive queues what has been fetched.
func (c *Consumer) Receive(fetches kgo.Fetches) (err error) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if in := c.partitions[admin.TopicPartition{Topic: p.Topic, Partition: p.Partition}]; in != nil && err == nil {
			err = in.receive(c.Client, p)
		}
	})
	return err
}

// Throttle pauses the partitions whose records a task is not taking. It reports
// whether the task has plenty more to process.
func (c *Consumer) Throttle(s *Set) (backlog bool) {
	for _, in := range s.partitions {
		queued := in.queue.Bytes()
		full := in.fetched >= in.stop || queued > maxQueued || in.paused && queued > maxQueued/2
		switch {
		case in.global || full == in.paused:
		case full:
			c.Client.PauseFetchPartitions(in.AsMap())
		default:
			c.Client.ResumeFetchPartitions(in.AsMap())
		}
		in.paused, backlog = full, backlog || s.owner.More && queued > maxQueued/4
	}
	return backlog
}
