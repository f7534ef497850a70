package graph

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An Input is a topic that the topology reads.
type Input struct {
	Topic       string
	Types       Types
	Shape       task.Shape
	Codecs      task.TopicCodecs
	Keyed       bool // the topic computes keys, or its keys are encoded as no other topic's are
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

	router Router
}

// A Router is a topic's Route, or zero if it has none.
type Router struct {
	Topic func(k, v types.Ptr, m *task.Meta) string
	Func  types.Ptr // identifies the user's function
}

// Routed reports whether each record's topic is chosen for it, so that Topic is only the output's name.
func (out *Output) Routed() bool { return out.router.Topic != nil }

// Route returns the topic of a record of an output that is Routed. It calls the user's function.
func (out *Output) Route(k, v types.Ptr, m *task.Meta) (string, error) {
	topic := out.router.Topic(k, v, m)
	return topic, CheckName("the topic that Route has chosen", topic)
}

// Refuse deals with a record of t that cannot be written.
func (out *Output) Refuse(t *task.Task, cause error, m *task.Meta, encode func() (key, value string)) {
	if out.DeadLetters {
		t.RefuseDeadLetter(cause)
		return
	}
	task.Report(t, fmt.Sprintf("Write to %q (%s)", out.Topic, out.Site), cause, m, encode)
}

// EncodeTo returns what writes the topic's records to a runtime that takes bytes.
func (out *Output) EncodeTo(to task.RoutingEncoder) task.Consumer {
	if out.Routed() {
		return task.RouteTo(to, out.Topic, out.Route, out.Shape, out.Codecs)
	}
	return task.EncodeTo(to, out.Shape, out.Codecs.WritingTo(out.Topic, out.Topic))
}

// Write records that n writes to a topic.
func (g *Graph) Write(n *Node, topic string, shape task.Shape, codecs task.TopicCodecs, router Router) *Output {
	n.Sink = topic
	types := TypesIn(shape)
	for _, out := range g.outputs {
		if out.Topic == topic {
			if out.Types != types {
				g.AddError(n, "topic %q is written as %v here and as %v at %s; declare it once and use that", topic, types, out.Types, out.Site)
			} else if out.router.Func != router.Func {
				g.AddError(n, "topic %q has one Route here and another at %s; declare it once and use that, or give each its own Name", topic, out.Site)
			}
			return out
		}
	}
	out := &Output{Topic: topic, Types: types, Shape: shape, Codecs: codecs, Site: n.Site, router: router}
	g.outputs = append(g.outputs, out)
	return out
}
