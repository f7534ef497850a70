package window

import (
	"cmp"
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// PartialOf returns the Type of a partial: the accumulator of some records of one key
// and one slice, and then their number.
func PartialOf(acc *types.Type) *types.Type { return types.Struct(acc, types.Int64) }

// recordsOf returns the number of a partial, which is its last word.
func recordsOf(t *types.Type, partial types.Ptr) *int64 {
	return types.As[int64](unsafe.Add(partial, t.Size-8))
}

// A Combiner folds the records of each key before they are shuffled to fixed
// windows, so that a hot key is not all one task's work. It holds nothing from
// one batch to the next, so it has no state and delays no watermark.
type Combiner struct {
	Windowing
	Fold table.Fold

	Rest     *task.Outlet // the records that go on as they are
	Partials *task.Outlet
}

const (
	manyPartials = task.BatchSize

	// Keys that rarely repeat are not worth it. A combiner that finds so is bypassed for
	// some batches, and until one has enough records to try again.
	bypassBatches = 32
	worthRecords  = 64
)

type combiner struct {
	_ cpu.CacheLinePad
	Combiner
	op *task.Op

	slice    slice // that of all the partials
	partial  *types.Type
	partials *state.Table
	batch    task.Batch      // of the partials
	filled   types.Selection // scratch

	on         bool
	bypass     int // batches
	seen, sent int // records, in this batch
	_          cpu.CacheLinePad
}

// Build returns the input of the combiner, which is o: a helper of from, which feeds it.
func (spec Combiner) Build(from, o *task.Op) task.Consumer {
	shape := spec.Partials.Shape()
	spec.Fold = *spec.Fold.InTask(o)
	c := &combiner{Combiner: spec, op: o, partial: shape.Value, partials: state.NewTable(shape.Key, shape.Value)}
	from.AfterAdvance(func(int64) { c.endBatch() })
	return c.consume
}

func (c *combiner) consume(b *task.Batch, rows types.Selection) {
	if c.seen += len(rows); !c.on {
		c.Rest.Send(b, rows)
		return
	}
	var n int
	for ; len(rows) > 0; rows = rows[n:] {
		k, v, m := b.Record(rows[0])
		if !c.slice.has(m.Time) || c.partials.Len() >= manyPartials {
			c.flush()
			c.slice = c.Grid.sliceOf(m.Time)
		}
		if n = c.slice.run(b, rows); n > 0 {
			c.fold(b, rows[:n])
			continue
		}
		// Only the windows know what is left for a record that has missed one, or has no key.
		c.Rest.Emit(k, v, m)
		c.sent++
		n = 1
	}
}

func (c *combiner) fold(b *task.Batch, rows types.Selection) {
	entries := c.partials.InsertAll(b.Keys, rows)
	c.batch.Keys, c.batch.Values = c.partials.Columns()
	c.batch.Meta = slices.Grow(c.batch.Meta, c.partials.Len()-len(c.batch.Meta))[:c.partials.Len()]
	for {
		var err error
		panicked := state.Try(func() { err = c.add(entries, b, rows) })
		if err = cmp.Or(panicked, err); err == nil {
			return
		}
		next := slices.Index(rows, b.At) + 1
		k, v, m := b.Record(b.At)
		c.op.Fail(err, c.Fold.In, k, v, m)
		entries, rows = entries[next:], rows[next:]
	}
}

// add adds some rows to their partials, up to the first that fails.
func (c *combiner) add(entries []int32, b *task.Batch, rows types.Selection) error {
	entries = entries[:len(rows)]
	for n, i := range rows {
		b.At = i
		acc, m := c.batch.Values.At(entries[n]), &c.batch.Meta[entries[n]]
		count := recordsOf(c.partial, acc)
		if *count == 0 {
			if err := c.Fold.Apply(b.Keys.At(i), table.Slot{}, acc, false, b.Values.At(i)); err != nil {
				return err
			}
			*count, *m = 1, b.Meta[i]
			continue
		}
		c.Fold.Add(acc, b.Keys.At(i), acc, b.Values.At(i))
		*count++
		m.Time = c.Stamp.choose(m.Time, b.Meta[i].Time)
	}
	return nil
}

func (c *combiner) flush() {
	if c.Rest.Flush(); c.partials.Len() == 0 {
		return
	}
	c.filled = c.filled[:0]
	for i := range int32(c.partials.Len()) {
		if *recordsOf(c.partial, c.partials.Value(i)) > 0 { // or else all its records have failed
			c.filled = append(c.filled, i)
		}
	}
	c.sent += len(c.filled)
	c.Partials.Send(&c.batch, c.filled)
	c.partials.Reset()
	clear(c.batch.Meta)
	c.batch.Meta = c.batch.Meta[:0]
}

func (c *combiner) endBatch() {
	if c.flush(); !c.on {
		c.bypass--
		c.on = c.bypass <= 0 && c.seen >= worthRecords
	} else if 4*c.sent > 3*c.seen {
		c.on, c.bypass = false, bypassBatches
	}
	c.seen, c.sent = 0, 0
}
