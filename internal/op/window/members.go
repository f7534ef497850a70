package window

import (
	"unsafe"

	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A distinct count keeps its members as rows, in a way that suits the kind of window. Each
// accumulator takes a rising number, its Set, with its first member. That tells the members
// of a pane from those which the one before has discarded.

// members are those of one distinct count.
type members interface {
	aggregator.Members

	// expire drops the members of windows that are gone. It may yield.
	expire()
}

// allMembers are those of all an operator's distinct counts. The zero value has none.
type allMembers struct {
	stores      []members
	sets        []*memberSets
	occurrences []*occurrences

	lastSet *int64
}

// setStride leaves a number between any two sets, for a seek to start from.
const setStride = 2

func (w *operator) openMembers(spec aggregator.MemberSpec) aggregator.Members {
	all, name := &w.members, w.Spec.Name+spec.Part
	if all.lastSet == nil {
		all.lastSet = w.op.State.Scalar(w.Spec.Name+"/sets", 0)
	}
	var store members
	switch w.Kind {
	case Fixed:
		pairs := aggregator.NewPairs(w.Spec.Key, spec.Member)
		store = &gridMembers{w, pairs, state.NewSegments(w.op.State, state.KeysOnly(name, pairs.Key), aggregator.MembersKind+" by window")}
	case Sliding, Cumulating:
		all.occurrences = append(all.occurrences, newOccurrences(w, name, spec))
		store = all.occurrences[len(all.occurrences)-1]
	default:
		all.sets = append(all.sets, newMemberSets(w, name, spec))
		store = all.sets[len(all.sets)-1]
	}
	all.stores = append(all.stores, store)
	return store
}

// open returns an accumulator, which it numbers if it has no members yet.
func (all *allMembers) open(acc types.Ptr) *aggregator.DistinctCount {
	count := types.As[aggregator.DistinctCount](acc)
	if count.Count == 0 {
		*all.lastSet += setStride
		count.Set = *all.lastSet
	}
	return count
}

// release says that a whole accumulator, which may be nil, takes no more records.
func (all *allMembers) release(k, acc types.Ptr) {
	for i := 0; i < len(all.sets) && acc != nil; i++ {
		all.sets[i].release(k, types.As[aggregator.DistinctCount](unsafe.Add(acc, all.sets[i].at)))
	}
}

// cover follows the adding of a record to the windows whose places are from first to last.
func (all *allMembers) cover(first, last int64) {
	for _, o := range all.occurrences {
		o.cover(first, last)
	}
}

func (all *allMembers) expire(o *task.Op) {
	for i := 0; i < len(all.stores) && !o.Yielded(); i++ {
		all.stores[i].expire()
	}
}

// gridMembers have a segment for each fixed window, and a row's Time is its Set.
type gridMembers struct {
	w       *operator
	pairs   *aggregator.Pairs
	windows *state.Segments // by start
}

func (g *gridMembers) Load(b *task.Batch, values types.Column, rows types.Selection) {
	time := b.Meta[rows[len(rows)-1]].Time
	if g.w.WallClock {
		time = g.w.op.Now
	}
	pairs, all := g.pairs.All(b.Keys, values, rows)
	for _, segment := range g.windows.Scan(state.Between(g.w.Earliest(time), time+1)) {
		segment.Load(pairs, all)
	}
}

func (g *gridMembers) Add(k, acc, member types.Ptr) {
	count, rows := g.w.members.open(acc), g.windows.Open(g.w.Fold.Slot().Start)
	if ref := rows.Ref(g.pairs.Of(k, member)); !ref.Present || ref.Time != count.Set {
		ref.Time = count.Set
		rows.Save(ref)
		count.Count++
	}
}

func (g *gridMembers) expire() { DropBefore(g.w.op, g.windows, g.w.Earliest(*g.w.closedAt)) }

// memberSets keep each accumulator's members together, so that two can be merged and one
// dropped. They serve sessions and batches.
type memberSets struct {
	w    *operator
	at   uintptr
	zero types.Ptr

	rows     *state.Series[struct{}] // by set and member
	released times                   // the keys' sets that have yet to be deleted
}

func newMemberSets(w *operator, name string, spec aggregator.MemberSpec) *memberSets {
	rows := state.Rows[struct{}]{Name: name, Order: state.Order{Time: true, Key: spec.Member}, Codec: state.Nothing{}}
	return &memberSets{
		w: w, at: spec.At, zero: spec.Member.Zero(),
		rows: state.NewSeries(w.op.State, w.Spec.Key, rows, aggregator.MembersKind+" by set"), released: newTimes(w, spec.Part[1:]+"-released"),
	}
}

func (s *memberSets) Load(b *task.Batch, _ types.Column, rows types.Selection) {
	s.rows.Load(b.Keys, rows)
}

func (s *memberSets) Add(k, acc, member types.Ptr) {
	insertMember(s.rows.Open(k), s.w.members.open(acc), member)
}

func insertMember(rows *state.Sorted[struct{}], count *aggregator.DistinctCount, member types.Ptr) {
	at := state.SortKey{Time: count.Set, Key: member}
	if _, has := rows.Get(at); !has {
		rows.Put(at, struct{}{})
		count.Count++
	}
}

// of returns the Range of a set.
func (s *memberSets) of(set int64) state.Range {
	return state.Range{Low: state.At(state.SortKey{Time: set - 1, Key: s.zero}), High: state.At(state.SortKey{Time: set + 1, Key: s.zero})}
}

// Merge copies the smaller set into the larger, so a member is copied only a few times.
func (s *memberSets) Merge(k, acc, other types.Ptr) {
	larger, smaller := types.As[aggregator.DistinctCount](acc), *types.As[aggregator.DistinctCount](other)
	if larger.Count < smaller.Count {
		*larger, smaller = smaller, *larger
	}
	if smaller.Count == 0 {
		return
	}
	rows := s.rows.Open(k)
	for at := range rows.Scan(s.of(smaller.Set)) {
		insertMember(rows, larger, at.Key)
	}
	s.release(k, &smaller)
}

func (s *memberSets) release(k types.Ptr, count *aggregator.DistinctCount) {
	if count.Count > 0 {
		s.released.add(k, count.Set)
	}
}

func (s *memberSets) expire() {
	for k, set := s.released.first(); set != state.End; k, set = s.released.first() {
		s.released.LoadAhead(state.End, s.rows.Load)
		for rest := s.of(set); ; {
			// Eviction may come between any two members.
			rows := s.rows.Open(k)
			at, _, ok := rows.Seek(rest.Low, false)
			if !ok || at.Time != set {
				break
			}
			rows.Delete(at)
			if rest.Low = state.Past(at); s.w.op.Fired() {
				return
			}
		}
		s.released.remove(k, set)
	}
}
