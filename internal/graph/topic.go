package graph

import "github.com/millrace-streams/millrace/internal/task"

// An Input is a topic that the topology reads.
type Input struct {
	Topic       string
	Types       Types
	Shape       task.Shape
	Codecs      task.TopicCodecs
	Keyed       bool // the topic computes keys
	ValueKeyed  bool // it does so from values, so that no record lacks one
	Timed       bool // the topic computes times
	Watermarked bool
	Table       bool
	Global      bool // a table that is loaded before the streams that it joins are read

	// Rows is set for a table.
	Rows *Rows

	// HashedAlike says that the encoded keys hash as a shuffle hashes them.
	HashedAlike bool
}

// NewDecoder adds a partition of the topic to t, for a runtime that has bytes.
func (in *Input) NewDecoder(t *task.Task, partition string, saved []int64) *task.Decoder {
	return task.NewDecoder(t, in.Topic, partition, saved, in.Codecs)
}

// An Output is a topic that the topology writes.
type Output struct {
	Topic  string
	Types  Types
	Shape  task.Shape
	Codecs task.TopicCodecs
	Site   string

	// DeadLetters says that failed records go here, so its own cannot.
	DeadLetters bool
}

// EncodeTo returns what writes the topic's records to a runtime that takes bytes.
func (out *Output) EncodeTo(to task.Encoder) task.Consumer {
	return task.EncodeTo(to, out.Shape, out.Codecs)
}

// Write records that n writes to a topic.
func (g *Graph) Write(n *Node, topic string, shape task.Shape, codecs task.TopicCodecs) *Output {
	n.Sink = topic
	types := TypesIn(shape)
	for _, out := range g.outputs {
		if out.Topic == topic {
			if out.Types != types {
				g.AddError(n, "topic %q is written as %v here and as %v at %s; declare it once and use that", topic, types, out.Types, out.Site)
			}
			return out
		}
	}
	out := &Output{Topic: topic, Types: types, Shape: shape, Codecs: codecs, Site: n.Site}
	g.outputs = append(g.outputs, out)
	return out
}
