package source

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
	"github.com/millrace-streams/millrace/local/internal/record"
)

// An input is what the partitions of one topic in one task share.
type input struct {
	*graph.Input
	owner  *Task
	source *Source

	// These are for a pooled topic.
	partitionSet *task.PartitionSet
	spare        sync.Pool // batches with room for task.BatchSize rows
}

func (s *Source) input(t *Task, topic string) *input {
	return &input{Input: t.task.Stage.Input(topic), owner: t, source: s}
}

// The fields of a [connector.Row].
const (
	rowValue = iota
	rowOffset
	rowRaw
	rowErr
)

// A batch is the result of one Read. Its values are those in the rows, in place.
type batch struct {
	task.Batch
	rows, offsets, raws, errs types.Column
	fields                    record.Columns // if the values are records

	bad      []int                 // the rows that have an Err
	position string                // after the rows
	bookmark func(rows int) string // in its place, from a Bookmarker
	err      error
}

// newBatch returns a batch with room for size rows, of which the first n are copies.
func (in *input) newBatch(size int, from types.Column, n int) *batch {
	size = max(size, 1)
	row := in.source.row
	b := &batch{rows: row.Grow(from, n, size)}
	b.Values, b.Meta = row.FieldOf(b.rows, rowValue), make([]task.Meta, n, size)
	b.offsets, b.raws, b.errs = row.FieldOf(b.rows, rowOffset), row.FieldOf(b.rows, rowRaw), row.FieldOf(b.rows, rowErr)
	if in.source.record == nil {
		b.Keys = in.Shape.Key.NewColumn(size)
	} else {
		b.fields = record.Split(in.source.record, b.Values)
		b.Keys, b.Values = b.fields.Key, b.fields.Value
	}
	return b
}

func (b *batch) len() int             { return len(b.Meta) }
func (b *batch) rowErr(i int) *error  { return types.As[error](b.errs.At(int32(i))) }
func (b *batch) rowText(i int) string { return *types.As[string](b.raws.At(int32(i))) }

// read overwrites b with up to so many rows. An error waits its turn, so that a
// stop before it is a clean one.
func (b *batch) read(ctx context.Context, reader *udf.Reader, most int) {
	for _, i := range b.bad {
		*b.rowErr(i) = nil // for a Reader that sets it only on bad rows
	}
	n, err := reader.Read(ctx, b.rows.Base, most)
	b.Meta, b.bad, b.err = b.Meta[:n], b.bad[:0], err
}

// caughtUp reports whether a live partition had no rows.
func (b *batch) caughtUp() bool { return b.len() == 0 && b.err == nil }

// notePosition notes where the Read has left the reader.
func (b *batch) notePosition(reader *udf.Reader) {
	if marker, ok := reader.Cursor.(connector.Bookmarker); ok {
		b.position, b.bookmark = "", marker.Bookmark()
	} else {
		b.position, b.bookmark = reader.Position(), nil
	}
}

// prepare makes records of the rows, and finds the bad ones.
func (in *input) prepare(b *batch, prepare func(b *task.Batch, from, to int) (int, error)) {
	for start := 0; start < b.len(); start++ {
		end := in.fill(b, start)
		for start < end {
			var err error
			if start, err = prepare(&b.Batch, start, end); err != nil {
				*b.rowErr(start), b.bad = err, append(b.bad, start)
				start++
			}
		}
		if end < b.len() {
			b.bad = append(b.bad, end)
		}
	}
}

// fill sets the Meta of the rows from one on, up to the first that is bad, which it returns.
func (in *input) fill(b *batch, from int) int {
	meta, offsets, errs, records := b.Meta, b.offsets, b.errs, in.source.record != nil
	for i := int32(from); int(i) < len(meta); i++ {
		meta[i] = task.Meta{Time: task.NoTime, Offset: *types.As[int64](offsets.At(i))}
		err := types.As[error](errs.At(i))
		if records {
			*err = cmp.Or(*err, in.fillRecord(&b.fields, i, &meta[i]))
		} else if in.Table {
			in.Shape.Key.Clear(b.Keys.At(i)) // or an earlier row's would pass for its own
		}
		if *err != nil {
			return int(i)
		}
	}
	return len(meta)
}

func (in *input) fillRecord(r *record.Columns, i int32, m *task.Meta) (err error) {
	m.Deleted, m.Headers = !*types.As[bool](r.Present.At(i)), *types.As[task.Headers](r.Headers.At(i))
	if *types.As[bool](r.NoKey.At(i)) {
		in.Shape.DropKey(r.Key.At(i), m)
	}
	if at := types.As[time.Time](r.Time.At(i)); !at.IsZero() {
		m.Time, err = task.Millis(*at)
	}
	return err
}
