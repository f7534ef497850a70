package stateless

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// FlatMap replaces each record by the elements of the result, which is a slice.
func FlatMap(o *task.Op, f Function, out *task.Outlet) task.Consumer {
	m := &flatMap{Function: f, op: o, out: out, result: types.Column{Base: f.Result.New()}, made: task.NewBuffer(out.Shape())}
	m.parents = make(types.Selection, 0, min(flatRows, task.Portion(m.made.Value)))
	m.made.Extend(cap(m.parents))
	return m.consume
}

// flatRows is few enough to stay in the processor's cache until the consumers have had them.
const flatRows = 256

// A flatMap takes the elements out of each result before the next call, since a result
// may be large, or be the last one's slice again.
type flatMap struct {
	Function
	op  *task.Op
	out *task.Outlet

	result types.Column // of the batch's row At
	taken  int          // of its elements

	made    task.Buffer
	parents types.Selection // the row that each element in made has come from
}

func (m *flatMap) consume(b *task.Batch, rows types.Selection) {
	for full := true; full || len(rows) > 0; {
		err := m.try(m.op, func() error { return m.fill(b, &rows) })
		full = len(m.parents) == cap(m.parents)
		if m.send(b); err != nil {
			m.Result.Clear(m.result.Base)
			k, v, meta := b.Record(b.At)
			m.op.Fail(err, m.In, k, v, meta)
		}
	}
	m.Result.Clear(m.result.Base)
}

// fill takes rows until there are none, one fails, or made is full.
func (m *flatMap) fill(b *task.Batch, rows *types.Selection) error {
	for element := m.made.Value; ; m.taken = 0 {
		for values, n := element.Elements(m.result.Base); m.taken < n; m.taken++ {
			element.Copy(m.made.Values.At(int32(len(m.parents))), values.At(int32(m.taken)))
			if m.parents = append(m.parents, b.At); len(m.parents) == cap(m.parents) {
				m.taken++
				return nil
			}
		}
		if len(*rows) == 0 {
			return nil
		}
		next := (*rows)[:1]
		*rows = (*rows)[1:]
		if err := m.call(m.op, m.result, b, next); err != nil {
			return err
		}
	}
}

func (m *flatMap) send(b *task.Batch) {
	made, n := &m.made, len(m.parents)
	made.Key.Gather(made.Keys, b.Keys, m.parents)
	for i, parent := range m.parents {
		made.Meta[i] = b.Meta[parent]
	}
	made.Ordinary, m.parents = b.Ordinary, m.parents[:0]
	m.out.Send(&made.Batch, task.Span(0, n))
	made.Key.Release(made.Keys, 0, int32(n))
	made.Value.Release(made.Values, 0, int32(n))
}
