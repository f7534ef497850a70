package generated

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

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
