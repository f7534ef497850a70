package local

import (
	"context"
	"sync"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// An input is what the partitions of one topic in one task share.
type input[K comparable, V, T any] struct {
	*graph.Input
	task   *runner
	source Source[T]
	fill   func([]task.Record[K, V], []Row[T])

	// These are for a pooled topic.
	partitionSet *task.PartitionSet[K, V]
	spare        sync.Pool // batches with room for task.BatchSize rows
}

func (s boundSource[K, V, T]) input(r *runner, topic string) *input[K, V, T] {
	return &input[K, V, T]{Input: r.Stage.Input(topic), task: r, source: s.Source, fill: s.fill}
}

// A batch is the result of one Read.
type batch[K comparable, V, T any] struct {
	rows     []Row[T]
	records  []task.Record[K, V]   // one for each row, prepared
	bad      []int                 // the rows that have an Err
	position string                // after the rows
	bookmark func(rows int) string // in its place, from a Bookmarker
	err      error
}

func newBatch[K comparable, V, T any](rows int) *batch[K, V, T] {
	return &batch[K, V, T]{rows: make([]Row[T], rows), records: make([]task.Record[K, V], rows)}
}

// read overwrites b with up to so many rows. An error waits its turn, so that a
// stop before it is a clean one.
func (b *batch[K, V, T]) read(ctx context.Context, reader Reader[T], most int) {
	rows := b.rows[:cap(b.rows)]
	for _, i := range b.bad {
		rows[i].Err = nil // for a Reader that sets it only on bad rows
	}
	n, err := reader.Read(ctx, rows[:most:most])
	b.rows, b.bad, b.err = rows[:n], b.bad[:0], err
}

// caughtUp reports whether a live partition had no rows.
func (b *batch[K, V, T]) caughtUp() bool { return len(b.rows) == 0 && b.err == nil }

// notePosition notes where the Read has left the reader.
func (b *batch[K, V, T]) notePosition(reader Reader[T]) {
	if marker, ok := reader.(Bookmarker); ok {
		b.position, b.bookmark = "", marker.Bookmark()
	} else {
		b.position, b.bookmark = reader.Position(), nil
	}
}

// prepare makes records of the rows, and finds the bad ones.
func (in *input[K, V, T]) prepare(b *batch[K, V, T], prepare func([]task.Record[K, V]) (int, error)) {
	b.records = b.records[:len(b.rows)]
	in.fill(b.records, b.rows)
	for start := 0; start < len(b.rows); {
		end := start
		for end < len(b.rows) && b.rows[end].Err == nil {
			end++
		}
		for start < end {
			n, err := prepare(b.records[start:end])
			if start += n; err != nil {
				b.rows[start].Err = err
				b.bad = append(b.bad, start)
				start++
			}
		}
		if end < len(b.rows) {
			b.bad = append(b.bad, end)
		}
		start = end + 1
	}
}
