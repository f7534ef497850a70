package local_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A hook runs before each call of a fake, by the call's name, and can fail it.
type hook func(ctx context.Context, call string) error

func (h hook) at(ctx context.Context, call string) error {
	if h == nil {
		return nil
	}
	return h(ctx, call)
}

// nth returns a hook that runs f at the nth call of a name, counting from one.
func nth(name string, n int, f func(context.Context) error) hook {
	var mu sync.Mutex
	return func(ctx context.Context, call string) error {
		mu.Lock()
		if call == name {
			n--
		}
		due := call == name && n == 0
		mu.Unlock()
		if due {
			return f(ctx)
		}
		return nil
	}
}

// A source serves rows from memory. Tests that give it a pace run in a synctest
// bubble, where that takes no real time.
type source[T any] struct {
	rows  map[string][]local.Row[T]
	batch int           // the most rows in one Read, if not zero
	pace  time.Duration // between Reads
	live  bool          // it has no end
	hook  hook
}

// sourceOf deals values out to partitions named from "0".
func sourceOf[T any](partitions int, values ...T) *source[T] {
	s := &source[T]{rows: map[string][]local.Row[T]{}}
	for p := range partitions {
		s.rows[strconv.Itoa(p)] = nil
	}
	for i, v := range values {
		p := strconv.Itoa(i % partitions)
		s.rows[p] = append(s.rows[p], local.Row[T]{Value: v, Offset: int64(len(s.rows[p]))})
	}
	return s
}

// withRaw gives each row a text, as a file does.
func (s *source[T]) withRaw() *source[T] {
	for _, rows := range s.rows {
		for i := range rows {
			rows[i].Raw = fmt.Sprint("raw ", rows[i].Value)
		}
	}
	return s
}

func (s *source[T]) Partitions(ctx context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(s.rows)), s.hook.at(ctx, "Partitions")
}

func (s *source[T]) Open(ctx context.Context, partition, position string) (local.Reader[T], error) {
	next, _ := strconv.Atoi(position)
	return &reader[T]{source: s, all: s.rows[partition], next: next}, s.hook.at(ctx, "Source.Open")
}

type reader[T any] struct {
	*source[T]
	all  []local.Row[T]
	next int
}

func (r *reader[T]) Read(ctx context.Context, rows []local.Row[T]) (int, error) {
	if r.pace > 0 {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(r.pace):
		}
	}
	if err := r.hook.at(ctx, "Read"); err != nil {
		return 0, err
	}
	if r.batch > 0 {
		rows = rows[:min(r.batch, len(rows))]
	}
	n := copy(rows, r.all[r.next:])
	if r.next += n; r.next == len(r.all) && !r.live {
		return n, io.EOF
	}
	return n, nil
}

func (r *reader[T]) Position() string { return strconv.Itoa(r.next) }

func (r *reader[T]) Close() error { return r.hook.at(context.Background(), "Reader.Close") }

// A sink commits in two phases, in memory, and outlives the runs that use it.
type sink[T any] struct {
	hook   hook
	refuse func(T) bool // the rows that are bad

	mu        sync.Mutex
	prepared  map[string][]T
	done      map[string]bool
	committed []T
}

func newSink[T any]() *sink[T] { return &sink[T]{prepared: map[string][]T{}, done: map[string]bool{}} }

func (s *sink[T]) rows() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.committed)
}

// texts returns the committed rows as sorted text.
func (s *sink[T]) texts() (texts []string) {
	for _, row := range s.rows() {
		texts = append(texts, fmt.Sprint(row))
	}
	slices.Sort(texts)
	return texts
}

func (s *sink[T]) Open(ctx context.Context, _ string, task int) (local.Writer[T], error) {
	return &writer[T]{sink: s, task: task}, s.hook.at(ctx, "Sink.Open")
}

func (s *sink[T]) Commit(ctx context.Context, receipts []string) error {
	for _, receipt := range receipts {
		if err := s.hook.at(ctx, "Commit"); err != nil {
			return err
		}
		s.mu.Lock()
		rows, known := s.prepared[receipt]
		known = known || s.done[receipt]
		s.committed, s.done[receipt] = append(s.committed, rows...), true
		delete(s.prepared, receipt)
		s.mu.Unlock()
		if !known {
			return fmt.Errorf("receipt %s was discarded or never prepared", receipt)
		}
	}
	return s.hook.at(ctx, "after Commit")
}

func (s *sink[T]) Discard(ctx context.Context, _ string) error {
	s.mu.Lock()
	clear(s.prepared)
	s.mu.Unlock()
	return s.hook.at(ctx, "Discard")
}

type writer[T any] struct {
	*sink[T]
	task   int
	staged []T
}

func (w *writer[T]) Write(ctx context.Context, rows []T) (int, error) {
	if err := w.hook.at(ctx, "Write"); err != nil {
		return 0, err
	}
	for i, row := range rows {
		if w.refuse != nil && w.refuse(row) {
			return i, local.ErrBadRow
		}
		w.staged = append(w.staged, row)
	}
	return len(rows), nil
}

func (w *writer[T]) Prepare(ctx context.Context, checkpoint int64) (string, error) {
	if err := w.hook.at(ctx, "Prepare"); err != nil || len(w.staged) == 0 {
		return "", err
	}
	receipt := fmt.Sprint(checkpoint, "-", w.task)
	w.mu.Lock()
	w.prepared[receipt], w.staged = w.staged, nil
	w.mu.Unlock()
	return receipt, w.hook.at(ctx, "after Prepare")
}

func (w *writer[T]) Close() error { return w.hook.at(context.Background(), "Writer.Close") }

// An event is the row of most tests.
type event struct{ Key, At, N int64 }

func eventTopic(name string) millrace.Topic[int64, event] {
	return millrace.Topic[int64, event]{
		Name: name, Watermark: millrace.InOrder(),
		Key:  func(e event) int64 { return e.Key },
		Time: func(e event) time.Time { return time.UnixMilli(e.At) },
	}
}

// events returns one event a millisecond, whose keys take turns.
func events(n, keys int64) (all []event) {
	for i := range n {
		all = append(all, event{Key: i % keys, At: i, N: 1})
	}
	return all
}

var (
	in    = eventTopic("in")
	out   = millrace.Topic[int64, string]{Name: "out"}
	quiet = slog.New(slog.DiscardHandler)
)

func config(t *testing.T) local.Config {
	return local.Config{StateDir: t.TempDir(), Partitions: 3, NoCache: true, Logger: quiet}
}

// run builds an App and runs it once.
func run(ctx context.Context, topology *millrace.Topology, cfg local.Config, bindings ...local.Binding) (local.Stats, error) {
	app, err := local.New(topology, cfg, bindings...)
	if err != nil {
		return local.Stats{}, err
	}
	err = app.Run(ctx)
	return app.Stats(), err
}

func finish(t *testing.T, topology *millrace.Topology, cfg local.Config, bindings ...local.Binding) local.Stats {
	t.Helper()
	stats, err := run(t.Context(), topology, cfg, bindings...)
	if err != nil || !stats.Finished {
		t.Fatalf("the job did not finish: %v, %+v", err, stats)
	}
	return stats
}

// stopAfter stops a job once it has run for d, which is time in a bubble.
func stopAfter(t *testing.T, d time.Duration, topology *millrace.Topology, cfg local.Config, bindings ...local.Binding) local.Stats {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	stats, err := run(ctx, topology, cfg, bindings...)
	if err != nil || stats.Finished {
		t.Fatalf("the job did not just stop: %v, %+v", err, stats)
	}
	return stats
}

func expectRows[T any](t *testing.T, s *sink[T], want []string) {
	t.Helper()
	got, want := s.texts(), slices.Sorted(slices.Values(want))
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("got %d rows, want %d; from the first that differs they are\n%q, want\n%q",
				len(got), len(want), got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
		}
	}
}

func expectError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("the error is %v, want one with %q", err, text)
		}
	}
}
