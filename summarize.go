package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Summarize returns the table of what an [Aggregator] makes of each key's values. The store
// keeps accumulators, but lookups and queries get results. It takes no Initial or Clone, and
// its Codec is only for results that leave the task.
func Summarize[K comparable, V, R any](s Stream[K, V], store TableStore[K, R], with Aggregator[V, R], options ...Option) Table[K, R] {
	return Table[K, R]{rel: summarize("Summarize", s.flow, store.declare(), with.erase(), options)}
}

// SummarizeGroups is [Summarize] for groups. A group's row is deleted when its last row leaves.
// The aggregator must be able to take a row back, as all can but [First], [Last] and sketches.
func SummarizeGroups[K comparable, V, R any](g Groups[K, V], store TableStore[K, R], with Aggregator[V, R], options ...Option) Table[K, R] {
	return Table[K, R]{rel: summarize("SummarizeGroups", g.flow, store.declare(), with.erase(), options)}
}

// SummarizeWindows is [Summarize] for each key in each window, by the rules of
// [AggregateWindows]. The store needs no Merge, and takes none.
func SummarizeWindows[K comparable, V, R any](s Stream[K, V], windows Windows, store WindowStore[K, R], with Aggregator[V, R], options ...WindowOption) (results Table[Windowed[K], R], late Stream[K, V]) {
	results.rel, late.flow = summarizeWindows(s.flow, types.Of[Windowed[K]](), windows, store.declaration(), with.erase(), options)
	return results, late
}

func summarize(kind string, in flow, store declaration, with aggregator.Spec, options []Option) relation {
	s := newStep(in.graph, kind, options)
	if in.shape().Table {
		store.deleteEmpty = false // It always does.
	} else {
		store = s.expires(store)
	}
	spec, plan := s.summary(store, in.shape().Table, with)
	if s.keepsWaiting(&spec, in, true); spec.TTL > 0 && plan.KeepsMembers() {
		s.buildError("store %q has a TTL, which an exact distinct count does not take; count approximately, or in windows", store.name)
	}
	return s.keepSummary(in, spec, plan)
}

func summarizeWindows(in flow, windowed *types.Type, windows Windows, store declaration, with aggregator.Spec, options []WindowOption) (results relation, late flow) {
	s := newStep(in.graph, "SummarizeWindows", options)
	spec, plan := s.summary(store, false, with)
	return s.aggregateWindows(in, windowed, windows, spec, plan.Fold(in.shape()), plan)
}

// summary claims a store of results for the accumulators of some inputs' aggregators. The
// Spec's Named still describes the results.
func (s *step) summary(store declaration, retracts bool, inputs ...aggregator.Spec) (table.Spec, *aggregator.Plan) {
	plan, errs := aggregator.Compile(store.value, retracts, inputs...)
	for _, err := range errs {
		s.buildError("%w", err)
	}
	if store.initial != nil || store.merge != nil || store.customClone {
		s.buildError("store %q has an Initial, Merge or Clone, but an Aggregator brings its own; leave them out", store.name)
	}
	accs := store
	accs.value, accs.codec, accs.customClone = plan.Acc, plan.Codec, false
	spec := accs.claim(s, nil)
	s.graph.Codecs().Declare(store.value, store.codec)
	spec.Clone, spec.Named.Value, spec.Named.Codec = plan.Clone, store.value, stateCodec(s, store.value, store.codec, nil)
	return spec, plan
}

// keepSummary adds s as the operator that keeps a table of accumulators, and after it one that
// turns them into results. So the record cache spares the results that it merges.
func (s *step) keepSummary(in flow, spec table.Spec, plan *aggregator.Plan) relation {
	results := &aggregator.Results{Plan: plan, Key: spec.Key}
	if spec.OnChange {
		spec.OnChange, results.OnChange = false, spec.Named.Codec
	}
	spec.WantsOld = plan.Retracts || results.OnChange != nil
	accs := s.keep(in, spec, func(o *task.Op, rows table.Table) task.Consumer {
		return table.Expiring(o, rows, plan.Aggregate(o, in.shape(), spec, rows))
	})

	t, finish := accs, s.helper("Results")
	t.view, t.wantOld = new(task.Slot[table.View]), func() {
		results.WantsOld = true
		accs.wantOld()
	}
	finish.Versioned, finish.Replay = t.versioned, table.Replay(t.view)
	t.flow = finish.pipe(accs.flow, changesOf(spec.Key, plan.Result), func(o *task.Op, out *task.Outlet) task.Consumer {
		f := results.InTask(o)
		*t.view.In(o.Task) = f.View(accs.view.In(o.Task))
		return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) { f.Emit(out, k, c, m) })
	}).with(spec.Named.Codec)
	return t
}
