package local

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
	"github.com/millrace-streams/millrace/local/internal/sink"
	"github.com/millrace-streams/millrace/local/internal/source"
)

// A Binding connects a topic to a [Source] or a [Sink].
type Binding struct {
	topic  string
	types  graph.Types
	source *udf.Source
	inner  any // the user's source, beneath any wrappers
	sink   *sink.Sink

	records  bool // the source's rows are [millrace.Record]s, and not bare values
	needsKey bool // the rows have no keys of their own
}

// From reads a topic's values from a source. The topic computes their keys and
// times; if it has no Time, they get the time of reading.
func From[K comparable, V any](topic millrace.Topic[K, V], from Source[V]) Binding {
	b := bindSource(topic.Name, graph.TypesOf[K, V](), from)

	// A key type with only one value, such as struct{}, needs no computing.
	b.needsKey = b.types.Key.Size() > 0
	return b
}

// FromRecords reads a topic from a source that has keys, times or tombstones.
func FromRecords[K comparable, V any](topic millrace.Topic[K, V], from Source[millrace.Record[K, V]]) Binding {
	return bindSource(topic.Name, graph.TypesOf[K, V](), from).ofRecords()
}

// To writes a topic's values to a sink. A tombstone has none, so it goes to the
// failure policy.
func To[K comparable, V any](topic millrace.Topic[K, V], to Sink[V]) Binding {
	return bindSink(topic.Name, graph.TypesOf[K, V](), to)
}

// ToRecords writes a topic to a sink with its keys, times and tombstones.
func ToRecords[K comparable, V any](topic millrace.Topic[K, V], to Sink[millrace.Record[K, V]]) Binding {
	b := bindSink(topic.Name, graph.TypesOf[K, V](), to)
	return b.toRecords(func(first types.Ptr, b *task.Batch, rows types.Selection) {
		records, keys, values, meta := unsafe.Slice((*millrace.Record[K, V])(first), len(rows)), b.Keys, b.Values, b.Meta

		// Neighbouring records often have one timestamp, which spares them a division.
		millis, at := task.NoTime, time.Time{}
		for n, i := range rows {
			r, m := &records[n], &meta[i]
			if m.Time != millis {
				millis, at = m.Time, task.UTC(m.Time)
			}
			r.Key, r.Value.Value = *(*K)(unsafe.Add(keys.Base, uintptr(i)*keys.Stride)), *(*V)(unsafe.Add(values.Base, uintptr(i)*values.Stride))
			r.Value.Present, r.NoKey, r.Time, r.Headers = !m.Deleted, m.Flags&task.NoKey != 0, at, millrace.Headers(m.Headers)
		}
	})
}

func bindSource[T any](topic string, of graph.Types, from Source[T]) Binding {
	if from == nil {
		return Binding{topic: topic, types: of}
	}
	return Binding{topic: topic, types: of, source: new(udf.OfSource(from)), inner: unwrap(from)}
}

func bindSink[T any](topic string, of graph.Types, to Sink[T]) Binding {
	if to == nil {
		return Binding{topic: topic, types: of}
	}
	return Binding{topic: topic, types: of, sink: &sink.Sink{Sink: udf.OfSink(to)}}
}

func (b Binding) ofRecords() Binding {
	b.records = true
	return b
}

func (b Binding) toRecords(fill func(types.Ptr, *task.Batch, types.Selection)) Binding {
	if b.sink != nil {
		b.sink.FillRecords = fill
	}
	return b
}

func (a *instance) bind(bindings []Binding) error {
	var errs []error
	bound := map[string]bool{}
	for _, b := range bindings {
		err := a.accept(b)
		if bound[b.topic] {
			err = fmt.Errorf("topic %q is bound twice; keep one binding", b.topic)
		}
		if bound[b.topic] = true; err != nil {
			errs = append(errs, fmt.Errorf("millrace: local.New: %w", err))
		}
	}
	for _, stage := range a.plan.Stages {
		for _, in := range stage.Inputs {
			if !bound[in.Topic] {
				errs = append(errs, fmt.Errorf("millrace: local.New: topic %q is read but has no source; bind it with local.From", in.Topic))
			}
		}
	}
	for _, out := range a.plan.Outputs {
		if !bound[out.Topic] {
			errs = append(errs, fmt.Errorf("millrace: local.New: topic %q is written at %s but has no sink; bind it with local.To", out.Topic, out.Site))
		}
	}
	return errors.Join(errs...)
}

func (a *instance) accept(b Binding) error {
	switch {
	case b.sink != nil:
		a.sinks[b.topic] = b.sink
		_, err := a.plan.Output(b.topic, b.types)
		return err
	case b.source == nil:
		return fmt.Errorf("the binding of topic %q has a nil source or sink", b.topic)
	}
	from := source.New(*b.source, b.inner)
	if a.sources[b.topic] = from; b.records {
		from.OfRecords()
	}
	if in, ok := b.inner.(inbox); ok {
		a.inboxes[b.topic], from.RefuseSenders = in, func() { in.refuse(errEnded) }
	}
	in, err := a.plan.Input(b.topic, b.types)
	if err == nil && b.needsKey && !in.ValueKeyed {
		err = fmt.Errorf("topic %q has no Key function, and its source gives only values; set Key, or bind it with FromRecords, or make its key type struct{}", b.topic)
	}
	return err
}
