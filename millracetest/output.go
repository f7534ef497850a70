package millracetest

import (
	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An output is a record that has been written and not yet taken.
type output struct {
	key, value any
	meta       task.Meta
	committed  bool
}

func (d *Driver) output(t *job.Task, out *graph.Output) task.Consumer {
	return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		t.Counts.Written++
		o := output{key: out.Shape.Key.Any(k), meta: *m}
		if !m.Deleted {
			o.value = out.Shape.Value.Any(v)
		}
		d.outputs[out.Topic] = append(d.outputs[out.Topic], o)
	})
}

// take returns the records of a topic, and forgets them.
func (d *Driver) take(topic string, of graph.Types) []output {
	d.tb.Helper()
	_, err := d.plan.Output(topic, of)
	d.check(err)
	records := d.outputs[topic]
	delete(d.outputs, topic)
	return records
}

// Records takes the records that have been written to a topic since the last
// call, committed or not.
func Records[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) []millrace.Record[K, V] {
	d.tb.Helper()
	var records []millrace.Record[K, V]
	for _, o := range d.take(topic.Name, graph.TypesOf[K, V]()) {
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
	for _, o := range d.take(topic.Name, graph.TypesOf[K, V]()) {
		if v, _ := o.value.(V); !o.meta.Deleted {
			values = append(values, v)
		}
	}
	return values
}
