package queryable

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Backlog is how many changes a Watch holds for its reader.
const Backlog = 16384

// ErrSlow ends a Watch whose reader has let the backlog fill.
var ErrSlow = errors.New("the watcher is too slow, and has been cut off")

// A Watch gathers the changes of a Span from any number of Partitions. It never makes
// them wait.
type Watch struct {
	span  Span
	clone func(any) any
	ended atomic.Bool

	mu      sync.Mutex
	changes []Row
	err     error
	news    chan struct{}
}

// NewWatch returns a Watch that copies each value with clone.
func NewWatch(span Span, clone func(any) any) *Watch {
	return &Watch{span: span, clone: clone, news: make(chan struct{}, 1)}
}

// Add appends a change, which is the Watch's to keep.
func (w *Watch) Add(change Row) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
	case len(w.changes) == Backlog:
		w.endLocked(ErrSlow)
	default:
		if w.changes = append(w.changes, change); len(w.changes) == 1 {
			w.signal()
		}
	}
}

// End stops the Watch, after the changes that it has. The first cause counts.
func (w *Watch) End(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.endLocked(cause)
	}
}

func (w *Watch) endLocked(cause error) {
	w.err = cause
	w.ended.Store(true)
	w.signal()
}

func (w *Watch) signal() {
	select {
	case w.news <- struct{}{}:
	default:
	}
}

// News receives when there is something to Take.
func (w *Watch) News() <-chan struct{} { return w.news }

// Take returns the changes since its last call, and why no more will follow.
func (w *Watch) Take() ([]Row, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes := w.changes
	w.changes = nil
	return changes, w.err
}

func (w *Watch) offer(change Row) {
	err := func() (err error) {
		defer state.Recover(&err)
		if !change.Deleted {
			change.Value = w.clone(change.Value)
		}
		return nil
	}()
	if err != nil {
		w.End(err)
	}
	w.Add(change)
}

// Contains reports whether key is in s.
func (s *Span) Contains(key []byte) bool {
	if s.High != nil {
		if c := bytes.Compare(key, s.High); c > 0 || c == 0 && s.ExcludeHigh {
			return false
		}
	}
	return bytes.Compare(key, s.Low) >= 0
}

// Attach passes the changes from now on to w, until it ends.
func (t *Partition) Attach(w *Watch) {
	if !slices.Contains(t.watches, w) {
		t.watches = append(t.watches, w)
	}
	t.prune()
}

func (t *Partition) prune() {
	t.watches = slices.DeleteFunc(t.watches, func(w *Watch) bool { return w.ended.Load() })
	t.on = len(t.watches) > 0
}

// Watched reports whether a change of k is to be told. If so, [Partition.Changed] is about
// that key. While nobody watches, it costs next to nothing.
func (t *Partition) Watched(k types.Ptr) bool { return t.on && t.wants(k) }

// Watching reports whether any key is watched.
func (t *Partition) Watching() bool { return t.on }

func (t *Partition) wants(k types.Ptr) (wanted bool) {
	key := t.key.Append(t.scratch[:0], k)
	t.scratch = key
	ended := false
	for _, w := range t.watches {
		ended = ended || w.ended.Load()
		wanted = wanted || w.span.Contains(key)
	}
	if ended {
		t.prune()
	}
	return wanted
}

// Changed passes on a change, whose value may be the store's own.
func (t *Partition) Changed(change Row) {
	if t.Result != nil && !change.Deleted {
		var err error
		if change.Value, err = t.Result(change.Value); err != nil {
			t.endWatches(err)
		}
		change.Deleted = change.Value == nil
	}
	t.tell(change)
}

func (t *Partition) tell(change Row) {
	if change.Key = append([]byte{}, t.scratch...); change.Deleted {
		change.Value = nil
	}
	for _, w := range t.watches {
		if w.span.Contains(change.Key) {
			w.offer(change)
		}
	}
}

// ChangedIn passes on the key's rows that meet a period, as they now are.
func (t *Partition) ChangedIn(from, to int64) {
	err := t.Read(func() {
		for row := range t.Rows(t.scratch, &Filter{From: from, To: to}) {
			t.tell(row)
		}
	})
	if err != nil {
		t.endWatches(err)
	}
}

// endWatches ends those of the key in hand.
func (t *Partition) endWatches(cause error) {
	for _, w := range t.watches {
		if w.span.Contains(t.scratch) {
			w.End(cause)
		}
	}
}
