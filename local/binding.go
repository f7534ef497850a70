package local

import (
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/binding"
)

// A Binding connects a topic to a [Source] or a [Sink]. Either runtime takes it.
type Binding = binding.Binding

// From reads a topic's values from a source. The topic computes their keys and
// times; if it has no Time, they get the time of reading.
func From[K comparable, V any](topic millrace.Topic[K, V], from Source[V]) Binding {
	return binding.From(topic, from)
}

// FromRecords reads a topic from a source that has keys, times or tombstones.
func FromRecords[K comparable, V any](topic millrace.Topic[K, V], from Source[millrace.Record[K, V]]) Binding {
	return binding.FromRecords(topic, from)
}

// To writes a topic's values to a sink. A tombstone has none, so it goes to the
// failure policy.
func To[K comparable, V any](topic millrace.Topic[K, V], to Sink[V]) Binding {
	return binding.To(topic, to)
}

// ToRecords writes a topic to a sink with its keys, times and tombstones.
func ToRecords[K comparable, V any](topic millrace.Topic[K, V], to Sink[millrace.Record[K, V]]) Binding {
	return binding.ToRecords(topic, to)
}

func (a *instance) bind(bindings []Binding) error {
	bound, errs := binding.Bind(a.plan, bindings)
	a.sources, a.sinks = bound.Sources, bound.Sinks
	for topic, from := range a.sources {
		if in, ok := from.Inner.(inbox); ok {
			a.inboxes[topic], from.RefuseSenders = in, func() { in.refuse(errEnded) }
		}
	}
	for _, stage := range a.plan.Stages {
		for _, in := range stage.Inputs {
			if !bound.Has(in.Topic) {
				errs = append(errs, fmt.Errorf("topic %q is read but has no source; bind it with local.From", in.Topic))
			}
		}
	}
	for _, out := range a.plan.Outputs {
		if !bound.Has(out.Topic) {
			errs = append(errs, fmt.Errorf("topic %q is written at %s but has no sink; bind it with local.To", out.Topic, out.Site))
		}
	}
	for i, err := range errs {
		errs[i] = fmt.Errorf("millrace: local.New: %w", err)
	}
	return errors.Join(errs...)
}
