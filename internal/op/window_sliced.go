package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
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
type sliced[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	slices     *state.Segments[K, A] // by start, like the next two
	stragglers *state.Segments[state.Timed[K], A]
	tails      *state.Segments[K, A] // of a key in a slice: the rest of the block after it
	parts      *state.Segments[K, A] // of the next window
	step       *int64                // at which its firing has stopped
}

// The segments of sliced.parts.
const (
	tailPart int64 = iota
	headPart
	wholePart  // exists only while a result is put together
	cursorPart // and this while a firing has stopped
	firstPart  // and this too, if that is among the stragglers
)

func newSliced[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *sliced[K, WK, V, A] {
	kind, schema := w.describe()+", in slices", w.Spec.Schema
	part := func(suffix string) *state.Segments[K, A] {
		return state.NewSegments(w.op.State, state.Schema[K, A]{Name: schema.Name + suffix, Order: schema.Order, Codec: schema.Codec}, kind)
	}
	s := &sliced[K, WK, V, A]{
		windowOp: w, slices: part(""), tails: part("/tails"), parts: part("/parts"), step: w.op.State.Scalar(schema.Name+"/step", noStep),
		stragglers: state.NewSegments(w.op.State, state.Schema[state.Timed[K], A]{
			Name: schema.Name + "/stragglers", Order: state.TimedOrder(schema.Order), Codec: schema.Codec,
		}, kind),
	}
	w.takeBatches(s.slices, s.add, func(k K, p Partial[A], m *task.Meta) {
		if rows, first := s.straggle(k, m); rows != nil {
			mergeInto(w, rows, first, k, p.Value, m)
		} else {
			w.op.Counts.Late += p.Records
		}
	})
	return s
}

func (s *sliced[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	if s.onTime(m) {
		foldInto(s.windowOp, s.slices.Open(s.slice.from), k, k, v, m)
	} else if rows, first := s.straggle(k, m); rows != nil {
		foldInto(s.windowOp, rows, first, k, v, m)
	} else {
		s.refuse(k, v, m)
	}
}

// straggle returns the row for a record of the current slice that has missed its
// first window, or nil if it has missed them all.
func (s *sliced[K, WK, V, A]) straggle(k K, m *task.Meta) (rows *state.Map[state.Timed[K], A], row state.Timed[K]) {
	if cutoff := max(m.Watermark, *s.watermark); cutoff < s.slice.lastEnd {
		_, end := s.Grid.First(cutoff)
		return s.stragglers.Open(s.slice.from), state.Timed[K]{Time: end, Tie: k}
	}
	return nil, row
}

func (s *sliced[K, WK, V, A]) advance(before int64) (hold, next int64) {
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
func (s *sliced[K, WK, V, A]) following(time int64) (start, end int64) {
	from := state.At(s.Earliest(time))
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
func (s *sliced[K, WK, V, A]) fire(start, end int64) (done bool) {
	g := &s.Grid
	block := state.Floor(start, g.Size)
	if start-g.Advance < block && !s.makeTails(start, block+g.Size) {
		return false
	}
	for at, rows := range s.slices.Scan(between(max(end-g.Advance, block+g.Size), end)) {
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
func (s *sliced[K, WK, V, A]) dropUsed(start int64) (done bool) {
	g := &s.Grid
	next := start + g.Advance
	leavesBlock := next >= state.Floor(start, g.Size)+g.Size
	if leavesBlock && (!dropSegment(s.op, s.parts, tailPart, nil) || !dropSegment(s.op, s.parts, headPart, nil)) {
		return false
	}
	for at := range s.slices.Scan(between(state.MinTime, next)) {
		var shorten func(K)
		if !leavesBlock {
			shorten = s.shortenTail(s.tails.Open(at))
		}
		if !dropSegment(s.op, s.slices, at, shorten) {
			return false
		}
	}
	if done = dropBefore(s.op, s.tails, next) && dropBefore(s.op, s.stragglers, next); done {
		*s.step = noStep
	}
	return done
}

func (s *sliced[K, WK, V, A]) emit(start, end int64) (done bool) {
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
func (s *sliced[K, WK, V, A]) emitParts(start, end int64) bool {
	visit := func(k K, tail, head *state.Row[A]) bool {
		first := tail
		if !tail.Present {
			first = head
		}
		acc, time := s.Spec.Copy(first.Value), first.Time
		if tail.Present && head.Present {
			if whole, err := task.Try3(s.Fold.Merge, k, acc, s.Spec.Copy(head.Value)); err != nil {
				task.Fail(s.op, err, k, head.Value, s.stamped(head.Time))
				acc = s.Spec.Copy(tail.Value)
			} else {
				acc, time = whole, s.Stamp.choose(time, head.Time)
			}
		}
		stop := s.emitRow(k, acc, time, start, end)
		if stop {
			s.stopAt(emitStep, 0, k, first.Value)
		}
		return !stop
	}
	tails, heads := s.parts.Open(tailPart), s.parts.Open(headPart)
	if *s.step == emitStep {
		s.zipAfter(tails, heads, visit)
		return true
	}
	at, _, straggling := s.stragglers.Seek(state.At(start), false)
	return (!straggling || at >= end) && tails.Zip(heads, visit)
}

func between(from, to int64) state.Range[int64] {
	return state.Range[int64]{Low: state.At(from), High: state.Past(to)}
}

func (s *sliced[K, WK, V, A]) makeTails(from, to int64) (done bool) {
	newestFirst := between(from, to)
	newestFirst.Reverse = true
	tail := s.parts.Open(tailPart)
	for at, rows := range s.slices.Scan(newestFirst) {
		rests := s.tails.Open(at)
		if !s.pass(tailsStep, -at, rows, func(k K, row state.Row[A]) {
			rest := tail.Get(k)
			tail.Put(k, s.Spec.Copy(row.Value), row.Time)
			if rest.Present {
				rests.Put(k, rest.Value, rest.Time)
				s.merge(tail, k, rest)
			}
		}) {
			return false
		}
	}
	return true
}

// shortenTail returns what takes a key of the oldest slice out of the tail.
func (s *sliced[K, WK, V, A]) shortenTail(rests *state.Map[K, A]) func(K) {
	tail := s.parts.Open(tailPart)
	return func(k K) {
		if rest := rests.Get(k); rest.Present {
			tail.Put(k, rest.Value, rest.Time)
		} else {
			tail.Delete(k)
		}
	}
}

// withStragglers is [sliced.mergeStragglers] in one go, and returns the whole.
func (s *sliced[K, WK, V, A]) withStragglers(start, end int64) *state.Map[K, A] {
	whole := s.parts.Open(wholePart)
	for _, rows := range s.stragglers.Scan(between(start, end)) {
		for first, row := range rows.All() {
			if first.Time > end {
				break
			}
			s.merge(whole, first.Tie, row)
		}
	}
	return whole
}

// mergePass is a [sliced.pass] that merges rows into a part.
func (s *sliced[K, WK, V, A]) mergePass(step, number, part int64, rows *state.Map[K, A]) (done bool) {
	into := s.parts.Open(part)
	return s.pass(step, number, rows, func(k K, row state.Row[A]) { s.merge(into, k, row) })
}

// merge adds a copy of row to k's, since Merge may keep or change either argument.
func (s *sliced[K, WK, V, A]) merge(into *state.Map[K, A], k K, row state.Row[A]) {
	ref, acc := into.Ref(k), s.Spec.Copy(row.Value)
	if ref.Present {
		first := ref.Value
		if s.Fold.undo != nil {
			first = s.Spec.Copy(first)
		}
		var err error
		if acc, err = task.Try3(s.Fold.Merge, k, first, acc); err != nil {
			abandon(into, ref)
			task.Fail(s.op, err, k, row.Value, s.stamped(row.Time))
			return
		}
		row.Time = s.Stamp.choose(ref.Time, row.Time)
	}
	ref.Value, ref.Time = acc, row.Time
	into.Save(ref)
}

func (s *sliced[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for start, end := s.following(*s.watermark); end != state.End; start, end = s.following(end) {
		for _, rows := range s.slices.Scan(between(start, end)) {
			for k, row := range rows.All() {
				s.merge(s.parts.Open(wholePart), k, row)
			}
		}
		for k, row := range s.withStragglers(start, end).All() {
			visit(k, start, end, row.Value)
		}
		s.parts.Drop(wholePart)
	}
}
