package millrace

import (
	"reflect"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Topic is a named input or output of keys K and values V. It is only a name
// until a runtime binds it to a file, a Kafka topic or a test. On Kafka, a K of
// struct{} stands for records that have no key.
type Topic[K comparable, V any] struct {
	// Name is up to 200 ASCII letters, digits, dots, underscores and hyphens.
	Name string

	// Key computes the key of each record that is read. If nil, records keep the
	// keys that they come with. One that has none is a bad record where it meets
	// state that is kept by key, and otherwise goes on without one.
	//
	// A tombstone has no value, so it deletes the key that it comes with. It is a
	// bad record if the rows come with other keys than Key computes: see [KeyFrom].
	Key func(V) K

	// Time computes the event time of each record that is read. If nil, records
	// keep the times that they come with, or, where none has any, get the time of
	// reading.
	//
	// A tombstone has no value to compute from. It takes effect at the highest event
	// time before it in its partition, as does any other record that lacks a time.
	Time func(V) time.Time

	// TimedDeletes says that the time that a tombstone comes with is event time,
	// although Time is set. It then moves watermarks as a row's does.
	TimedDeletes bool

	// Watermark says how far out of order each partition may be. Windows and
	// waiting joins need one.
	Watermark Watermark[K, V]

	// IdleAfter is how long a partition may have nothing to read before event
	// time goes on without it. What it delivers later may be late. Zero is never.
	IdleAfter time.Duration

	// FollowClock makes event time go on at the wall clock's pace once this topic,
	// and every input that it meets, has had nothing to read for IdleAfter. So the
	// last window of a quiet input closes.
	FollowClock bool

	// KeyCodec and ValueCodec replace [codec.Default].
	KeyCodec   codec.Codec[K]
	ValueCodec codec.Codec[V]
}

func (t Topic[K, V]) check(s *step) {
	s.checkName("the topic's Name", t.Name)
	checkTopicCodec(s, t.Name, "key", t.KeyCodec)
	checkTopicCodec(s, t.Name, "value", t.ValueCodec)
}

// codecs returns those in use, and offers the topic's own to shuffles.
func (t Topic[K, V]) codecs(s *step) task.TopicCodecs[K, V] {
	task.Declare(s.graph.Codecs(), t.ValueCodec)
	codecs := task.TopicCodecs[K, V]{Key: t.KeyCodec, Value: t.ValueCodec, DefaultKey: t.KeyCodec == nil}
	if _, keyless := any(*new(K)).(struct{}); codecs.Key == nil && !keyless {
		codecs.Key, _ = codec.Default[K]()
	}
	if codecs.Value == nil {
		codecs.Value, _ = codec.Default[V]()
	}
	return codecs
}

func checkTopicCodec[T any](s *step, topic, part string, c codec.Codec[T]) {
	var err error
	if c == nil {
		_, err = codec.Default[T]()
	} else {
		err = codec.Check(c)
	}
	if err != nil {
		s.buildError("the %s of topic %q: %w", part, topic, err)
	}
}

// Read returns the records of a topic as a stream. Tombstones are no events, so
// they are dropped and counted.
func Read[K comparable, V any](t *Topology, topic Topic[K, V], options ...Option) Stream[K, V] {
	s := newStep(graph.Of(t), "Read", options)
	return Stream[K, V]{read(s, topic, false), topic.ValueCodec}
}

// ReadTable returns the records of a topic as a table, kept in store. Each
// record sets its key's row, and a tombstone deletes it.
func ReadTable[K comparable, V any](t *Topology, topic Topic[K, V], store TableStore[K, V], options ...Option) Table[K, V] {
	s := newStep(graph.Of(t), "ReadTable", options)
	reader := s.helper("Read")
	table := materialize(s, read(reader, topic, true), store, topic.ValueCodec, func(v V, m *task.Meta) Optional[V] {
		return Optional[V]{v, !m.Deleted}
	})
	reader.Source.Rows = graph.RowsOf[K](store.declare().Name, s.Node, table.codec)
	return table
}

func read[K comparable, V any](s *step, topic Topic[K, V], table bool) flow[K, V] {
	topic.check(s)
	source := task.Source[K, V]{
		Topic: topic.Name, Key: topic.Key, Time: topic.Time, Normalize: normalizer[K](),
		Table: table, KeyFromRecord: topic.keyFromRecord(), TimedDeletes: topic.TimedDeletes,
	}
	source.Timing, source.Generator = topic.timing(s)
	codecs := topic.codecs(s)
	s.Source = &graph.Input{
		Topic: topic.Name, Types: graph.TypesOf[K, V](), Table: table, KeyCodec: codecs.Key,
		Keyed: topic.Key != nil || source.KeyFromRecord, ValueKeyed: topic.Key != nil, Timed: topic.Time != nil, Watermarked: source.Watermarked,
		HashedAlike: topic.KeyCodec == nil && typeinfo.HashesAsKafka(reflect.TypeFor[K]()),
		NewSourcePartition: func(t *task.Task, partition string, saved []int64) task.Partition {
			return task.NewSourcePartition[K, V](t, topic.Name, partition, saved)
		},
		NewDecoder: func(t *task.Task, partition string, saved []int64) task.Decoder {
			return task.NewDecoder(t, topic.Name, partition, saved, codecs)
		},
	}
	out := output[K, V](s, flow[K, V]{scattered: true, lineage: topic.Name})
	s.Build = func(o *task.Op) { source.Build(o, out.port.In(o.Task)) }
	s.add()
	return out
}

// write adds s as a writer of a topic. build gets the topic's input.
func write[K comparable, V, In any](s *step, from flow[K, In], topic Topic[K, V], build func(task.Emit[K, V]) task.Emit[K, In]) {
	if topic.check(s); topic.keyFromRecord() {
		s.buildError("topic %q: %w", topic.Name, errKeyFromWritten)
	}
	graph.Write[K, V](s.graph, s.Node, topic.Name, topic.codecs(s))
	drain(s, from, func(o *task.Op) task.Emit[K, In] { return build(task.Output[K, V](o.Task, topic.Name)) })
}
