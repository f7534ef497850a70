package op

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Tumbling aggregates a stream in windows of one size, and emits each window's
// result once, when the watermark reaches its end. WK is a key with its window.
type Tumbling[K, WK comparable, V, A any] struct {
	Size   int64
	Schema state.Schema[K, A]
	Fold   Fold[K, V, A]
	Key    func(k K, start, end int64) WK

	Out  *task.Outlet[WK, Change[A]]
	Late *task.Outlet[K, V]
}

// WindowRows is how a window store is read from outside its operator.
type WindowRows[K comparable, A any] struct {
	Each func(visit func(k K, start, end int64, v A))
}

// Build adds the operator to o's task, and returns its input.
func (w Tumbling[K, WK, V, A]) Build(o *task.Op) task.Emit[K, V] {
	kind := fmt.Sprintf("tumbling windows of %v", time.Duration(w.Size)*time.Millisecond)
	windows := state.NewSegments(o.State, w.Schema, kind)
	closed := o.State.Scalar(w.Schema.Name+"/watermark", state.Dawn)

	*task.Store[*WindowRows[K, A]](o.Task, w.Schema.Name) = &WindowRows[K, A]{Each: func(visit func(K, int64, int64, A)) {
		for start, rows := range windows.Scan(state.Range[int64]{}) {
			for k, row := range rows.All() {
				visit(k, start, start+w.Size, row.Value)
			}
		}
	}}

	var result task.Meta
	o.OnAdvance(func(in []int64) int64 {
		before := *closed
		*closed = max(before, in[0])
		for start, rows := range windows.Scan(state.Range[int64]{High: state.At(state.Add(*closed, -w.Size))}) {
			end := start + w.Size
			result = task.Meta{Time: end - 1, Watermark: before}
			for k, row := range rows.All() {
				w.Out.Emit(w.Key(k, start, end), Change[A]{New: state.Just(row.Value)}, &result)
			}
			windows.Drop(start)
		}
		return *closed
	})

	return func(k K, v V, m *task.Meta) {
		start := state.Floor(m.Time, w.Size)
		if max(m.Watermark, *closed) >= start+w.Size {
			o.Counts.Late++
			w.Late.Emit(k, v, m)
			return
		}
		rows := windows.Open(start)
		ref := rows.Ref(k)
		acc, err := w.Fold.Apply(k, ref.Value, ref.Present, v)
		if err != nil {
			abandon(rows, ref)
			task.Fail(o, err, k, v, m)
			return
		}
		if !ref.Present || m.Time > ref.Time {
			ref.Time = m.Time
		}
		ref.Value = acc
		rows.Save(ref)
	}
}
