package input

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A globalReader fetches the global tables of one task. Each task is at its own
// position in them, so it needs a client of its own.
type globalReader struct {
	client  *kgo.Client
	inputs  map[admin.TopicPartition]*Partition
	goals   map[*Partition]int64 // those that have yet to reach their ends at the start
	fetches chan kgo.Fetches
	taken   chan struct{} // a token when the last fetches have been queued
}

// ReadGlobals starts to fetch the global tables, if there are any, and calls wake at each fetch.
func (s *Set) ReadGlobals(wake func()) error {
	if !slices.ContainsFunc(s.partitions, func(in *Partition) bool { return in.global }) {
		return nil
	}
	client, err := s.env.Cluster.Config.NewConsumer()
	if err != nil {
		return err
	}
	g := &globalReader{client, map[admin.TopicPartition]*Partition{}, map[*Partition]int64{}, make(chan kgo.Fetches, 1), make(chan struct{}, 1)}
	for _, in := range s.partitions {
		if in.global {
			g.inputs[in.TopicPartition], g.goals[in] = in, min(in.end, in.stop)
			in.fetchFrom(client)
		}
	}
	s.env.Session.Go(func() error {
		defer client.Close()
		for s.owner.Context.Err() == nil {
			g.fetches <- client.PollFetches(s.owner.Context)
			wake()
			select {
			case <-g.taken:
			case <-s.owner.Context.Done():
			}
		}
		return nil
	})
	s.global = g
	return nil
}

// ReceiveGlobals queues what has been fetched of the global tables, once the last is used up.
func (s *Set) ReceiveGlobals() (err error) {
	g := s.global
	if g == nil || len(g.fetches) == 0 {
		return nil
	}
	for _, in := range g.inputs {
		if !in.queue.Empty() {
			return nil
		}
	}
	(<-g.fetches).EachPartition(func(p kgo.FetchTopicPartition) {
		if in := g.inputs[admin.TopicPartition{Topic: p.Topic, Partition: p.Partition}]; in != nil && err == nil {
			if err = in.receive(g.client, p); in.fetched >= in.stop {
				g.client.RemoveConsumePartitions(in.AsMap())
			}
		}
	})
	g.taken <- struct{}{}
	return err
}

// Loaded reports whether the global tables have caught up, so that the streams may be read.
func (s *Set) Loaded() bool {
	g := s.global
	if g == nil {
		return true
	}
	for in, goal := range g.goals {
		if in.position() < goal {
			return false
		}
		delete(g.goals, in)
	}
	return true
}
