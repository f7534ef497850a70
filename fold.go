package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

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
