package table

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Fold turns the values of a key into an accumulator, which it changes in place.
type Fold struct {
	In  task.Shape
	Acc *types.Type

	// Add and Remove take a key, an accumulator and a value, and Merge a key and two
	// accumulators. Remove undoes Add, for the rows of a table. The last two may be nil.
	Add, Remove, Merge udf.Func3

	// Initial, if not nil, gives the accumulator before the first value. Seeded says
	// that a copy of the first value is the accumulator instead.
	Initial udf.Func0
	Seeded  bool

	// Clone copies an accumulator. It is nil if there is nothing to change in place.
	Clone types.Cloner

	// Isolate, if not nil, copies each value first, because the accumulator could keep
	// a part of it and later change that. Other operators share the value.
	Isolate types.Cloner

	// Keep makes a value outlast the call that it was passed to. It is nil if they all do.
	Keep types.Cloner

	// Skips says, once the topology is complete, that a task goes on after a failure.
	Skips *bool

	undo *undoLog // set by InTask
}

// Counting returns the Fold that counts records.
func Counting(in task.Shape) Fold {
	plus := func(n int64) udf.Func3 {
		return func(sum, _, acc, _ types.Ptr) { *types.As[int64](sum) = *types.As[int64](acc) + n }
	}
	return Fold{In: in, Acc: types.Int64, Add: plus(1), Remove: plus(-1), Merge: func(sum, _, a, b types.Ptr) {
		*types.As[int64](sum) = *types.As[int64](a) + *types.As[int64](b)
	}}
}

// A Slot tells the accumulators of one key apart.
type Slot struct {
	Start int64 // of the window
	Whole bool  // it is the second accumulator of a window that has two
}

// Undoes reports whether what a failed call has changed must be taken back.
func (f *Fold) Undoes() bool { return f.Clone != nil && *f.Skips }

// InTask returns the Fold for one task. Only that may be applied.
func (f Fold) InTask(o *task.Op) *Fold {
	if f.Isolate != nil {
		f.Add, f.Remove = f.isolated(f.Add), f.isolated(f.Remove)
	}
	if f.Undoes() {
		f.undo = newUndoLog(o, &f)
	}
	return &f
}

func (f *Fold) isolated(change udf.Func3) udf.Func3 {
	own := f.In.Value.New()
	return func(result, k, acc, v types.Ptr) {
		f.In.Value.Copy(own, v)
		f.Isolate(own)
		change(result, k, acc, own)
	}
}

// Apply adds v to the accumulator of a key and slot, in place. One that is not present
// yet must be zero. After a failure, acc is what has to be stored in its place, or
// zero if it was not present.
func (f *Fold) Apply(k types.Ptr, at Slot, acc types.Ptr, present bool, v types.Ptr) error {
	if present {
		return f.call(f.Add, k, at, acc, v)
	}
	err := state.Try(func() { f.first(k, acc, v) })
	if err != nil {
		f.Acc.Clear(acc)
	}
	return err
}

// Batched reports whether [Fold.ApplyAll] may be used.
func (f *Fold) Batched() bool { return f.undo == nil }

// ApplyAll is [Fold.Apply] for some rows of a batch, up to the first that fails, in
// the entries that [state.Map.Locate] has given for them. It saves those rows, and
// returns how many there are.
//
// A new row gets the time of its record, and the caller sets that of any other. If
// results has a Base, row i's accumulator is copied to its index i, and if changes is not
// nil, changes[i] says whether the key had a row.
func (f *Fold) ApplyAll(into *state.Map, entries []int32, b *task.Batch, rows types.Selection, results types.Column, changes []task.ChangeFlags) (n int, err error) {
	entries = entries[:len(rows)]
	err = state.Try(func() {
		add, acc, keys, values := f.Add, f.Acc, b.Keys, b.Values
		for n, i := range rows {
			if entries[n] < 0 {
				entries[n] = into.Entry(keys.At(i))
			}
			row := into.At(entries[n])
			if b.At = i; changes != nil {
				changes[i].HasOld = row.Present
			}
			if row.Present {
				add(row.Value, keys.At(i), row.Value, values.At(i))
			} else {
				f.first(keys.At(i), row.Value, values.At(i))
				row.Present, row.Time = true, b.Meta[i].Time
			}
			if results.Base != nil {
				acc.Copy(results.At(i), row.Value)
			}
		}
	})
	if n = len(rows); err != nil {
		n = slices.Index(rows, b.At)
		into.Abandon(into.At(entries[n]))
	}
	into.SaveAll(entries[:n])
	return n, err
}

func (f *Fold) first(k, acc, v types.Ptr) {
	if f.Seeded {
		if f.Acc.Copy(acc, v); f.Clone != nil {
			f.Clone(acc)
		}
		return
	}
	if f.Initial != nil {
		f.Initial(acc)
	}
	f.Add(acc, k, acc, v)
}

// call is Apply for Add or Remove.
func (f *Fold) call(change udf.Func3, k types.Ptr, at Slot, acc, v types.Ptr) error {
	if f.undo != nil {
		return f.undo.call(change, k, at, acc, v)
	}
	return state.Try(func() { change(acc, k, acc, v) })
}

// Combine merges other into acc, in place. Merge may keep or change what either points to.
func (f *Fold) Combine(k, acc, other types.Ptr) error {
	return state.Try(func() { f.Merge(acc, k, acc, other) })
}
