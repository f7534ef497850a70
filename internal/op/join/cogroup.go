package join

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// An Adder is the way that the values of one input of a cogroup add to an accumulator.
type Adder struct {
	Value *types.Type

	// Add and Isolate are as in a [table.Fold].
	Add     udf.Func3
	Isolate types.Cloner
}

// An addend is a value of any of a cogroup's inputs. It points into the batch that the
// value came in, which spares it a box, so it can be neither shuffled nor stored.
type addend struct {
	from    *Adder
	value   types.Ptr
	scratch types.Ptr // the task's, for an isolated copy
	kept    any       // the value with its type, once that is its own, so that it is weighed
}

// String is what a dead letter gets.
func (a addend) String() string { return task.Encode(a.from.Value, a.value) }

// Addend is the Type of the values that [Adder.Gather] emits.
var Addend = types.Of[addend]()

// Add is the [table.Fold.Add] for an [Addend].
func Add(result, k, acc, v types.Ptr) {
	a := types.As[addend](v)
	if v = a.value; a.from.Isolate != nil {
		a.from.Value.Copy(a.scratch, v)
		v = a.scratch
		a.from.Isolate(v)
	}
	a.from.Add(result, k, acc, v)
}

// Open returns the input that an [Addend] has come from, and its value.
func Open(v types.Ptr) (from *Adder, value types.Ptr) {
	a := types.As[addend](v)
	return a.from, a.value
}

// Keep is the [table.Fold.Keep] for an [Addend].
func Keep(v types.Ptr) {
	a := types.As[addend](v)
	a.value = a.from.Value.Box(a.value)
	a.kept = a.from.Value.Reflect(a.value).Addr().Interface()
}

// Gather returns the input that passes on each value as an [Addend].
func (from *Adder) Gather(out *task.Outlet) task.Consumer {
	var addends []addend
	var gathered task.Batch
	scratch := from.Value.New()
	return func(b *task.Batch, rows types.Selection) {
		for len(addends) < len(b.Meta) {
			addends = append(addends, addend{from: from, scratch: scratch})
		}
		for _, i := range rows {
			addends[i].value = b.Values.At(i)
		}
		gathered = task.Batch{Keys: b.Keys, Values: types.ColumnOf(addends), Meta: b.Meta}
		out.Send(&gathered, rows)
	}
}

// Pick is the inverse of [Adder.Gather]. It leaves out the values of other inputs.
func (from *Adder) Pick(out *task.Outlet) task.Consumer {
	return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		if a := types.As[addend](v); a.from == from {
			out.Emit(k, a.value, m)
		}
	})
}
