package millracetest

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// An inputPartition is one partition of an input.
type inputPartition struct {
	task.Partition
	reader *job.Task
	sent   int
	ended  bool
}

func (f *inputPartition) end() {
	f.ended = true
	f.End()
}

func (f *inputPartition) save() (_ []int64, err error) {
	defer state.Recover(&err)
	return f.Save(), nil
}

func (d *Driver) openInputs() {
	d.inputPartitions = map[string][]inputPartition{}
	for _, t := range d.job.Tasks() {
		for _, origin := range t.Reads {
			saved := d.job.Saved(origin)
			f := inputPartition{Partition: t.Stage.Input(origin.Topic).NewSourcePartition(t.Task, origin.Partition, saved.Watermark), reader: t, sent: saved.Skip}
			if f.CaughtUp(); saved.Done {
				f.end()
			}
			d.inputPartitions[origin.Topic] = append(d.inputPartitions[origin.Topic], f)
		}
	}
}

// An Input sends records to one partition of a topic that the topology reads.
type Input[K comparable, V any] struct {
	d         *Driver
	topic     string
	partition int
}

// InputOf returns the first partition of a topic.
func InputOf[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) Input[K, V] {
	d.tb.Helper()
	_, err := d.plan.Input(topic.Name, graph.TypesOf[K, V]())
	d.check(err)
	return Input[K, V]{d: d, topic: topic.Name}
}

// Partition returns another partition of the topic, counting from zero.
func (in Input[K, V]) Partition(p int) Input[K, V] {
	in.d.tb.Helper()
	if n := len(in.d.inputPartitions[in.topic]); p < 0 || p >= n {
		in.d.check(fmt.Errorf("millracetest: topic %q has no partition %d; Config.SourcePartitions gives it %d", in.topic, p, n))
	}
	in.partition = p
	return in
}

// Send sends values that have no keys and no times, for the topic to compute.
func (in Input[K, V]) Send(values ...V) {
	in.d.tb.Helper()
	for _, v := range values {
		in.SendRecord(millrace.Record[K, V]{Value: millrace.Some(v), NoKey: true})
	}
}

// Put sends a value with its key and time.
func (in Input[K, V]) Put(key K, value V, at time.Time) {
	in.d.tb.Helper()
	in.SendRecord(millrace.Record[K, V]{Key: key, Value: millrace.Some(value), Time: at})
}

// Delete sends a tombstone.
func (in Input[K, V]) Delete(key K, at time.Time) {
	in.d.tb.Helper()
	in.SendRecord(millrace.Record[K, V]{Key: key, Time: at})
}

// SendRecord sends a record. Its offset is the number sent before it, and a
// zero Time stands for none.
func (in Input[K, V]) SendRecord(r millrace.Record[K, V]) {
	in.d.tb.Helper()
	in.d.check(in.d.err)
	f := &in.d.inputPartitions[in.topic][in.partition]
	if f.ended {
		in.d.check(fmt.Errorf("millracetest: partition %d of topic %q has ended; send to it before End or Finish", in.partition, in.topic))
	}
	typed := f.Partition.(*task.SourcePartition[K, V])
	in.d.run(f.reader, func() {
		one := make([]task.Record[K, V], 1)
		err := one[0].Fill(r.Key, r.Value.Value, r.Value.Present, r.Time, task.Headers(r.Headers))
		if one[0].Offset = int64(f.sent); r.NoKey {
			one[0].DropKey()
		}
		f.sent++
		if err == nil {
			_, err = typed.Prepare(one)
		}
		if err != nil {
			typed.Reject(&one[0], err)
		} else {
			typed.Push(one)
		}
		typed.CaughtUp()
	})
}

// End ends this partition, so that it no longer holds the watermark back.
func (in Input[K, V]) End() {
	in.d.tb.Helper()
	f := &in.d.inputPartitions[in.topic][in.partition]
	in.d.run(f.reader, f.end)
}
