package simulator

import (
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/simulator/model"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// wallClock stands still, after every timestamp.
var wallClock = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// A worker is one task, with its queues and its output.
type worker struct {
	*job.Task
	sim *simulation

	in    []*queue
	out   [][]*queue // by link, then destination
	feeds []*feed

	unflushed bool
	asked     bool      // it reads sources, and is to start a barrier
	written   []written // since its last barrier

	// watermarks are those of its operators after the last batch.
	watermarks []task.OpView
}

// A queue carries batches from one task to another in order. A nil one is a barrier.
type queue struct {
	to      *worker
	batches []*task.Packet
	free    []*task.Packet
	blocked bool // its barrier has come, and those of the task's other queues have not
	pace    int
}

// A feed is one source partition.
type feed struct {
	*task.SourcePartition
	origin  task.Origin
	records []model.Record
	next    int
	ended   bool
	pace    int
}

// written is a record that has gone to a topic.
type written struct {
	topic       string
	cell        model.Cell
	value, time int64
	deleted     bool
}

func (w *worker) Acquire(link, to int) *task.Packet {
	q := w.out[link][to]
	if len(q.free) == 0 {
		return new(task.Packet)
	}
	p := q.free[0]
	q.free = q.free[1:]
	return p
}

func (w *worker) Send(link, to int, p *task.Packet) {
	q := w.out[link][to]
	q.batches = append(q.batches, p)
}

func (w *worker) output(out *graph.Output) task.Consumer {
	return task.EachRecord(func(key, value types.Ptr, m *task.Meta) {
		k, v := out.Shape.Key.Any(key), out.Shape.Value.Any(value)
		r := written{topic: out.Topic, value: v.(int64), time: m.Time, deleted: m.Deleted}
		if window, ok := k.(windowed); ok {
			r.cell = cellOf(window)
		} else {
			r.cell.Key = k.(int64)
		}
		w.written = append(w.written, r)
	})
}

func (w *worker) openFeeds() {
	for _, origin := range w.Reads {
		saved := w.sim.job.Saved(origin)
		partition, err := strconv.Atoi(origin.Partition)
		must(err)
		f := &feed{
			SourcePartition: task.NewSourcePartition(w.Task.Task, origin.Topic, origin.Partition, saved.Watermark),
			origin:          origin, records: w.sim.inputs[origin.Topic][partition].Records, next: saved.Skip, ended: saved.Done, pace: w.sim.pace(),
		}
		if f.ended {
			f.End()
		}
		w.feeds = append(w.feeds, f)
	}
}

// work runs one batch, and checks that no watermark has fallen.
func (w *worker) work(batch func()) {
	must(w.Run(wallClock, batch))
	w.unflushed = true
	before := w.watermarks
	w.watermarks = w.View().Ops
	for i, was := range before {
		if now := w.watermarks[i]; now.In < was.In || now.Out < was.Out {
			must(fmt.Errorf("the watermarks of %s fell from %d in and %d out to %d and %d", w.label(i), was.In, was.Out, now.In, now.Out))
		}
	}
}

func (w *worker) label(operator int) string {
	return fmt.Sprintf("%s in task %d of stage %d", w.Stage.Nodes[operator].Label(), w.Partition, w.Stage.ID)
}

func (w *worker) flush() {
	must(w.Flush())
	w.unflushed = false
}

// read pushes up to n records. The partition may end in the same batch as its last.
func (w *worker) read(f *feed, n int) {
	batch := task.NewBuffer(f.Shape)
	for range min(n, len(f.records)-f.next) {
		r := f.records[f.next]
		v := types.Ptr(&r.Value)
		if r.Deleted {
			v = nil
		}
		must(batch.AddInput(types.Ptr(&r.Key), v, time.UnixMilli(r.Time), int64(f.next), task.Headers{}))
		f.next++
	}
	f.Prepare(&batch.Batch, task.Span(0, batch.Len()), func(_ int32, err error) { must(err) })
	w.work(func() {
		f.Push(&batch.Batch, 0, batch.Len())
		if f.ended = batch.Len() < n && !w.sim.open && w.sim.oneIn(3); f.ended {
			f.End()
		}
	})
}

// receive takes the head of one of the task's queues.
func (w *worker) receive(q *queue) {
	p := q.batches[0]
	q.batches = q.batches[1:]
	if p != nil {
		w.work(func() { w.Receive(p) })
		q.free = append(q.free, p)
		return
	}
	q.blocked = true
	for _, other := range w.in {
		if !other.blocked {
			return
		}
	}
	for _, other := range w.in {
		if other.blocked = false; len(other.batches) > 0 {
			w.sim.used.add("parcel held behind a barrier")
		}
	}
	w.passBarrier()
}

// passBarrier hands in the task's part of the checkpoint in progress.
func (w *worker) passBarrier() {
	w.work(w.Drain)
	w.flush()
	w.checkRestored()
	for _, queues := range w.out {
		for _, q := range queues {
			q.batches = append(q.batches, nil)
		}
	}
	c := w.sim.taking
	snapshot, err := w.Snapshot()
	must(err)
	c.snapshots[w.Index], c.written = snapshot, append(c.written, w.written...)
	c.watermarks[w.Stage.ID][w.Partition] = w.watermarks
	for _, f := range w.feeds {
		c.inputs = append(c.inputs, checkpoint.Input{
			Topic: f.origin.Topic, Partition: f.origin.Partition, Skip: f.next, Done: f.ended, Watermark: f.Save(),
		})
	}
	w.written, w.asked = nil, false
	c.missing--
}

// checkRestored compares the task's watermarks with those of the last checkpoint.
// A restored task must first hear from all upstream, as it has by a barrier. After
// a rescale its keys may come from any task, so the lowest of them is the bound.
func (w *worker) checkRestored() {
	if w.sim.savedWatermarks == nil {
		return
	}
	tasks := w.sim.savedWatermarks[w.Stage.ID]
	if w.sim.saved.Backend != job.Savepoint || len(w.feeds) > 0 {
		tasks = tasks[w.Partition : w.Partition+1]
	}
	for i, now := range w.watermarks {
		in, out := state.End, state.End
		for _, saved := range tasks {
			in, out = min(in, saved[i].In), min(out, saved[i].Out)
		}
		if now.In < in || now.Out < out {
			must(fmt.Errorf("the watermarks of %s were %d in and %d out at the last checkpoint, and are now %d and %d", w.label(i), in, out, now.In, now.Out))
		}
	}
}
