package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A globalReader fetches the global tables of one task. Each task is at its own
// position in them, so it needs a client of its own.
type globalReader struct {
	client  *kgo.Client
	inputs  map[admin.TopicPartition]*input
	goals   map[*input]int64 // those that have yet to reach their ends at the start
	fetches chan kgo.Fetches
	taken   chan struct{} // a token when the last fetches have been queued
}

func (r *replica) readGlobals() (*globalReader, error) {
	if !slices.ContainsFunc(r.inputs, func(in *input) bool { return in.global }) {
		return nil, nil
	}
	client, err := r.s.cfg.client.NewConsumer()
	if err != nil {
		return nil, err
	}
	g := &globalReader{client, map[admin.TopicPartition]*input{}, map[*input]int64{}, make(chan kgo.Fetches, 1), make(chan struct{}, 1)}
	for _, in := range r.inputs {
		if in.global {
			g.inputs[in.TopicPartition], g.goals[in] = in, min(in.end, in.stop)
			in.fetchFrom(client)
		}
	}
	r.s.spawn(func() error {
		defer client.Close()
		for r.ctx.Err() == nil {
			g.fetches <- client.PollFetches(r.ctx)
			r.wake()
			select {
			case <-g.taken:
			case <-r.ctx.Done():
			}
		}
		return nil
	})
	return g, nil
}

// receive queues what has been fetched, once the last is used up. g may be nil.
func (g *globalReader) receive() (err error) {
	if g == nil || len(g.fetches) == 0 {
		return nil
	}
	for _, in := range g.inputs {
		if !in.queue.empty() {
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

// loaded reports whether the streams may be read. g may be nil.
func (g *globalReader) loaded() bool {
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
