package local

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Binding connects a topic to a [Source] or a [Sink].
type Binding struct {
	topic  string
	types  graph.Types
	source source
	sink   sink

	needsKey bool // the rows have no keys of their own
}

// From reads a topic's values from a source. The topic computes their keys and
// times; if it has no Time, they get the time of reading.
func From[K comparable, V any](topic millrace.Topic[K, V], from Source[V]) Binding {
	b := bindSource(topic, from, func(records []task.Record[K, V], rows []Row[V]) {
		var none K
		for i := range rows {
			r := &records[i]
			r.Key, r.Value, r.Time, r.Offset = none, rows[i].Value, task.NoTime, rows[i].Offset
		}
	})
	// A key type with only one value, such as struct{}, needs no computing.
	b.needsKey = b.types.Key.Size() > 0
	return b
}

// FromRecords reads a topic from a source that has keys, times or tombstones.
func FromRecords[K comparable, V any](topic millrace.Topic[K, V], from Source[millrace.Record[K, V]]) Binding {
	return bindSource(topic, from, func(records []task.Record[K, V], rows []Row[millrace.Record[K, V]]) {
		for i := range rows {
			row, r := &rows[i], &rows[i].Value
			row.Err = cmp.Or(row.Err, records[i].Fill(r.Key, r.Value.Value, r.Value.Present, r.Time, task.Headers(r.Headers)))
			if records[i].Offset = row.Offset; r.NoKey {
				records[i].DropKey()
			}
		}
	})
}

// To writes a topic's values to a sink. A tombstone has none, so it goes to the
// failure policy.
func To[K comparable, V any](topic millrace.Topic[K, V], to Sink[V]) Binding {
	return bindSink(topic, to, func(w *sinkWriter[V]) task.Emit[K, V] {
		return func(k K, v V, m *task.Meta) {
			if m.Deleted {
				w.reject(errTombstone, m, func() (string, string) { return task.Encode(k), "" })
				return
			}
			if w.n == len(w.rows) {
				w.makeRoom()
			}
			w.rows[w.n] = v
			w.took(m)
		}
	})
}

var errTombstone = errors.New("a deleted row has no value to write; bind the topic with ToRecords, or write the table's Updates")

// ToRecords writes a topic to a sink with its keys, times and tombstones.
func ToRecords[K comparable, V any](topic millrace.Topic[K, V], to Sink[millrace.Record[K, V]]) Binding {
	return bindSink(topic, to, func(w *sinkWriter[millrace.Record[K, V]]) task.Emit[K, V] {
		// Neighbouring records often have one timestamp, which spares them a division.
		w.time = task.UTC(w.millis)
		return func(k K, v V, m *task.Meta) {
			if m.Time != w.millis {
				w.millis, w.time = m.Time, task.UTC(m.Time)
			}
			if w.n == len(w.rows) {
				w.makeRoom()
			}
			r := &w.rows[w.n]
			w.took(m)
			r.Key, r.Value.Value, r.Value.Present = k, v, !m.Deleted
			r.Headers, r.NoKey = millrace.Headers(m.Headers), m.Flags&task.NoKey != 0
			r.Time = w.time
		}
	})
}

func (a *App) bind(bindings []Binding) error {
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

func (a *App) accept(b Binding) error {
	switch {
	case b.sink != nil:
		a.sinks[b.topic] = b.sink
		_, err := a.plan.Output(b.topic, b.types)
		return err
	case b.source == nil:
		return fmt.Errorf("the binding of topic %q has a nil source or sink", b.topic)
	}
	a.sources[b.topic] = b.source
	in, err := a.plan.Input(b.topic, b.types)
	if err == nil && b.needsKey && !in.ValueKeyed {
		err = fmt.Errorf("topic %q has no Key function, and its source gives only values; set Key, or bind it with FromRecords, or make its key type struct{}", b.topic)
	}
	return err
}
