package window

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// sliced keeps hopping windows that have one result each, at a cost that does
// not grow with their overlap. A record is added to one slice, the time between
// two neighbouring window bounds, and a result is merged from the slices.
//
// To merge each slice only a few times, time is also cut into blocks of a
// window's size. A window is then the tail of one block and the head of the next.
// The head grows by merging. The tails of a block are all worked out at once,
// newest first, when the first window that starts in it is complete.
//
// That needs slices that stay as they are once a window has used them. So a
// straggler, which is late for some of its windows, is kept apart, under the end
// of the first window that takes it.
type sliced struct {
	slicer
	tails *state.Segments // of a key in a slice, by its start: the rest of the block after it
	parts *state.Segments // of the next window
	step  *int64          // at which its firing has stopped
}

// The segments of sliced.parts.
const (
	tailPart int64 = iota
	headPart
	wholePart  // exists only while a result is put together
	cursorPart // and this while a firing has stopped
	firstPart  // and this too, if that is among the stragglers
)

func newSliced(w *operator) *sliced {
	kind := w.describe() + ", in slices"
	part := func(suffix string, key *types.Key) *state.Segments {
		schema := w.Spec.Schema
		schema.Name, schema.Key = schema.Name+suffix, key
		return state.NewSegments(w.op.State, schema, kind)
	}
	s := &sliced{
		slicer: newSlicer(w, kind), tails: part("/tails", w.Spec.Key), parts: part("/parts", w.Spec.Key),
		step: w.op.State.Scalar(w.Spec.Name+"/step", noStep),
	}
	s.stragglerKey = types.Tuple(1, types.Int64Key, w.Spec.Key)
	s.stragglers, s.straggler = part("/stragglers", s.stragglerKey), scratch(s.stragglerKey.Type)
	return s
}

func (s *sliced) advance(before int64) (hold, next int64) {
	for {
		if *s.step == dropStep && !s.dropUsed(before-s.Grid.Size) {
			*s.firedTo = before
			return s.gridHold(), before
		}
		start, end := s.following(before)
		if end == state.End || end > *s.watermark {
			return s.gridHold(), end
		}
		if !s.fire(start, end) {
			*s.firedTo = end - 1
			return s.gridHold(), end
		}
		before = end
	}
}

// following returns the first window with records that ends after a time.
func (s *sliced) following(time int64) (start, end int64) {
	from := state.AtTime(s.Earliest(time))
	oldest := state.End
	if at, _, ok := s.slices.Seek(from, false); ok {
		oldest = at
	}
	if at, _, ok := s.stragglers.Seek(from, false); ok {
		oldest = min(oldest, at)
	}
	return s.Grid.First(max(time, oldest))
}

// fire emits a window, or goes on doing so, and reports whether it has finished.
func (s *sliced) fire(start, end int64) (done bool) {
	g := &s.Grid
	block := state.Floor(start, g.Size)
	if start-g.Advance < block && !s.makeTails(start, block+g.Size) {
		return false
	}
	for at, rows := range s.slices.Scan(state.Between(max(end-g.Advance, block+g.Size), end)) {
		if !s.mergePass(headStep, at, headPart, rows) {
			return false
		}
	}
	if !s.emit(start, end) {
		return false
	}
	*s.step = dropStep
	s.parts.Drop(cursorPart)
	s.parts.Drop(firstPart)
	return true
}

// dropUsed drops what no window needs after one that has fired, or goes on doing so,
// and reports whether it has finished.
func (s *sliced) dropUsed(start int64) (done bool) {
	g := &s.Grid
	next := start + g.Advance
	leavesBlock := next >= state.Floor(start, g.Size)+g.Size
	if leavesBlock && (!dropSegment(s.op, s.parts, tailPart, nil) || !dropSegment(s.op, s.parts, headPart, nil)) {
		return false
	}
	for at := range s.slices.Scan(state.Between(state.MinTime, next)) {
		var shorten func(types.Ptr)
		if !leavesBlock {
			shorten = s.shortenTail(s.tails.Open(at))
		}
		if !dropSegment(s.op, s.slices, at, shorten) {
			return false
		}
	}
	if done = DropBefore(s.op, s.tails, next) && DropBefore(s.op, s.stragglers, next); done {
		*s.step = noStep
	}
	return done
}

func (s *sliced) emit(start, end int64) (done bool) {
	if *s.step <= emitStep && s.emitParts(start, end) {
		return !s.op.Yielded()
	}
	if !s.mergePass(wholeTailStep, 0, wholePart, s.parts.Open(tailPart)) || !s.mergePass(wholeHeadStep, 0, wholePart, s.parts.Open(headPart)) {
		return false
	}
	if *s.step < emitWholeStep {
		if !s.mergeStragglers(start, end) {
			return false
		}
		*s.step = emitWholeStep
	}
	if done = s.emitRows(s.parts.Open(wholePart), start, end); done {
		s.parts.Drop(wholePart)
	}
	return done
}

// emitParts emits a window straight from its tail and head, without putting it
// together first. It cannot begin if there are stragglers, or either is partly on disk.
func (s *sliced) emitParts(start, end int64) bool {
	visit := func(k types.Ptr, tail, head state.Row) bool {
		first := tail
		if tail.Value == nil {
			first = head
		}
		acc, time := s.Spec.Copy(s.value, first.Value), first.Time
		if tail.Value != nil && head.Value != nil {
			if err := s.mergeInto(k, acc, head.Value); err != nil {
				s.failMerge(err, k, head.Value, head.Time)
			} else {
				time = s.Stamp.choose(time, head.Time)
			}
		}
		stop := s.emitRow(k, acc, time, start, end)
		if stop {
			s.stopAt(emitStep, 0, k, acc)
		}
		return !stop
	}
	tails, heads := s.parts.Open(tailPart), s.parts.Open(headPart)
	if *s.step == emitStep {
		s.zipAfter(tails, heads, visit)
		return true
	}
	at, _, straggling := s.stragglers.Seek(state.AtTime(start), false)
	return (!straggling || at >= end) && tails.Zip(heads, visit)
}

func (s *sliced) makeTails(from, to int64) (done bool) {
	newestFirst := state.Between(from, to)
	newestFirst.Reverse = true
	tail := s.parts.Open(tailPart)
	for at, rows := range s.slices.Scan(newestFirst) {
		rests := s.tails.Open(at)
		if !s.pass(tailsStep, -at, rows, func(k types.Ptr, row state.Row) {
			rest := tail.Get(k)
			if rest.Value != nil {
				rests.Put(k, rest.Value, rest.Time)
				rest.Value = rests.Get(k).Value // which stays as the tail changes
			}
			if tail.Put(k, s.Spec.Copy(s.value, row.Value), row.Time); rest.Value != nil {
				s.mergeCopy(tail, k, rest)
			}
		}) {
			return false
		}
	}
	return true
}

// shortenTail returns what takes a key of the oldest slice out of the tail.
func (s *sliced) shortenTail(rests *state.Map) func(types.Ptr) {
	tail := s.parts.Open(tailPart)
	return func(k types.Ptr) {
		if rest := rests.Get(k); rest.Value != nil {
			tail.Put(k, rest.Value, rest.Time)
		} else {
			tail.Delete(k)
		}
	}
}

// mergePass is a [sliced.pass] that merges rows into a part.
func (s *sliced) mergePass(step, number, part int64, rows *state.Map) (done bool) {
	into := s.parts.Open(part)
	return s.pass(step, number, rows, func(k types.Ptr, row state.Row) { s.mergeCopy(into, k, row) })
}

// mergeCopy adds a copy of row to k's.
func (s *sliced) mergeCopy(into *state.Map, k types.Ptr, row state.Row) {
	ref := into.Ref(k)
	if !ref.Present {
		s.Spec.Copy(ref.Value, row.Value)
	} else if err := s.mergeInto(k, ref.Value, row.Value); err != nil {
		into.Abandon(ref)
		s.failMerge(err, k, row.Value, row.Time)
		return
	}
	s.save(into, ref, row.Time)
}

func (s *sliced) each(visit visitor) {
	for start, end := s.following(*s.watermark); end != state.End; start, end = s.following(end) {
		whole := s.parts.Open(wholePart)
		for _, rows := range s.slices.Scan(state.Between(start, end)) {
			for k, row := range rows.All() {
				s.mergeCopy(whole, k, row)
			}
		}
		for _, rows := range s.stragglers.Scan(state.Between(start, end)) {
			for key, row := range rows.All() {
				if firstEnd, k := s.splitStraggler(key); firstEnd <= end {
					s.mergeCopy(whole, k, row)
				}
			}
		}
		for k, row := range whole.All() {
			visit(k, start, end, row.Value)
		}
		s.parts.Drop(wholePart)
	}
}
