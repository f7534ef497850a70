package graph

import "github.com/millrace-streams/millrace/internal/task"

// An Input is a topic that the topology reads.
type Input struct {
	Topic       string
	Types       Types
	KeyCodec    any  // the codec.Codec of its keys
	Keyed       bool // the topic computes keys
	ValueKeyed  bool // it does so from values, so that no record lacks one
	Timed       bool // the topic computes times
	Watermarked bool
	Table       bool
	Global      bool // a table that is loaded before the streams that it joins are read

	// Rows is set for a table.
	Rows *Rows

	// NewSourcePartition is [task.NewSourcePartition] for a runtime that does not know the types.
	NewSourcePartition func(t *task.Task, partition string, saved []int64) task.Partition

	// NewDecoder is [task.NewDecoder] with the topic's codecs.
	NewDecoder func(t *task.Task, partition string, saved []int64) task.Decoder

	// HashedAlike says that the encoded keys hash as a shuffle hashes them.
	HashedAlike bool
}

// An Output is a topic that the topology writes.
type Output struct {
	Topic string
	Types Types
	Site  string

	// DeadLetters says that failed records go here, so its own cannot.
	DeadLetters bool

	// Box returns a task.Emit of the topic's types that calls emit, for a runtime
	// that does not know them.
	Box func(emit task.Emit[any, any]) any

	// EncodeTo is [task.EncodeTo] with the topic's codecs.
	EncodeTo func(task.Encoder) any
}

// Write records that n writes to a topic.
func Write[K comparable, V any](g *Graph, n *Node, topic string, codecs task.TopicCodecs[K, V]) *Output {
	n.Sink = topic
	types := TypesOf[K, V]()
	for _, out := range g.outputs {
		if out.Topic == topic {
			if out.Types != types {
				g.AddError(n, "topic %q is written as %v here and as %v at %s; declare it once and use that", topic, types, out.Types, out.Site)
			}
			return out
		}
	}
	out := &Output{Topic: topic, Types: types, Site: n.Site}
	out.Box = func(emit task.Emit[any, any]) any {
		return func(k K, v V, m *task.Meta) { emit(k, v, m) }
	}
	out.EncodeTo = func(to task.Encoder) any { return task.EncodeTo(to, codecs) }
	g.outputs = append(g.outputs, out)
	return out
}
