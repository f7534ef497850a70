package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Count returns the table of how many records each key has had.
func Count[K comparable, V any](s Stream[K, V], store TableStore[K, int64], options ...Option) Table[K, int64] {
	return Table[K, int64]{rel: aggregate("Count", s.flow, store.declare(), folding{counted: true}, options)}
}

// Reduce returns the table of each key's values combined by add, starting from
// its first. add may change total in place, and may return v or keep parts of it:
// if V has maps, slices or pointers, v is a copy.
func Reduce[K comparable, V any](s Stream[K, V], store TableStore[K, V], add func(key K, total, v V) V, options ...Option) Table[K, V] {
	return Table[K, V]{rel: aggregate("Reduce", s.flow, store.declare(), folding{add: udf.Of3(add), seeded: true}, options)}
}

// Aggregate returns the table of each key's values folded by add into an
// accumulator, which starts as the store's Initial. add may change it in place,
// and may keep parts of v. It must not change v itself.
func Aggregate[K comparable, V, A any](s Stream[K, V], store TableStore[K, A], add func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	return Table[K, A]{rel: aggregate("Aggregate", s.flow, store.declare(), folding{add: udf.Of3(add)}, options)}
}

func aggregate(kind string, in flow, store declaration, f folding, options []Option) relation {
	s := newStep(in.graph, kind, options)
	spec, fold := s.fold(in, s.expires(store), f)
	s.keepsWaiting(&spec, in, !f.counted)
	return s.keep(in, spec, func(o *task.Op, rows table.Table) task.Consumer {
		return table.Expiring(o, rows, rows.Aggregate(o, fold))
	})
}

// A folding says how the values of a stream, a group or a window are counted, reduced
// or aggregated.
type folding struct {
	add, remove udf.Func3

	// seeded says that the first value is the accumulator, as in a reduction.
	seeded bool

	// counted says that there is no add.
	counted bool
}

// fold claims the store for the records of a flow, and returns how to fold them into it.
func (s *step) fold(in flow, store declaration, f folding) (table.Spec, table.Fold) {
	if f.counted {
		return store.claim(s, nil), table.Counting(in.shape())
	}
	s.need(f.add != nil, "add")
	if !f.seeded {
		in.codec = nil
	}
	spec := store.claim(s, in.codec)
	spec.Clone = store.cloner(s)
	fold := table.Fold{
		In: in.shape(), Acc: spec.Value, Add: f.add, Remove: f.remove, Merge: store.merge,
		Initial: store.initial, Seeded: f.seeded, Clone: spec.Clone, Skips: &s.graph.SkipsFailures,
	}
	fold.Isolate = isolator(fold.In.Value, fold.Acc, fold.Clone)
	return spec, fold
}

// isolator returns a [table.Fold.Isolate]. clone is that of the accumulator, if it is known.
func isolator(value, acc *types.Type, clone types.Cloner) types.Cloner {
	switch {
	case clone != nil && value.Go == acc.Go:
		return clone
	case types.MayShare(acc, value):
		return value.PartialCloner()
	}
	return nil
}
