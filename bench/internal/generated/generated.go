// Package generated runs a topology in the embedded runtime, from generated
// records to a digest of its output.
package generated

import (
	"context"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// A Source has two partitions, which take its records in turn.
type Source[T any] struct {
	Records int64

	// Make sets every field of the nth record.
	Make func(n int64, record *T)
}

const partitions = 2

// Partitions implements [local.Source].
func (Source[T]) Partitions(context.Context) ([]string, error) { return []string{"0", "1"}, nil }

// Open implements [local.Source]. A position is the number of the next record.
func (s Source[T]) Open(_ context.Context, partition, position string) (local.Reader[T], error) {
	if position == "" {
		position = partition
	}
	next, err := strconv.ParseInt(position, 10, 64)
	return &reader[T]{s, next}, err
}

type reader[T any] struct {
	Source[T]
	next int64
}

func (r *reader[T]) Read(_ context.Context, rows []local.Row[T]) (int, error) {
	n := r.next
	for i := range rows {
		if n >= r.Records {
			r.next = n
			return i, io.EOF
		}
		r.Make(n, &rows[i].Value)
		rows[i].Offset = n
		n += partitions
	}
	r.next = n
	return len(rows), nil
}

func (r *reader[T]) Position() string { return strconv.FormatInt(r.next, 10) }

func (*reader[T]) Close() error { return nil }

// A Workload is a topology and a model of it.
type Workload struct {
	Run func(context.Context, trial.Job) (trial.Result, error)

	// Model works out what Run must read and write, with plain loops.
	Model func(trial.Job) trial.Result
}

// Run runs a topology to its end, last checkpoint included. The record cache is
// off, since Flink emits every update. The Result has no CPUSeconds.
func Run[T any](ctx context.Context, job trial.Job, t *millrace.Topology, sink *Sink[T], bindings ...local.Binding) (trial.Result, error) {
	cfg := local.Config{
		StateDir: job.Dir, Partitions: job.Tasks, MemoryBytes: job.MemoryBytes,
		CheckpointEvery: time.Duration(job.CheckpointMillis) * time.Millisecond, NoCache: true,
	}
	if job.Disk {
		cfg.Backend = millrace.LSM
	}
	start := time.Now()
	app, err := local.New(t, cfg, bindings...)
	if err != nil {
		return trial.Result{}, err
	}
	err = app.Run(ctx)
	stats := app.Stats()
	return trial.Result{
		Read: stats.Read, Digest: sink.digest, Checkpoints: stats.Checkpoints - 1,
		Seconds: time.Since(start).Seconds(), FirstMicros: sink.first.UnixMicro(),
	}, err
}

// A Sink keeps a digest of its rows.
type Sink[T any] struct {
	Hash func(row *T) int64

	// Key, if not nil, leaves all but each key's last row out of the digest. It is
	// for output whose other rows depend on the order of arrival.
	Key func(row *T) int64

	mu     sync.Mutex
	digest trial.Digest
	first  time.Time
}

// Open implements [local.Sink]. The runtime calls it with the first row in hand.
func (s *Sink[T]) Open(context.Context, string, int) (local.Writer[T], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first.IsZero() {
		s.first = time.Now()
	}
	return &writer[T]{sink: s, last: map[int64]int64{}}, nil
}

// Commit implements [local.Sink].
func (*Sink[T]) Commit(context.Context, []string) error { return nil }

// Discard implements [local.Sink].
func (*Sink[T]) Discard(context.Context, string) error { return nil }

type writer[T any] struct {
	sink   *Sink[T]
	digest trial.Digest
	last   map[int64]int64
}

func (w *writer[T]) Write(_ context.Context, rows []T) (int, error) {
	hash, key, digest := w.sink.Hash, w.sink.Key, w.digest
	for i := range rows {
		if key == nil {
			digest.Add(hash(&rows[i]))
		} else {
			w.last[key(&rows[i])] = hash(&rows[i])
		}
	}
	w.digest = digest
	return len(rows), nil
}

func (*writer[T]) Prepare(context.Context, int64) (string, error) { return "", nil }

func (w *writer[T]) Close() error {
	for _, hash := range w.last {
		w.digest.Add(hash)
	}
	w.sink.mu.Lock()
	defer w.sink.mu.Unlock()
	w.sink.digest.Rows += w.digest.Rows
	w.sink.digest.Sum += w.digest.Sum
	return nil
}
