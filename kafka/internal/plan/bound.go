package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
)

// One task reads all the partitions of a bound source, and all the sources of a
// connection. What needs their records by key is beyond a shuffle.

// boundPartitions is what a bound source counts as for the default number of tasks beyond
// a shuffle. Its own partitions may change, and say little of the work that follows.
const boundPartitions = 4

// IsBound reports whether an input is read from a source, and not from Kafka.
func (p *Physical) IsBound(topic string) bool { return p.Bound.Sources[topic] != nil }

// BoundInputs returns those that are, in order.
func (p *Physical) BoundInputs() []string { return slices.Sorted(maps.Keys(p.Bound.Sources)) }

// SourcesOf returns the bound inputs of some stages.
func (p *Physical) SourcesOf(stages ...*graph.Stage) (topics []string) {
	for _, stage := range stages {
		for _, in := range stage.Inputs {
			if p.IsBound(in.Topic) {
				topics = append(topics, in.Topic)
			}
		}
	}
	return topics
}

// SinksOf returns the bound outputs that a subtopology may write to.
func (p *Physical) SinksOf(sub *Subtopology) (topics []string) {
	for _, out := range p.Outputs {
		writes := func(s *graph.Stage) bool {
			return slices.ContainsFunc(s.Nodes, func(n *graph.Node) bool { return n.Sink == out.Topic })
		}
		if p.Bound.Sinks[out.Topic] != nil && (out.DeadLetters || slices.ContainsFunc(sub.Stages, writes)) {
			topics = append(topics, out.Topic)
		}
	}
	return topics
}

// connected returns the stages that read from each connection.
func (p *Physical) connected() map[connector.Connection][]*graph.Stage {
	stages := map[connector.Connection][]*graph.Stage{}
	for _, stage := range p.Stages {
		for _, topic := range p.SourcesOf(stage) {
			if c := p.Bound.Sources[topic].Connection; c != nil {
				stages[c] = append(stages[c], stage)
			}
		}
	}
	return stages
}

// Fences returns a partition of an empty topic for each source that a subtopology alone
// reads. The brokers fence a former owner only by refusing its offsets, so each task needs some.
func (p *Physical) Fences(sub *Subtopology) (tps []admin.TopicPartition) {
	for _, topic := range p.SourcesOf(slices.DeleteFunc(slices.Clone(sub.Stages), (*graph.Stage).Global)...) {
		tps = append(tps, admin.TopicPartition{Topic: p.InternalTopic(topic, "source")})
	}
	return tps
}

// FenceTopics returns the partition count of each such topic.
func (p *Physical) FenceTopics() map[string]int {
	topics := map[string]int{}
	for _, sub := range p.Subtopologies {
		for _, tp := range p.Fences(sub) {
			topics[tp.Topic] = 1
		}
	}
	return topics
}

// SourceName returns the name under which a task keeps its positions in a bound input.
func SourceName(in *graph.Input, reader TaskID) string {
	if in.Global {
		return in.Topic + "@" + reader.String()
	}
	return in.Topic
}

// checkSoleReaders refuses a global table whose source cannot be read by each task that joins it.
func (pp *Partitioned) checkSoleReaders() error {
	var errs []error
	connected := pp.connected()
	for _, stage := range pp.Stages {
		if !stage.Global() || !pp.IsBound(stage.Inputs[0].Topic) {
			continue
		}
		from := pp.Bound.Sources[stage.Inputs[0].Topic]
		together, readers := append([]*graph.Stage{stage}, connected[from.Connection]...), 0
		for _, id := range pp.TaskIDs {
			if slices.ContainsFunc(id.Stages, func(s *graph.Stage) bool { return slices.Contains(together, s) }) {
				readers++
			}
		}
		if readers > 1 && (from.Connection != nil || from.Acknowledges()) {
			errs = append(errs, fmt.Errorf("the source of the global table %q can have only one reader, and %d tasks would read it or its connection; read it with ReadTable, and Rekey the stream to its key", from.Topic, readers))
		}
	}
	return errors.Join(errs...)
}
