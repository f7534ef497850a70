package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/binding"
	"github.com/millrace-streams/millrace/internal/graph"
)

// A Binding connects a topic to a source or a sink, in place of the Kafka topic of its
// name. It is the same type as local.Binding, so either runtime takes it.
type Binding = binding.Binding

// From reads a topic's values from a source, on one instance at a time. The topic
// computes their keys and times; if it has no Time, they get the time of reading.
func From[K comparable, V any](topic millrace.Topic[K, V], from connector.Source[V]) Binding {
	return binding.From(topic, from)
}

// FromRecords reads a topic from a source that has keys, times or tombstones.
func FromRecords[K comparable, V any](topic millrace.Topic[K, V], from connector.Source[millrace.Record[K, V]]) Binding {
	return binding.FromRecords(topic, from)
}

// To writes a topic's values to a sink. A tombstone has none, so it goes to the
// failure policy.
func To[K comparable, V any](topic millrace.Topic[K, V], to connector.Sink[V]) Binding {
	return binding.To(topic, to)
}

// ToRecords writes a topic to a sink with its keys, times and tombstones.
func ToRecords[K comparable, V any](topic millrace.Topic[K, V], to connector.Sink[millrace.Record[K, V]]) Binding {
	return binding.ToRecords(topic, to)
}

// bind leaves the mistakes of the topology itself to its plan.
func bind(topology *millrace.Topology, cfg Config, bindings []Binding) (binding.Bound, error) {
	logical, _ := graph.Of(topology).Plan()
	if logical == nil {
		return binding.Bound{}, nil
	}
	bound, errs := binding.Bind(logical, bindings)
	for _, topic := range slices.Sorted(maps.Keys(bound.Sources)) {
		if bound.Sources[topic].InProcess() {
			errs = append(errs, fmt.Errorf("topic %q is bound to an Inbox, and its task may run on any instance; leave it unbound, and produce to the Kafka topic of its name", topic))
		}
		if _, given := cfg.ResumeAt[topic]; given && cfg.FromSavepoint == "" {
			errs = append(errs, fmt.Errorf("ResumeAt has %q, whose source says where it starts; leave it out of ResumeAt", topic))
		}
	}
	for i, err := range errs {
		errs[i] = fmt.Errorf("millrace: kafka.New: %w", err)
	}
	if len(errs) > 0 {
		return binding.Bound{}, errors.Join(errs...)
	}
	return bound, nil
}
