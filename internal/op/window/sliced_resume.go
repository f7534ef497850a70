package window

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// The firing of one sliced window takes several steps, each of which goes through
// rows in the order of their keys. It can stop after any row. The step is then in a
// scalar, and the row in the segment cursorPart, with its pass as its time.
const (
	noStep int64 = iota
	tailsStep
	headStep
	emitStep // or else the next four
	wholeTailStep
	wholeHeadStep
	stragglersStep
	emitWholeStep
	dropStep // of the window that ends at the settled watermark; it needs no cursor
)

// pass visits those of some rows that it has yet to, and reports whether it got
// through them. The passes of a step have rising numbers.
func (s *sliced) pass(step, number int64, rows *state.Map, visit func(types.Ptr, state.Row)) (done bool) {
	if step < *s.step {
		return true
	}
	rest := rows.All()
	if step == *s.step {
		switch k, stopped := s.cursor(); {
		case number < stopped:
			return true
		case number == stopped:
			rest = rows.Scan(state.Range{Low: state.PastKey(k)})
		}
	}
	for k, row := range rest {
		if visit(k, row); s.op.Yield() {
			s.stopAt(step, number, k, row.Value)
			return false
		}
	}
	return true
}

// mergeStragglers completes the whole of a window, or goes on doing so, and reports
// whether it has finished. A straggler's key includes its first window, which the
// segment firstPart keeps for the cursor.
func (s *sliced) mergeStragglers(start, end int64) (done bool) {
	var rest state.Range
	if *s.step == stragglersStep {
		var k types.Ptr
		k, start = s.cursor()
		rest.Low = state.PastKey(s.joinStraggler(s.straggler, s.parts.Open(firstPart).Get(k).Time, k))
	}
	whole := s.parts.Open(wholePart)
	for at, rows := range s.stragglers.Scan(state.Between(start, end)) {
		for key, row := range rows.Scan(rest) {
			firstEnd, k := s.splitStraggler(key)
			if firstEnd > end {
				break
			}
			if s.mergeCopy(whole, k, row); s.op.Yield() {
				s.stopAt(stragglersStep, at, k, row.Value)
				s.parts.Drop(firstPart)
				s.parts.Open(firstPart).Put(k, s.Spec.Copy(s.value, row.Value), firstEnd)
				return false
			}
		}
		rest.Low = state.Bound{}
	}
	return true
}

// stopAt keeps the place after a key. The value is any that the store can encode.
func (s *sliced) stopAt(step, number int64, k, v types.Ptr) {
	*s.step = step
	s.parts.Drop(cursorPart)
	s.parts.Open(cursorPart).Put(k, s.Spec.Copy(s.value, v), number)
}

func (s *sliced) cursor() (k types.Ptr, number int64) {
	for k, row := range s.parts.Open(cursorPart).All() {
		return s.Spec.Key.Box(k), row.Time
	}
	return s.Spec.Key.Zero(), 0
}

// zipAfter is [state.Map.Zip] for the keys after the cursor.
func (s *sliced) zipAfter(tails, heads *state.Map, visit func(k types.Ptr, tail, head state.Row) bool) {
	last, _ := s.cursor()
	for k := range state.Union(s.Spec.Key, tails.Keys, heads.Keys)(state.Range{Low: state.PastKey(last)}) {
		if !visit(k, tails.Get(k), heads.Get(k)) {
			return
		}
	}
}
