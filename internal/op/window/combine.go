package window

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// PartialOf returns the Type of a partial: the accumulator of some records of one key
// and one slice, and then their number.
func PartialOf(acc *types.Type) *types.Type { return types.Struct(acc, types.Int64) }

func recordsOf(t *types.Type, partial types.Ptr) *int64 { return types.As[int64](t.Field(partial, 1)) }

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
	batch    task.Batch // of the partials
	first    types.Ptr  // scratch

	on         bool
	bypass     int // batches
	seen, sent int // records, in this batch
	_          cpu.CacheLinePad
}

// Build returns the input of the combiner, which is o: a helper of from, which feeds it.
func (spec Combiner) Build(from, o *task.Op) task.Consumer {
	shape := spec.Partials.Shape()
	spec.Fold = *spec.Fold.InTask(o)
	c := &combiner{Combiner: spec, op: o, partial: shape.Value, partials: state.NewTable(shape.Key, shape.Value), first: scratch(spec.Fold.Acc)}
	from.AfterAdvance(func(int64) { c.endBatch() })
	return c.consume
}

func (c *combiner) consume(b *task.Batch, rows types.Selection) {
	if c.seen += len(rows); !c.on {
		c.Rest.Send(b, rows)
		return
	}
	for n := 0; len(rows) > 0; rows = rows[n:] {
		k, v, m := b.Record(rows[0])
		if !c.slice.has(m.Time) || len(c.batch.Meta) >= manyPartials {
			c.flush()
			c.slice = c.Grid.sliceOf(m.Time)
		}
		if n = c.slice.run(b, rows); n > 0 {
			tryRun(b, rows[:n], func(run types.Selection) { c.fold(b, run) }, c.fail)
			continue
		}
		// Only the windows know what is left for a record that has missed one, or has no key.
		c.Rest.Emit(k, v, m)
		c.sent++
		n = 1
	}
}

func (c *combiner) fold(b *task.Batch, rows types.Selection) {
	for _, i := range rows {
		k, v, m := b.Record(i)
		at, hash := c.partials.Find(k)
		if at >= 0 {
			acc := c.partials.Value(at)
			c.Fold.Add(acc, k, acc, v)
			c.batch.Meta[at].Time = c.Stamp.choose(c.batch.Meta[at].Time, m.Time)
		} else {
			c.Fold.Acc.Clear(c.first)
			must(c.Fold.Apply(k, table.Slot{}, c.first, false, v))
			at, c.batch.Meta = c.partials.Insert(k, hash), append(c.batch.Meta, *m)
			c.Fold.Acc.Copy(c.partials.Value(at), c.first)
		}
		*recordsOf(c.partial, c.partials.Value(at))++
	}
}

func (c *combiner) fail(err error, k, v types.Ptr, m *task.Meta) { c.op.Fail(err, c.Fold.In, k, v, m) }

func (c *combiner) flush() {
	if c.Rest.Flush(); len(c.batch.Meta) == 0 {
		return
	}
	c.sent += len(c.batch.Meta)
	c.batch.Keys, c.batch.Values = c.partials.Columns()
	c.Partials.Send(&c.batch, task.Span(0, len(c.batch.Meta)))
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
