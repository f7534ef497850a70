package op

import "github.com/millrace-streams/millrace/internal/state"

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
func (s *sliced[K, WK, V, A]) pass(step, number int64, rows *state.Map[K, A], visit func(K, state.Row[A])) (done bool) {
	if step < *s.step {
		return true
	}
	rest := rows.All()
	if step == *s.step {
		switch k, stopped := s.cursor(); {
		case number < stopped:
			return true
		case number == stopped:
			rest = rows.Scan(state.Range[K]{Low: state.Past(k)})
		}
	}
	done = true
	rest(func(k K, row state.Row[A]) bool {
		if visit(k, row); s.op.Yield() {
			s.stopAt(step, number, k, row.Value)
			done = false
		}
		return done
	})
	return done
}

// mergeStragglers completes the whole of a window, or goes on doing so, and reports
// whether it has finished. A straggler's key includes its first window, which the
// segment firstPart keeps for the cursor.
func (s *sliced[K, WK, V, A]) mergeStragglers(start, end int64) (done bool) {
	var rest state.Range[state.Timed[K]]
	if *s.step == stragglersStep {
		var k K
		k, start = s.cursor()
		rest.Low = state.Past(state.Timed[K]{Time: s.parts.Open(firstPart).Get(k).Time, Tie: k})
	}
	whole := s.parts.Open(wholePart)
	for at, rows := range s.stragglers.Scan(between(start, end)) {
		for first, row := range rows.Scan(rest) {
			if first.Time > end {
				break
			}
			if s.merge(whole, first.Tie, row); s.op.Yield() {
				s.stopAt(stragglersStep, at, first.Tie, row.Value)
				s.parts.Drop(firstPart)
				s.parts.Open(firstPart).Put(first.Tie, s.Spec.Copy(row.Value), first.Time)
				return false
			}
		}
		rest.Low = state.Bound[state.Timed[K]]{}
	}
	return true
}

// stopAt keeps the place after a key. The value is any that the store can encode.
func (s *sliced[K, WK, V, A]) stopAt(step, number int64, k K, v A) {
	*s.step = step
	s.parts.Drop(cursorPart)
	s.parts.Open(cursorPart).Put(k, s.Spec.Copy(v), number)
}

func (s *sliced[K, WK, V, A]) cursor() (k K, number int64) {
	s.parts.Open(cursorPart).All()(func(key K, row state.Row[A]) bool {
		k, number = key, row.Time
		return false
	})
	return k, number
}

// zipAfter is [state.Map.Zip] for the keys after the cursor.
func (s *sliced[K, WK, V, A]) zipAfter(tails, heads *state.Map[K, A], visit func(k K, tail, head *state.Row[A]) bool) {
	last, _ := s.cursor()
	places := []state.Seeker[K]{state.FirstOf(tails.Keys), state.FirstOf(heads.Keys)}
	state.Union(state.Range[K]{Low: state.Past(last)}, s.Spec.Order.Compare, places)(func(k K) bool {
		tail, head := tails.Get(k), heads.Get(k)
		return visit(k, &tail, &head)
	})
}
