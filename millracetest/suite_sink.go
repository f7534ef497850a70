package millracetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/millrace-streams/millrace/local"
)

// A SinkSuite tests that a sink of your own keeps the rules of [local.Sink], by
// taking it through the runs of a job that crashes before and during commits.
// Run it with the race detector too.
type SinkSuite[T any] struct {
	// New returns the sink as a restarted program would make it. The destination
	// is the same each time, and starts empty.
	New func() local.Sink[T]

	// Visible returns the rows that a consumer of the destination sees, in any order.
	Visible func() []T

	// Row returns a row that differs for each i.
	Row func(i int) T

	// Equal compares rows. The default is [reflect.DeepEqual].
	Equal func(a, b T) bool
}

// Run fails the test at the first rule that is broken.
func (c SinkSuite[T]) Run(tb TB) {
	tb.Helper()
	s := &sinkTrial[T]{suite: newSuite(tb, "sink", c.Equal), SinkSuite: c}
	s.need(c.New != nil && c.Visible != nil && c.Row != nil, "its suite needs New, Visible and Row")
	s.expect("at the start, the destination must be empty")

	first := s.start("job1", nil)
	b := s.write(first)
	s.expect("rows must not be visible before Commit, but are after Write")
	s.prepare(first, b)
	s.expect("rows must not be visible before Commit, but are after Prepare")
	next := s.write(first)
	s.commit(first, b, "Commit must show the prepared rows, and none that were written since")
	s.prepare(first, next)
	s.commit(first, next, "a second Commit must add its rows")
	s.commit(first, s.prepare(first, new(sinkBatch[T])), "a checkpoint with no rows must add none")

	// The checkpoint is durable, and the run ends with one of its receipts committed.
	b = s.prepare(first, s.write(first))
	s.succeed(first.sink.Commit(context.Background(), b.receipts[:1]), "Commit")
	s.prepare(first, s.write(first))
	s.write(first)
	s.close(first)
	s.want = append(s.want, b.rows...)
	second := s.start("job1-r2", b.receipts, "job1")
	s.expect("after a restart, Commit must show each prepared row of its receipts once, though their Writer is closed")

	// Another job shares the destination, and the second run is replaced while it lives.
	other := s.start("job2", nil)
	others := s.prepare(other, s.write(other))
	s.prepare(second, s.write(second))
	third := s.start("job1-r3", b.receipts, "job1", "job1-r2")
	s.expect("committing receipts again must add nothing, and Discard must neither show rows nor remove committed ones")
	s.checkpoint-- // the replaced run's checkpoint never became durable, so its number comes again
	b = s.prepare(third, s.write(third))
	for _, w := range second.writers {
		_ = w.Close() // it may well find its rows gone
	}
	s.commit(third, b, "a new run must commit its own rows, and none of the run that it replaced")
	s.commit(other, others, "Discard must leave the rows of other jobs alone")
	s.close(third)
	s.close(other)
	s.expect("Close must change nothing that is visible")
}

type sinkTrial[T any] struct {
	suite[T]
	SinkSuite[T]
	want       []T
	made       int
	checkpoint int64
}

type sinkRun[T any] struct {
	sink    local.Sink[T]
	writers []local.Writer[T]
}

// A sinkBatch is what all tasks wrote for one checkpoint.
type sinkBatch[T any] struct {
	rows     []T
	receipts []string
}

// start makes the calls that the runtime makes before a run.
func (s *sinkTrial[T]) start(job string, receipts []string, earlier ...string) sinkRun[T] {
	s.Helper()
	ctx, r := context.Background(), sinkRun[T]{sink: s.New()}
	if len(receipts) > 0 {
		s.succeed(r.sink.Commit(ctx, receipts), "after a restart, Commit of receipts that are committed in part or in whole")
	}
	for _, id := range append(earlier, job) {
		s.succeed(r.sink.Discard(ctx, id), "Discard")
	}
	for task := range 2 {
		w, err := r.sink.Open(ctx, job, task)
		s.succeed(err, "Open")
		r.writers = append(r.writers, w)
	}
	return r
}

// write has every task write at once, each through one slice that it reuses.
func (s *sinkTrial[T]) write(r sinkRun[T]) *sinkBatch[T] {
	s.Helper()
	b, errs := new(sinkBatch[T]), make([]error, len(r.writers))
	var group sync.WaitGroup
	for task, w := range r.writers {
		var rows []T
		for range 4 {
			rows, b.rows = append(rows, s.Row(s.made)), append(b.rows, s.Row(s.made))
			s.made++
		}
		group.Go(func() {
			buf := make([]T, 2)
			for part := range slices.Chunk(rows, len(buf)) {
				copy(buf, part)
				n, err := w.Write(context.Background(), buf)
				if clear(buf); err == nil && n != len(buf) {
					err = fmt.Errorf("it took %d of %d rows, and gave no error", n, len(buf))
				}
				errs[task] = errors.Join(errs[task], err)
			}
		})
	}
	group.Wait()
	s.succeed(errors.Join(errs...), "Write")
	return b
}

func (s *sinkTrial[T]) prepare(r sinkRun[T], b *sinkBatch[T]) *sinkBatch[T] {
	s.Helper()
	s.checkpoint++
	for _, w := range r.writers {
		receipt, err := w.Prepare(context.Background(), s.checkpoint)
		s.succeed(err, "Prepare")
		s.need(utf8.ValidString(receipt), "the receipt %q is not UTF-8", receipt)
		s.need(receipt != "" || len(b.rows) == 0, "Prepare gave no receipt for its rows")
		if receipt != "" {
			b.receipts = append(b.receipts, receipt)
		}
	}
	return b
}

func (s *sinkTrial[T]) commit(r sinkRun[T], b *sinkBatch[T], rule string) {
	s.Helper()
	if len(b.receipts) > 0 {
		err := r.sink.Commit(context.Background(), b.receipts)
		s.need(err == nil, "%s: Commit failed: %v", rule, err)
	}
	s.want = append(s.want, b.rows...)
	s.expect(rule)
}

func (s *sinkTrial[T]) close(r sinkRun[T]) {
	s.Helper()
	for _, w := range r.writers {
		s.succeed(w.Close(), "Close")
	}
}

func (s *sinkTrial[T]) expect(rule string) {
	s.Helper()
	extra := slices.Clone(s.Visible())
	var missing []T
	for _, want := range s.want {
		if i := slices.IndexFunc(extra, func(row T) bool { return s.equal(row, want) }); i >= 0 {
			extra = slices.Delete(extra, i, i+1)
		} else {
			missing = append(missing, want)
		}
	}
	s.need(len(missing)+len(extra) == 0, "%s\n\tmissing: %+v\n\textra:   %+v", rule, missing, extra)
}
