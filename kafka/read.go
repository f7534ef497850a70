package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// reading is a stage task's inputs.
type reading struct {
	inputs []*input
	quiet  []bool // what the task was last told of each

	loads     task.Quota // of records to decode at once
	nextInput int        // to unpack
	taken     int        // records since the last look at the pace
}

// firstLoad is how many records are decoded at once before their cost is known.
const firstLoad = 16

func (t *stageTask) resumeReading() {
	t.quiet, t.loads = make([]bool, len(t.inputs)), t.Pace.Quota(firstLoad, task.BatchSize)
}

// load decodes a batch of each input that has used up its last, and reports
// whether the stage task can read.
func (t *stageTask) load() (readable bool) {
	// The partitions that it would wait for may be waiting for its handover.
	blocked := !t.handingOver() && t.Paused() || !t.stage.Global() && !t.r.global.loaded()
	for i, in := range t.inputs {
		if in.decoder == nil {
			readable = in.chunks.load(&in.queue) || readable
			continue
		}
		has, quiet := in.load(&t.loads), in.caughtUp(t.r.now)
		readable, t.due = readable || has, t.due || quiet != t.quiet[i]
		// Its next record may be the earliest of all.
		blocked = blocked || t.stage.Ordered && !has && !quiet
		blocked = blocked || in.copartitioned && t.r.s.probing.Load()
	}
	return readable && !blocked
}

func (in *input) load(quota *task.Quota) bool {
	if _, _, ok := in.decoder.Next(); ok || in.queue.empty() {
		return ok
	}
	for in.batch = in.batch[:0]; len(in.batch) < quota.Size() && !in.queue.empty() && (in.handover == nil || in.handover.admits()); {
		in.batch = append(in.batch, in.queue.pop())
		restoreTime(&in.batch[len(in.batch)-1])
	}
	if len(in.batch) == 0 {
		return false
	}
	if in.copartitioned {
		in.checkPartitioning()
	}
	in.decoder.Load(in.batch)
	quota.Done(len(in.batch))
	in.r.dirty = true
	return true
}

// read processes a batch if the stage task is readable, and tells the task where its inputs stand.
func (t *stageTask) read(readable bool) {
	switch t.taken = 0; {
	case !readable:
	case len(t.stage.Inputs) == 0:
		t.unpack()
	default:
		t.r.dirty = true
		t.merge()
	}
	for i, in := range t.inputs {
		if in.decoder == nil {
			continue
		}
		switch t.quiet[i] = in.caughtUp(t.r.now); {
		case in.ended():
			in.decoder.End()
		case t.quiet[i]:
			in.decoder.CaughtUp()
		default:
			in.decoder.Behind()
		}
	}
}

// took follows the processing of some records, and reports whether there is time for more.
func (t *stageTask) took(records int) bool {
	if t.taken += records; t.taken < t.BatchQuota.Size() && !t.Pace.Yields() {
		return true
	}
	// What they cost includes the rest of the subtopology.
	if err := t.flushLocal(); err != nil {
		task.Abort(err)
	}
	t.BatchQuota.Done(t.taken)
	t.taken = 0
	return !t.Pace.Yields()
}

// merge pushes records in time order, tables first, until an input needs loading or
// the time is up.
func (t *stageTask) merge() {
	for {
		var first *input
		earliest, through := state.End, state.End
		for _, in := range t.inputs {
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
		before := t.Counts.Read
		first.decoder.PushThrough(through)
		inTime := t.took(int(t.Counts.Read - before))
		if _, _, ok := first.decoder.Next(); !ok || !inTime {
			return
		}
	}
}

// unpack processes about a batch from each repartition topic, or until the time is up.
func (t *stageTask) unpack() {
	for range t.inputs {
		// They take turns at being first, should the time run out.
		in := t.inputs[t.nextInput]
		t.nextInput = (t.nextInput + 1) % len(t.inputs)
		for records := 0; records < task.BatchSize && in.chunks.load(&in.queue); records++ {
			t.r.dirty = t.r.dirty || !in.chunks.lazy
			n := in.unpack(t.Task)
			if records += n; !t.took(n) {
				return
			}
		}
	}
}

// unpack processes some of the chunk that has been loaded, and returns how many records.
func (in *input) unpack(t *task.Task) int {
	n, err := in.unpacker.Unpack(t, in.chunks.chunk)
	if err != nil {
		if err = fmt.Errorf("%v, offset %d: %w", in.TopicPartition, in.position(), err); errors.Is(err, task.ErrUnknownSender) {
			err = admin.Retriable(err) // An input has gained partitions.
		}
		task.Abort(err)
	}
	if in.unpacker.Taken == 0 {
		in.chunks.next()
		in.chunks.load(&in.queue) // so that the position is past its other parts
	}
	return n
}

// original finds a record of the batch in hand, for a dead letter.
func (r *replica) original(m *task.Meta) (key, value string, ok bool) {
	for _, in := range r.inputs {
		if in.origin != m.Origin {
			continue
		}
		if i := slices.IndexFunc(in.batch, func(e task.Encoded) bool { return e.Offset == m.Offset }); i >= 0 {
			return string(in.batch[i].Key), string(in.batch[i].Value), true
		}
	}
	return "", "", false
}
