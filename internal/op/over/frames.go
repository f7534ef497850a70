package over

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// frames keep the records of each key's frame, by time and number, to take them out again.
//
// What cannot be taken out is merged, by the method of two stacks. Each of a frame's older
// records has a part, which covers it and the other older ones after it, and one more part
// covers all the newer ones. The frame is its first part merged with that. When no older
// record is left, all become older ones. So each record costs two merges.
type frames struct {
	*operator
	records, parts *state.Series[types.Ptr] // parts is nil unless the aggregate merges
	values, boxes  *types.Pool              // of each

	expiry  *state.Expiry // nil without a Span
	pruner  state.Pruner
	cutoff  int64
	scratch types.Ptr // an accumulator
}

var (
	frameOrder = state.Order{Time: true, Seq: true}

	// newer is the place of the part that covers the newer records.
	newer = state.ByTime(state.End)
)

func newFrames(r *operator) *frames {
	f := &frames{operator: r, values: types.NewPool(r.in.Value), boxes: types.NewPool(r.Value), scratch: r.Value.New()}
	kind := "records of frames"
	if r.merge != nil {
		kind, f.parts = "records of merged frames", state.NewSeries(r.op.State, r.Key, r.Parts.Boxed(frameOrder), "parts of frames")
	}
	if f.records = state.NewSeries(r.op.State, r.Key, r.Records.Boxed(frameOrder), kind); r.Span != Unbounded {
		f.expiry = state.NewExpiry(r.op.State, r.Name, r.Key, r.Span)
		f.pruner = state.Pruner{Prune: f.prune, Stop: r.op.Fired, Load: func(keys types.Column, rows types.Selection) {
			r.accs.Load(keys, rows)
			f.load(keys, rows)
		}}
	}
	return f
}

func (f *frames) load(keys types.Column, rows types.Selection) {
	if f.records.Load(keys, rows); f.parts != nil {
		f.parts.Load(keys, rows)
	}
}

// must stops the task after a failure for records that have been added already.
func (f *frames) must(k types.Ptr, err error) {
	if err != nil {
		task.Abort(fmt.Errorf("millrace: %s: the frame of key %v cannot move on, because a function has failed for a record that is in it: %w\n\t"+
			"nothing committed is lost: make the function take every value that could be added, and run again", f.op.Label, f.Key.Any(k), err))
	}
}

// enter adds a record to a key's frame and accumulator, and takes out those that then have to leave.
func (f *frames) enter(k types.Ptr, acc state.Ref, v types.Ptr, time int64) error {
	from := state.MinTime
	if f.Span != Unbounded {
		from = time - f.Span
	}
	// An expired frame is dropped as its timer would have, so the parts are the same in every replay.
	for acc.Present && acc.Time < from {
		f.dropSome(k, acc)
	}
	records, at := f.records.Open(k), state.ByTime(time)
	if last, _, ok := records.Last(); ok {
		at.Seq = last.Seq + 1
	}
	if err := f.add(k, acc.Value, acc.Present, v, at); err != nil {
		if f.spoils && acc.Present {
			f.assign(acc.Value, f.fold(k, records, f.add))
		}
		return err
	}
	if records.Put(at, f.values.Box(v)); f.expiry != nil && (!acc.Present || acc.Time != time) {
		f.expiry.Note(k, time)
	}
	var parts *state.Sorted[types.Ptr]
	if f.parts != nil {
		parts = f.parts.Open(k)
		part, present := parts.Get(newer)
		if !present {
			part = f.boxes.New()
		}
		f.must(k, f.extend(k, part, present, v, at))
		parts.Put(newer, part)
	}
	left := false
	for {
		first, value, _ := records.First()
		if first.Time >= from && (f.Rows == 0 || at.Seq-first.Seq < f.Rows) {
			break
		}
		if left = true; parts != nil && parts.FirstTime() == newer.Time {
			f.makeOlder(k, records, parts)
		}
		f.leave(k, acc.Value, first, value, records, parts)
	}
	switch {
	case !left || f.extend == nil:
	case parts == nil:
		f.assign(acc.Value, f.fold(k, records, f.extend))
	default:
		f.assign(acc.Value, f.mergeParts(k, parts))
	}
	return nil
}

// leave takes the first record out of a frame.
func (f *frames) leave(k, acc types.Ptr, at state.SortKey, v types.Ptr, records, parts *state.Sorted[types.Ptr]) {
	if f.remove != nil {
		f.must(k, f.remove(k, acc, v))
	}
	records.Delete(at)
	if f.values.Free(v); parts == nil {
		return
	}
	if first, part, _ := parts.First(); first == at {
		parts.Delete(at)
		f.boxes.Free(part)
	}
}

// makeOlder gives each of a frame's records a part.
func (f *frames) makeOlder(k types.Ptr, records, parts *state.Sorted[types.Ptr]) {
	parts.Delete(newer)
	var later types.Ptr
	for at, v := range records.Scan(state.Range{Reverse: true}) {
		part := f.boxes.New()
		if f.must(k, f.extend(k, part, false, v, at)); later != nil {
			f.must(k, f.merge(k, part, later))
		}
		parts.Put(at, part)
		later = part
	}
}

// mergeParts returns an accumulator of the whole frame, in scratch space.
func (f *frames) mergeParts(k types.Ptr, parts *state.Sorted[types.Ptr]) types.Ptr {
	at, first, _ := parts.First()
	if f.Value.Copy(f.scratch, first); f.Clone != nil {
		f.must(k, state.Try(func() { f.Clone(f.scratch) }))
	}
	if rest, ok := parts.Get(newer); ok && at != newer {
		f.must(k, f.merge(k, f.scratch, rest))
	}
	return f.scratch
}

// fold is [frames.mergeParts] that adds each record again.
func (f *frames) fold(k types.Ptr, records *state.Sorted[types.Ptr], add func(k, acc types.Ptr, present bool, v types.Ptr, at state.SortKey) error) types.Ptr {
	f.Value.Clear(f.scratch)
	present := false
	for at, v := range records.Scan(state.Range{}) {
		f.must(k, add(k, f.scratch, present, v, at))
		present = true
	}
	return f.scratch
}

// expire drops the frames that no record to come can reach.
func (f *frames) expire(watermark int64) {
	if f.expiry != nil {
		f.cutoff = state.Add(watermark, -f.Span)
		f.expiry.Expire(f.cutoff, &f.pruner)
	}
}

func (f *frames) prune(k types.Ptr) (done bool) {
	if row := f.accs.Get(k); row.Value == nil || row.Time >= f.cutoff {
		return true
	}
	acc := f.accs.Ref(k)
	if f.dropSome(k, acc); acc.Present {
		f.accs.Save(acc)
		return false
	}
	f.accs.Remove(acc)
	return true
}

// dropSome takes some records out of a frame that has expired. After the last, the
// accumulator is zero and not Present.
func (f *frames) dropSome(k types.Ptr, acc state.Ref) {
	const most = 256
	records := f.records.Open(k)
	var parts *state.Sorted[types.Ptr]
	if f.parts != nil {
		parts = f.parts.Open(k)
	}
	for range most {
		if at, v, ok := records.First(); ok {
			f.leave(k, acc.Value, at, v, records, parts)
			continue
		}
		if parts != nil {
			parts.Delete(newer)
		}
		f.Value.Clear(acc.Value)
		if acc.Present = false; f.notifier.Watched(k) {
			f.notifier.Changed(queryable.Row{Time: acc.Time, Deleted: true})
		}
		return
	}
}
