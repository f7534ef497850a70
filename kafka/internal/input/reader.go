package input

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A Reader gives one stage of a task the records of its partitions.
type Reader struct {
	set    *Set
	task   *task.Task
	stage  *graph.Stage
	flush  func() error // passes what the stage has made on to the rest of the task
	inputs []*Partition
	quiet  []bool // what the task was last told of each

	sources *source.Task // nil unless some of its inputs are bound

	loads     task.Quota // of records to decode at once
	nextInput int        // to unpack
	taken     int        // records since the last look at the pace
}

// firstLoad is how many records are decoded at once before their cost is known.
const firstLoad = 16

// Load decodes a batch of each input that has used up its last. It reports whether
// the stage can read, and whether an input has caught up or fallen behind.
func (r *Reader) Load() (readable, changed bool) {
	// The partitions that it would wait for may be waiting for its handover.
	blocked := !r.handingOver() && r.paused() || !r.stage.Global() && !r.set.Loaded()
	for i, in := range r.inputs {
		if in.decoder == nil {
			readable = in.chunks.Load(&in.queue) || readable
			continue
		}
		has, quiet := in.load(&r.loads), in.caughtUp(r.set.owner.Now)
		readable, changed = readable || has, changed || quiet != r.quiet[i]
		// Its next record may be the earliest of all.
		blocked = blocked || r.stage.Ordered && !has && !quiet
		blocked = blocked || in.keyCheck != nil && in.env.Reshuffles.Probing()
	}
	if r.sources != nil {
		return r.loadSources(readable, blocked), changed
	}
	return readable && !blocked, changed
}

func (in *Partition) load(quota *task.Quota) bool {
	if _, _, ok := in.decoder.Next(); ok || in.queue.Empty() {
		return ok
	}
	for in.batch = in.batch[:0]; len(in.batch) < quota.Size() && !in.queue.Empty() && (in.handover == nil || in.handover.admits()); {
		in.batch = append(in.batch, in.queue.Pop())
		admin.RestoreTime(&in.batch[len(in.batch)-1])
	}
	if len(in.batch) == 0 {
		return false
	}
	if in.keyCheck != nil {
		in.checkPartitioning()
	}
	in.decoder.Load(in.batch)
	quota.Done(len(in.batch))
	in.owner.Dirty = true
	return true
}

// Read processes a batch if the stage task is readable, and tells the task where its inputs stand.
func (r *Reader) Read(readable bool) {
	switch r.taken = 0; {
	case !readable:
	case len(r.stage.Inputs) == 0:
		r.unpack()
	case r.sources != nil:
		r.mergeSources()
	default:
		r.set.owner.Dirty = true
		r.merge()
	}
	if r.sources != nil {
		r.sources.Advanced(func(int, job.Position, bool) { r.set.owner.Dirty = true })
	}
	for i, in := range r.inputs {
		if in.decoder == nil {
			continue
		}
		switch r.quiet[i] = in.caughtUp(r.set.owner.Now); {
		case in.ended():
			in.decoder.End()
		case r.quiet[i]:
			in.decoder.CaughtUp()
		default:
			in.decoder.Behind()
		}
	}
}

// took follows the processing of some records, and reports whether there is time for more.
func (r *Reader) took(records int) bool {
	if r.taken += records; r.taken < r.task.BatchQuota.Size() && !r.task.Pace.Yields() {
		return true
	}
	// What they cost includes the rest of the subtopology.
	if err := r.flush(); err != nil {
		task.Abort(err)
	}
	r.task.BatchQuota.Done(r.taken)
	r.taken = 0
	return !r.task.Pace.Yields()
}

// merge pushes records in time order, tables first, until an input needs loading or
// the time is up.
func (r *Reader) merge() {
	for {
		first, _, through := r.earliest()
		before := r.task.Counts.Read
		first.decoder.PushThrough(through)
		inTime := r.took(int(r.task.Counts.Read - before))
		if _, _, ok := first.decoder.Next(); !ok || !inTime {
			return
		}
	}
}

// earliest returns the input whose next record is, if any has one. It may be read
// from that record's time through another.
func (r *Reader) earliest() (first *Partition, earliest, through int64) {
	earliest, through = state.End, state.End
	for _, in := range r.inputs {
		switch time, _, ok := in.decoder.Next(); {
		case !ok:
		case time < earliest:
			if first != nil {
				through = earliest - 1
			}
			first, earliest = in, time
		default:
			through = min(through, time)
		}
	}
	return first, earliest, through
}

// unpack processes about a batch from each repartition topic, or until the time is up.
func (r *Reader) unpack() {
	for range r.inputs {
		// They take turns at being first, should the time run out.
		in := r.inputs[r.nextInput]
		r.nextInput = (r.nextInput + 1) % len(r.inputs)
		for records := 0; records < task.BatchSize && in.chunks.Load(&in.queue); records++ {
			r.set.owner.Dirty = true
			n := in.unpack(r.task)
			if records += n; !r.took(n) {
				return
			}
		}
	}
}

// unpack processes some of the chunk that has been loaded, and returns how many records.
func (in *Partition) unpack(t *task.Task) int {
	n, err := in.unpacker.Unpack(t, in.chunks.Chunk)
	if err != nil {
		if err = fmt.Errorf("%v, offset %d: %w", in.TopicPartition, in.position(), err); errors.Is(err, task.ErrUnknownSender) {
			err = admin.Retriable(err) // An input has gained partitions.
		}
		task.Abort(err)
	}
	if in.unpacker.Taken == 0 {
		in.chunks.Next()
		in.chunks.Load(&in.queue) // so that the position is past its other parts
	}
	return n
}

// checkPartitioning aborts the task unless the batch in hand is in the right partition.
func (in *Partition) checkPartitioning() {
	s := in.env
	if s.Plan.Reshuffled[in.Topic] > 0 {
		return
	}
	ctx := s.Session.Context()
	for i := range in.batch {
		misplaced, err := in.keyCheck.Misplaced(ctx, &in.batch[i])
		if misplaced {
			err = s.Reshuffles.Report(ctx, in.Origin(), in.batch[i].Offset, s.Plan.Topics[in.Topic].Partitions)
		}
		if err != nil {
			task.Abort(err)
		}
	}
}

// Ended reports whether the stage has read each partition to where a bounded application stops.
func (r *Reader) Ended() bool {
	return !slices.ContainsFunc(r.inputs, func(in *Partition) bool { return !in.ended() }) && (r.sources == nil || r.sources.Ended())
}

// End is for a source that had finished before it started. It knows of that from the
// start: a commit may come before its first batch, and must take nothing back.
func (r *Reader) End() {
	for _, in := range r.inputs {
		in.stop = min(in.stop, in.fetched)
		in.decoder.End()
	}
}

// Reached reports whether the stage has processed all that is before some offsets.
func (r *Reader) Reached(ends map[admin.TopicPartition]int64) bool {
	return !slices.ContainsFunc(r.inputs, func(in *Partition) bool { return in.position() < ends[in.TopicPartition] })
}

// Position returns the offset of the next record to be processed in the stage's partition of a topic.
func (r *Reader) Position(topic string) int64 { return r.inputOf(topic).position() }

func (r *Reader) inputOf(topic string) *Partition {
	return r.inputs[slices.IndexFunc(r.inputs, func(in *Partition) bool { return in.Topic == topic })]
}

// DeleteRows takes rows that a table's topic no longer has. It must be called within the task's Run.
func (r *Reader) DeleteRows(of plan.TableInput, gone []queryable.Row) {
	rows := of.Rows.Of(r.inputOf(of.Topic).decoder)
	for _, row := range gone {
		rows.Delete(row.Key, row.Time)
	}
}

// Reconciled lets the positions in a table's topic move on, once all such rows are deleted.
func (r *Reader) Reconciled(of plan.TableInput) {
	for _, in := range r.inputs {
		if in.Topic == of.Topic {
			in.guard.Held = false
		}
	}
}
