package sink

import (
	"errors"
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A writer is one task's use of a sink. It gathers rows into batches for a [connector.Writer],
// which it opens at the first.
type writer struct {
	_     cpu.CacheLinePad
	owner *Task
	out   *graph.Output
	sink  *Sink
	to    *udf.Writer

	rows types.Column
	n    int
	of   [writeRows]rowOrigin // in case a row fails
	_    cpu.CacheLinePad
}

type rowOrigin struct {
	time, offset int64
	origin       uint32
}

// writeRows is the most rows in one Write: few enough to stay in the
// processor's cache until the Writer has had them.
const writeRows = 256

var (
	errTombstone = errors.New("a deleted row has no value to write; bind the topic with ToRecords, or write the table's Updates")
	errNoRecover = errors.New("its Writer has a Flush method and its Sink no Recover, so a crash would lose the rows that it keeps back; make the Sink a connector.Recoverer")
)

func (w *writer) take(b *task.Batch, rows types.Selection) {
	for len(rows) > 0 {
		if w.n == writeRows || w.rows.Base == nil {
			w.makeRoom()
		}
		n := w.note(b, rows[:min(len(rows), writeRows-w.n)])
		switch {
		case n == 0:
			k, _, m := b.Record(rows[0])
			w.reject(errTombstone, m, func() (string, string) { return task.Encode(w.out.Shape.Key.Type, k), "" })
			rows = rows[1:]
			continue
		case w.sink.FillRecords != nil:
			w.sink.FillRecords(w.rows.At(int32(w.n)), b, rows[:n])
		default:
			w.out.Shape.Value.Gather(w.rows.From(int32(w.n)), b.Values, rows[:n])
		}
		w.n, rows = w.n+n, rows[n:]
	}
}

// note records where rows came from, and returns how many of the first can be written.
func (w *writer) note(b *task.Batch, rows types.Selection) int {
	of, meta, bare := w.of[w.n:][:len(rows)], b.Meta, w.sink.FillRecords == nil
	for n, i := range rows {
		m := &meta[i]
		if m.Deleted && bare {
			return n
		}
		of[n] = rowOrigin{m.Time, m.Offset, m.Origin}
	}
	return len(rows)
}

func (w *writer) makeRoom() {
	if w.flush(); w.rows.Base == nil {
		w.rows = w.sink.Row.NewColumn(writeRows)
	}
}

func (w *writer) flush() {
	for done := 0; done < w.n; {
		n, err := w.write(w.rows.At(int32(done)), w.n-done)
		done += n
		w.owner.Task.Counts.Written += int64(n)
		switch {
		case errors.Is(err, connector.ErrBadRow) && done < w.n && !w.out.DeadLetters:
			row, at := w.rows.At(int32(done)), w.of[done]
			w.reject(err, &task.Meta{Time: at.time, Offset: at.offset, Origin: at.origin},
				func() (string, string) { return "", task.Encode(w.sink.Row, row) })
			done++
		case err != nil:
			task.Abort(w.failed(err))
		case n == 0:
			task.Abort(w.failed(errors.New("its Writer took no rows and gave no error")))
		}
	}
	w.n = 0
}

func (w *writer) write(rows types.Ptr, count int) (n int, err error) {
	ctx := w.owner.Task.Context
	w.owner.park(task.Wait{Output: w.out.Topic}, func() {
		if w.to == nil {
			var to *udf.Writer
			if to, err = w.sink.Open(ctx, w.owner.RunID, w.owner.Index); err != nil {
				return
			}
			if _, flushes := to.Preparer.(connector.Flusher); flushes && !w.sink.KeepsBack() {
				err = errors.Join(errNoRecover, to.Close())
				return
			}
			w.to = to
		}
		n, err = w.to.Write(ctx, rows, count)
	})
	return n, err
}

func (w *writer) reject(cause error, m *task.Meta, encode func() (key, value string)) {
	task.Report(w.owner.Task, fmt.Sprintf("the output %q (%s)", w.out.Topic, w.out.Site), cause, m, encode)
}

func (w *writer) prepare(checkpoint int64, flush bool, receipts map[string]string) (err error) {
	if w.to == nil {
		return nil
	}
	t := w.owner.Task
	t.Waiting(task.Wait{Output: w.out.Topic})
	defer t.Waiting(task.Wait{})
	if f, ok := w.to.Preparer.(connector.Flusher); ok && flush {
		err = f.Flush(t.Context)
	}
	if err == nil {
		receipts[w.out.Topic], err = w.to.Prepare(t.Context, checkpoint)
	}
	return w.failed(err)
}

func (w *writer) close() error {
	if w.to == nil {
		return nil
	}
	return w.failed(w.to.Close())
}

func (w *writer) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("output %q: %w", w.out.Topic, err)
}
