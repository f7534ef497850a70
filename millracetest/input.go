package millracetest

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An inputPartition is one partition of an input.
type inputPartition struct {
	*task.SourcePartition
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
			f := inputPartition{SourcePartition: task.NewSourcePartition(t.Task, origin.Topic, origin.Partition, saved.Watermark), reader: t, sent: saved.Skip}
			if f.CaughtUp(); saved.Done {
				f.end()
			}
			d.inputPartitions[origin.Topic] = append(d.inputPartitions[origin.Topic], f)
		}
	}
}

// An Input sends records to one partition of a topic that the topology reads.
type Input[K comparable, V any] struct {
	_  typed[K, V]
	to sender
}

// typed keeps an Input from being converted to one of other types.
type typed[K, V any] = [0]*func(K, V)

// A sender is an Input without its types.
type sender struct {
	d         *Driver
	topic     string
	partition int
}

// InputOf returns the first partition of a topic.
func InputOf[K comparable, V any](d *Driver, topic millrace.Topic[K, V]) Input[K, V] {
	d.tb.Helper()
	return Input[K, V]{to: d.sender(topic.Name, graph.TypesOf[K, V]())}
}

// Partition returns another partition of the topic, counting from zero.
func (in Input[K, V]) Partition(p int) Input[K, V] {
	in.to.d.tb.Helper()
	in.to.choose(p)
	return in
}

// Send sends values that have no keys and no times, for the topic to compute.
func (in Input[K, V]) Send(values ...V) {
	in.to.d.tb.Helper()
	for i := range values {
		in.to.send(graph.TypesOf[K, V](), nil, types.Ptr(&values[i]), time.Time{}, millrace.Headers{})
	}
}

// Put sends a value with its key and time.
func (in Input[K, V]) Put(key K, value V, at time.Time) {
	in.to.d.tb.Helper()
	in.to.send(graph.TypesOf[K, V](), types.Ptr(&key), types.Ptr(&value), at, millrace.Headers{})
}

// Delete sends a tombstone.
func (in Input[K, V]) Delete(key K, at time.Time) {
	in.to.d.tb.Helper()
	in.to.send(graph.TypesOf[K, V](), types.Ptr(&key), nil, at, millrace.Headers{})
}

// SendRecord sends a record. Its offset is the number sent before it, and a
// zero Time stands for none.
func (in Input[K, V]) SendRecord(r millrace.Record[K, V]) {
	in.to.d.tb.Helper()
	in.to.send(graph.TypesOf[K, V](), only(!r.NoKey, types.Ptr(&r.Key)), only(r.Value.Present, types.Ptr(&r.Value.Value)), r.Time, r.Headers)
}

// End ends this partition, so that it no longer holds the watermark back.
func (in Input[K, V]) End() {
	in.to.d.tb.Helper()
	in.to.end()
}

func only(present bool, p types.Ptr) types.Ptr {
	if present {
		return p
	}
	return nil
}

func (d *Driver) sender(topic string, of graph.Types) sender {
	d.tb.Helper()
	_, err := d.plan.Input(topic, of)
	d.check(err)
	return sender{d: d, topic: topic}
}

func (s *sender) choose(partition int) {
	s.d.tb.Helper()
	if n := len(s.d.inputPartitions[s.topic]); partition < 0 || partition >= n {
		s.d.check(fmt.Errorf("millracetest: topic %q has no partition %d; Config.SourcePartitions gives it %d", s.topic, partition, n))
	}
	s.partition = partition
}

// send checks the types again, since an upgrade may have given the topic others.
func (s sender) send(of graph.Types, k, v types.Ptr, at time.Time, headers millrace.Headers) {
	d := s.d
	d.tb.Helper()
	d.check(d.err)
	_, err := d.plan.Input(s.topic, of)
	d.check(err)
	f := &d.inputPartitions[s.topic][s.partition]
	if f.ended {
		d.check(fmt.Errorf("millracetest: partition %d of topic %q has ended; send to it before End or Finish", s.partition, s.topic))
	}
	d.run(f.reader, func() {
		one := task.NewBuffer(f.Shape)
		err := one.AddInput(k, v, at, int64(f.sent), task.Headers(headers))
		if f.sent++; err == nil {
			f.Prepare(&one.Batch, task.Span(0, 1), func(_ int32, cause error) { err = cause })
		}
		if err != nil {
			f.Reject(&one.Batch, 0, err)
		} else {
			f.Push(&one.Batch, 0, 1)
		}
		f.CaughtUp()
	})
}

func (s sender) end() {
	s.d.tb.Helper()
	f := &s.d.inputPartitions[s.topic][s.partition]
	s.d.run(f.reader, f.end)
}
