package window

import (
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// occurrences are the members of windows that start as copies of their neighbours. Copying the
// members too would take quadratic room. So a key and member have a row for each run of windows
// that a record has brought it to, and it is in an accumulator if a run covers that one's window,
// and is no older than its Set.
type occurrences struct {
	w       *operator
	longest int64 // of the runs
	pairs   *aggregator.Pairs

	// runs are by the places of their last window and their first, and have the latest Set at the time.
	runs   *state.Series[int64]
	expiry *state.Expiry
	pruner state.Pruner

	// fresh is the pair of the record in hand, if that was new to any of its windows.
	fresh types.Ptr
}

func newOccurrences(w *operator, name string, spec aggregator.MemberSpec) *occurrences {
	pairs := aggregator.NewPairs(w.Spec.Key, spec.Member)
	runs := state.Rows[int64]{Name: name, Order: state.Order{Time: true, Seq: true}, Codec: aggregator.CountCodec{}}
	longest, expiryGrain := w.Width, w.Width
	if w.Kind == Cumulating {
		// Changes of the clocks can lengthen a period. All its runs end with it.
		longest, expiryGrain = w.Grid.Longest()+2*day, 1
	}
	o := &occurrences{
		w: w, longest: longest, pairs: pairs, runs: state.NewSeries(w.op.State, pairs.Key, runs, aggregator.MembersKind+" by run of windows"),
		expiry: state.NewExpiry(w.op.State, name, pairs.Key, expiryGrain),
	}
	o.pruner = state.Pruner{Load: o.runs.Prefetch, Stop: w.op.Fired, Prune: func(pair types.Ptr) bool {
		return o.runs.Prune(pair, o.firstOpen(), nil, func(int64) {})
	}}
	return o
}

// firstOpen returns the lowest place of a window that has not closed.
func (o *occurrences) firstOpen() int64 {
	if o.w.Kind == Cumulating {
		return state.Add(*o.w.closedAt, 1)
	}
	return state.Add(*o.w.closedAt, -o.w.Width)
}

func (o *occurrences) Load(b *task.Batch, members types.Column, rows types.Selection) {
	o.runs.Load(o.pairs.All(b.Keys, members, rows))
}

func (o *occurrences) Add(k, acc, member types.Ptr) {
	count, place, pair := o.w.members.open(acc), o.w.Fold.Slot().Start, o.pairs.Of(k, member)
	// The newest come first, since they are the likeliest to be in the accumulator.
	covering := state.Range{
		Low: state.At(state.SortKey{Time: place, Seq: state.MinTime}), High: state.At(state.SortKey{Time: place + o.longest, Seq: state.End}), Reverse: true,
	}
	for run, set := range o.runs.Read(pair).Scan(covering) {
		if run.Seq <= place && set >= count.Set {
			return
		}
	}
	count.Count++
	o.fresh = pair
}

func (o *occurrences) cover(first, last int64) {
	if o.fresh != nil {
		o.runs.Open(o.fresh).Put(state.SortKey{Time: last, Seq: first}, *o.w.members.lastSet)
		o.expiry.Note(o.fresh, last)
		o.fresh = nil
	}
}

func (o *occurrences) expire() { o.expiry.Expire(o.firstOpen(), &o.pruner) }
