// Package stateless holds the operators of streams that keep no state. Each computes
// one column for a whole batch, and passes the others on as they are.
package stateless

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Function computes a value for each record.
type Function struct {
	In     task.Shape
	Result *types.Type

	// One of these is set.
	Kernel   udf.Kernel
	Fallible udf.Fallible
}

// apply returns the Consumer that computes f, and passes next each run of rows for
// which that has succeeded. The rest go to the failure policy, in their turn.
func (f Function) apply(o *task.Op, next func(results types.Column, b *task.Batch, rows types.Selection)) task.Consumer {
	var results types.Column
	var size int
	return inPortions(task.Portion(f.Result), func(b *task.Batch, rows types.Selection) {
		first, end := rows[0], rows[len(rows)-1]+1
		if size < int(end) {
			size = max(len(b.Meta), 2*size)
			results = task.NewResults(f.Result, size)
		}
		for len(rows) > 0 {
			err := f.try(o, func() error { return f.call(o, results, b, rows) })
			if err == nil {
				next(results, b, rows)
				break
			}
			n := slices.Index(rows, b.At)
			if n > 0 {
				next(results, b, rows[:n])
			}
			k, v, m := b.Record(rows[n])
			o.Fail(err, f.In, k, v, m)
			rows = rows[n+1:]
		}
		f.Result.Release(results, first, end)
	})
}

// call computes the results of some rows, up to one that fails, which is then the batch's At.
func (f *Function) call(o *task.Op, results types.Column, b *task.Batch, rows types.Selection) (err error) {
	if f.Kernel != nil {
		f.Kernel(results, b, rows)
		return nil
	}
	for n := 0; n < len(rows) && err == nil; n++ {
		k, v, _ := b.Record(rows[n])
		err = f.Fallible(o.Context, results.At(rows[n]), k, v)
	}
	return err
}

// try returns the failure of some calls.
func (f *Function) try(o *task.Op, calls func() error) (err error) {
	panicked := state.Try(func() { err = calls() })
	if f.Kernel != nil {
		return panicked
	}
	return task.Failed(o.Context, err, panicked)
}

// Map gives each record the result as its value.
func Map(o *task.Op, f Function, out *task.Outlet) task.Consumer {
	var mapped task.Batch
	return f.apply(o, func(results types.Column, b *task.Batch, rows types.Selection) {
		mapped.Keys, mapped.Values, mapped.Meta, mapped.Ordinary = b.Keys, results, b.Meta, b.Ordinary
		out.Send(&mapped, rows)
	})
}

// Rekey gives each record the result as its key.
func Rekey(o *task.Op, f Function, out *task.Outlet) task.Consumer {
	if key, kernel := out.Shape().Key, f.Kernel; key.Loose {
		f.Kernel = func(results types.Column, b *task.Batch, rows types.Selection) {
			for n, i := range rows {
				kernel(results, b, rows[n:n+1])
				key.MustNormalize(results.At(i))
			}
		}
	}
	var rekeyed task.Batch
	var keyed []task.Meta
	return f.apply(o, func(results types.Column, b *task.Batch, rows types.Selection) {
		rekeyed.Keys, rekeyed.Values, rekeyed.Meta, rekeyed.Ordinary = results, b.Values, b.Meta, b.Ordinary
		if b.HasKeyless(rows) {
			keyed = slices.Grow(keyed[:0], len(b.Meta))[:len(b.Meta)]
			for _, i := range rows {
				keyed[i] = b.Meta[i]
				keyed[i].Flags &^= task.NoKey
			}
			rekeyed.Meta = keyed
		}
		out.Send(&rekeyed, rows)
	})
}

// Branch sends the records whose result is true to yes, and the rest to no.
func Branch(o *task.Op, f Function, yes, no *task.Outlet) task.Consumer {
	if o.Interleaved {
		return f.apply(o, func(results types.Column, b *task.Batch, rows types.Selection) {
			// The order holds if each run of rows that go the same way is sent in its turn.
			for n := 1; len(rows) > 0; n++ {
				if way := *types.As[bool](results.At(rows[0])); n == len(rows) || way != *types.As[bool](results.At(rows[n])) {
					if way {
						yes.Send(b, rows[:n])
					} else {
						no.Send(b, rows[:n])
					}
					rows, n = rows[n:], 0
				}
			}
		})
	}
	var matched, rest types.Selection
	return f.apply(o, func(results types.Column, b *task.Batch, rows types.Selection) {
		matched, rest = matched[:0], rest[:0]
		for _, i := range rows {
			if *types.As[bool](results.At(i)) {
				matched = append(matched, i)
			} else if no.Subscribed() {
				rest = append(rest, i)
			}
		}
		yes.Send(b, matched)
		no.Send(b, rest)
	})
}

// inPortions passes consume at most n rows at a time.
func inPortions(n int, consume task.Consumer) task.Consumer {
	return func(b *task.Batch, rows types.Selection) {
		for ; len(rows) > n; rows = rows[n:] {
			consume(b, rows[:n])
		}
		consume(b, rows)
	}
}

// Updates passes on the changes of a table that have a new row.
func Updates(out *task.Outlet) task.Consumer {
	var written types.Selection
	return func(b *task.Batch, rows types.Selection) {
		written = written[:0]
		for _, i := range rows {
			if !b.Meta[i].Deleted {
				written = append(written, i)
			}
		}
		out.Send(b, written)
	}
}

// Changes passes on each change of a table as a value, which convert sets.
func Changes(o *task.Op, in task.Shape, convert func(to types.Ptr, c task.Change), out *task.Outlet) task.Consumer {
	f := Function{In: in, Result: out.Shape().Value, Kernel: func(results types.Column, b *task.Batch, rows types.Selection) {
		for _, i := range rows {
			_, c, _ := b.Change(i)
			convert(results.At(i), c)
		}
	}}
	var changes task.Batch
	var undeleted []task.Meta
	return f.apply(o, func(results types.Column, b *task.Batch, rows types.Selection) {
		changes.Keys, changes.Values, changes.Meta = b.Keys, results, b.Meta
		if slices.ContainsFunc(rows, func(i int32) bool { return b.Meta[i].Deleted }) {
			undeleted = slices.Grow(undeleted[:0], len(b.Meta))[:len(b.Meta)]
			for _, i := range rows {
				undeleted[i] = b.Meta[i]
				undeleted[i].Deleted = false
			}
			changes.Meta = undeleted
		}
		out.Send(&changes, rows)
	})
}
