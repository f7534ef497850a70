package bindingtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-streams/millrace/connector"
)

// A Sink commits in two phases, and outlives the runs that use it. It refuses a row
// whose N is negative.
type Sink struct {
	server
	Flaw string

	// Hook, if not nil, comes before each call, by its name, and can fail it.
	Hook func(ctx context.Context, call string) error

	batches map[string]*batch // by job, task and number
	commits [][]Row
}

// A batch is rows that become visible together.
type batch struct {
	rows      []Row
	committed bool
}

// Commits returns the rows that each call has made visible.
func (s *Sink) Commits() (commits [][]Row) {
	s.change(func() { commits = slices.Clone(s.commits) })
	return commits
}

// Rows returns all that are visible.
func (s *Sink) Rows() []Row { return slices.Concat(s.Commits()...) }

// Staged returns the number of rows that are prepared, and neither committed nor discarded.
func (s *Sink) Staged() (n int) {
	s.change(func() {
		for _, b := range s.batches {
			if !b.committed {
				n += len(b.rows)
			}
		}
	})
	return n
}

func (s *Sink) call(ctx context.Context, name string) error {
	if s.Hook != nil {
		if err := s.Hook(ctx, name); err != nil {
			return err
		}
	}
	return s.reach(ctx, "the warehouse")
}

// Open implements [connector.Sink].
func (s *Sink) Open(ctx context.Context, job string, task int) (connector.Writer[Row], error) {
	return &writer{sink: s, prefix: fmt.Sprint(job, " ", task)}, s.call(ctx, "Open")
}

// Commit implements [connector.Sink].
func (s *Sink) Commit(ctx context.Context, receipts []string) error {
	return s.commit(ctx, slices.DeleteFunc(slices.Clone(receipts), func(r string) bool { return strings.HasSuffix(r, keptBack) }))
}

// keptBack ends the receipt of a batch that its Writer goes on filling.
const keptBack = " kept"

// commit takes receipts that are a batch's name and how many of its rows they cover.
func (s *Sink) commit(ctx context.Context, receipts []string) (err error) {
	if err := s.call(ctx, "Commit"); err != nil {
		return err
	}
	s.change(func() {
		var shown []Row
		for _, receipt := range receipts {
			name, count, _ := strings.Cut(strings.TrimSuffix(receipt, keptBack), "#")
			n, _ := strconv.Atoi(count)
			b := s.batches[name]
			if b == nil {
				err = fmt.Errorf("receipt %s was discarded or never prepared", receipt)
				return
			}
			if s.Flaw == "recovers too much" {
				n = len(b.rows)
			}
			if !b.committed || s.Flaw == "recovers twice" && strings.HasSuffix(receipt, keptBack) {
				shown, b.committed = append(shown, b.rows[:n]...), true
			}
		}
		if shown != nil {
			s.commits = append(s.commits, shown)
		}
	})
	return err
}

// Discard implements [connector.Sink].
func (s *Sink) Discard(ctx context.Context, job string) error {
	err := s.call(ctx, "Discard")
	if err == nil {
		s.change(func() {
			maps.DeleteFunc(s.batches, func(name string, b *batch) bool { return !b.committed && strings.HasPrefix(name, job+" ") })
		})
	}
	return err
}

type writer struct {
	sink       *Sink
	prefix     string
	staged     []Row
	checkpoint int64

	keepsBack, flush bool
	open             string // the batch that it is filling
}

func (w *writer) Write(ctx context.Context, rows []Row) (int, error) {
	if err := w.sink.call(ctx, "Write"); err != nil {
		return 0, err
	}
	for i, row := range rows {
		if row.N >= 0 {
			w.staged = append(w.staged, row)
			continue
		}
		switch w.sink.Flaw {
		case "blames the first row":
			i = 0
		case "drops the rows before a bad one":
			w.staged = nil
		}
		return i, connector.ErrBadRow
	}
	return len(rows), nil
}

func (w *writer) Prepare(ctx context.Context, checkpoint int64) (receipt string, _ error) {
	s := w.sink
	if checkpoint <= w.checkpoint {
		return "", fmt.Errorf("checkpoint %d follows %d", checkpoint, w.checkpoint)
	}
	flush := !w.keepsBack || w.flush
	w.checkpoint, w.flush = checkpoint, false
	if len(w.staged) == 0 && (w.open == "" || s.Flaw == "forgets what it keeps" && !flush) {
		return "", nil
	}
	if err := s.call(ctx, "Prepare"); err != nil {
		return "", err
	}
	s.change(func() {
		if s.batches == nil {
			s.batches = map[string]*batch{}
		}
		if s.batches[w.open] == nil {
			w.open = fmt.Sprint(w.prefix, " ", checkpoint)
			s.batches[w.open] = new(batch)
		}
		b := s.batches[w.open]
		b.rows, w.staged = append(b.rows, w.staged...), nil
		receipt = fmt.Sprint(w.open, "#", len(b.rows))
	})
	if !flush {
		return receipt + keptBack, nil
	}
	w.open = ""
	return receipt, nil
}

func (*writer) Close() error { return nil }

// KeepingBack returns the Sink with Writers that keep all rows back until they are flushed.
func (s *Sink) KeepingBack() connector.Sink[Row] {
	if s.Flaw == "cannot recover" {
		return flushing{s}
	}
	return recovering{flushing{s}}
}

type (
	flushing   struct{ *Sink }
	recovering struct{ flushing }
	flusher    struct{ *writer }
)

func (s flushing) Open(ctx context.Context, job string, task int) (connector.Writer[Row], error) {
	return flusher{&writer{sink: s.Sink, prefix: fmt.Sprint(job, " ", task), keepsBack: true}}, s.call(ctx, "Open")
}

func (s recovering) Recover(ctx context.Context, receipts []string) error {
	if s.Flaw == "recovers as it commits" {
		return s.Commit(ctx, receipts)
	}
	return s.commit(ctx, receipts)
}

func (w flusher) Flush(context.Context) error {
	w.flush = w.sink.Flaw != "flushes only new rows" || len(w.staged) > 0
	return nil
}
