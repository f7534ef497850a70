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
}

// load decodes a batch of each input that has used up its last, and reports
// whether the part can read.
func (p *part) load() (readable bool) {
	// The partitions that it would wait for may be waiting for its handover.
	blocked := !p.handingOver() && p.Paused() || !p.stage.Global() && !p.r.global.loaded()
	if p.quiet == nil {
		p.quiet = make([]bool, len(p.inputs))
	}
	for i, in := range p.inputs {
		if in.decoder == nil {
			readable = readable || !in.queue.empty()
			continue
		}
		has, quiet := in.load(), in.caughtUp(p.r.now)
		readable, p.due = readable || has, p.due || quiet != p.quiet[i]
		// Its next record may be the earliest of all.
		blocked = blocked || p.stage.Ordered && !has && !quiet
	}
	return readable && !blocked
}

func (in *input) load() bool {
	if _, _, ok := in.decoder.Next(); ok || in.queue.empty() {
		return ok
	}
	for in.batch = in.batch[:0]; len(in.batch) < task.ParcelSize && !in.queue.empty() && (in.handover == nil || in.handover.admits()); {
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
	in.r.stirred = true
	return true
}

// read processes a batch if the part is readable, and tells the task where its inputs stand.
func (p *part) read(readable bool) {
	switch {
	case !readable:
	case len(p.stage.Inputs) == 0:
		p.unpack()
	default:
		p.merge()
	}
	p.r.stirred = p.r.stirred || readable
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

// merge pushes records in time order, tables first, until an input needs loading.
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
		first.decoder.PushThrough(through)
		if _, _, ok := first.decoder.Next(); !ok {
			return
		}
	}
}

// unpack processes about a batch from each repartition topic.
func (p *part) unpack() {
	for _, in := range p.inputs {
		for records := 0; records < task.ParcelSize && !in.queue.empty(); records++ {
			chunk := in.queue.pop()
			n, err := in.unpacker.Unpack(p.Task, chunk.Value)
			if err != nil {
				if err = fmt.Errorf("%v, offset %d: %w", in.place, chunk.Offset, err); errors.Is(err, task.ErrUnknownSender) {
					err = passing{err} // An input has gained partitions.
				}
				task.Abort(err)
			}
			records += n
		}
	}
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
