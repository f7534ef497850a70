package millracetest

import (
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An output is a record that has been written and not yet taken.
type output struct {
	topic      string // that it went to
	key, value any
	meta       task.Meta
	committed  bool
}

func (d *Driver) output(t *job.Task, out *graph.Output) task.Consumer {
	return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		topic, ok := route(t, out, k, v, m)
		if !ok {
			return
		}
		t.Counts.Written++
		o := output{topic: topic, key: out.Shape.Key.Any(k), meta: *m}
		if !m.Deleted {
			o.value = out.Shape.Value.Any(v)
		}
		d.outputs[out.Topic] = append(d.outputs[out.Topic], o)
	})
}

// route returns the topic of a record, or false if that has failed.
func route(t *job.Task, out *graph.Output, k, v types.Ptr, m *task.Meta) (topic string, ok bool) {
	if !out.Routed() {
		return out.Topic, true
	}
	var err error
	if panicked := state.Try(func() { topic, err = out.Route(k, v, m) }); panicked != nil {
		err = panicked
	}
	if err != nil {
		out.Refuse(t.Task, err, m, func() (string, string) { return task.Encode(out.Shape.Key.Type, k), task.Encode(out.Shape.Value, v) })
	}
	return topic, err == nil
}

// take returns the records that have gone to a topic, and forgets them. If routed, it
// returns all those of the output of that name, wherever they went.
func (d *Driver) take(topic string, of graph.Types, routed bool) (records []output) {
	d.tb.Helper()
	_, err := d.plan.Output(topic, of)
	for _, out := range d.plan.Outputs {
		if out.Topic != topic && (routed || !out.Routed()) || out.Types != of {
			continue
		}
		err = nil
		d.outputs[out.Topic] = slices.DeleteFunc(d.outputs[out.Topic], func(o output) bool {
			if routed || o.topic == topic {
				records = append(records, o)
			}
			return routed || o.topic == topic
		})
	}
	d.check(err)
	return records
}

// Records takes the records that have been written to a topic since the last
// call, committed or not. Those that a Route has sent there are among them. For a
// topic that has a Route itself, it takes all its records, wherever they went.
func Records[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) []millrace.Record[K, V] {
	d.tb.Helper()
	var records []millrace.Record[K, V]
	for _, o := range d.take(topic.Name, graph.TypesOf[K, V](), topic.Route != nil) {
		r := millrace.Record[K, V]{Time: task.UTC(o.meta.Time), Headers: millrace.Headers(o.meta.Headers), NoKey: o.meta.Flags&task.NoKey != 0}
		// A nil interface value fails its assertion, and is right as the zero value.
		r.Key, _ = o.key.(K)
		r.Value.Value, _ = o.value.(V)
		r.Value.Present = !o.meta.Deleted
		records = append(records, r)
	}
	return records
}

// Values is like [Records] for the values alone. It leaves out tombstones.
func Values[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) []V {
	d.tb.Helper()
	var values []V
	for _, o := range d.take(topic.Name, graph.TypesOf[K, V](), topic.Route != nil) {
		if v, _ := o.value.(V); !o.meta.Deleted {
			values = append(values, v)
		}
	}
	return values
}
