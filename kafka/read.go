package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// reading is a part's inputs.
type reading struct {
	inputs []*input
	quiet  []bool // what the task was last told of each

	loads     task.Quota // of records to decode at once
	nextInput int        // to unpack
	taken     int        // records since the last look at the pace
}

// firstLoad is how many records are decoded at once before their cost is known.
const firstLoad = 16

func (p *part) resumeReading() {
	p.quiet, p.loads = make([]bool, len(p.inputs)), p.Pace.Quota(firstLoad, task.BatchSize)
}

// load decodes a batch of each input that has used up its last, and reports
// whether the part can read.
func (p *part) load() (readable bool) {
	// The partitions that it would wait for may be waiting for its handover.
	blocked := !p.handingOver() && p.Paused() || !p.stage.Global() && !p.r.global.loaded()
	for i, in := range p.inputs {
		if in.decoder == nil {
			readable = in.chunks.load(&in.queue) || readable
			continue
		}
		has, quiet := in.load(&p.loads), in.caughtUp(p.r.now)
		readable, p.due = readable || has, p.due || quiet != p.quiet[i]
		// Its next record may be the earliest of all.
		blocked = blocked || p.stage.Ordered && !has && !quiet
		blocked = blocked || in.mustMatch && p.r.s.probing.Load()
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
	if in.mustMatch {
		in.checkPlaces()
	}
	in.decoder.Load(in.batch)
	quota.Done(len(in.batch))
	in.r.stirred = true
	return true
}

// read processes a batch if the part is readable, and tells the task where its inputs stand.
func (p *part) read(readable bool) {
	switch p.taken = 0; {
	case !readable:
	case len(p.stage.Inputs) == 0:
		p.unpack()
	default:
		p.r.stirred = true
		p.merge()
	}
	for i, in := range p.inputs {
		if in.decoder == nil {
			continue
		}
		switch p.quiet[i] = in.caughtUp(p.r.now); {
		case in.ended():
			in.decoder.End()
		case p.quiet[i]:
			in.decoder.CaughtUp()
		default:
			in.decoder.Behind()
		}
	}
}

// took follows the processing of some records, and reports whether there is time for more.
func (p *part) took(records int) bool {
	if p.taken += records; p.taken < p.BatchQuota.Size() && !p.Pace.Yields() {
		return true
	}
	// What they cost includes the rest of the unit.
	if err := p.flushNearby(); err != nil {
		task.Abort(err)
	}
	p.BatchQuota.Done(p.taken)
	p.taken = 0
	return !p.Pace.Yields()
}

// merge pushes records in time order, tables first, until an input needs loading or
// the time is up.
func (p *part) merge() {
	for {
		var first *input
		earliest, through := state.End, state.End
		for _, in := range p.inputs {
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
		before := p.Counts.Read
		first.decoder.PushThrough(through)
		inTime := p.took(int(p.Counts.Read - before))
		if _, _, ok := first.decoder.Next(); !ok || !inTime {
			return
		}
	}
}

// unpack processes about a batch from each repartition topic, or until the time is up.
func (p *part) unpack() {
	for range p.inputs {
		// They take turns at being first, should the time run out.
		in := p.inputs[p.nextInput]
		p.nextInput = (p.nextInput + 1) % len(p.inputs)
		for records := 0; records < task.BatchSize && in.chunks.load(&in.queue); records++ {
			p.r.stirred = p.r.stirred || !in.chunks.lazy
			n := in.unpack(p.Task)
			if records += n; !p.took(n) {
				return
			}
		}
	}
}

// unpack processes some of the chunk that has been loaded, and returns how many records.
func (in *input) unpack(t *task.Task) int {
	n, err := in.unpacker.Unpack(t, in.chunks.chunk)
	if err != nil {
		if err = fmt.Errorf("%v, offset %d: %w", in.place, in.position(), err); errors.Is(err, task.ErrUnknownSender) {
			err = passing{err} // An input has gained partitions.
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
