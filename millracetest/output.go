package millracetest

import (
	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// An output is a record that has been written and not yet taken.
type output struct {
	key, value any
	meta       task.Meta
	committed  bool
}

func (d *Driver) output(t *job.Task, out *graph.Output) any {
	return out.Box(func(k, v any, m *task.Meta) {
		t.Counts.Written++
		d.outputs[out.Topic] = append(d.outputs[out.Topic], output{key: k, value: v, meta: *m})
	})
}

// Records takes the records that have been written to a topic since the last
// call, committed or not.
func Records[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) []millrace.Record[K, V] {
	d.tb.Helper()
	_, err := d.plan.Output(topic.Name, graph.TypesOf[K, V]())
	d.check(err)
	var records []millrace.Record[K, V]
	for _, o := range d.outputs[topic.Name] {
		r := millrace.Record[K, V]{Time: task.UTC(o.meta.Time), Headers: millrace.Headers(o.meta.Headers), NoKey: o.meta.Flags&task.NoKey != 0}
		// A nil interface value fails its assertion, and is right as the zero value.
		r.Key, _ = o.key.(K)
		r.Value.Value, _ = o.value.(V)
		r.Value.Present = !o.meta.Deleted
		records = append(records, r)
	}
	delete(d.outputs, topic.Name)
	return records
}

// Values is like [Records] for the values alone. It leaves out tombstones.
func Values[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) []V {
	d.tb.Helper()
	var values []V
	for _, r := range Records(d, topic) {
		if r.Value.Present {
			values = append(values, r.Value.Value)
		}
	}
	return values
}
