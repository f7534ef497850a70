package bench

import (
	"context"
	"sync"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

type update = millrace.Record[int64, int64]

// A counter is a sink that counts the updates and keeps each key's last.
type counter struct {
	keys    int64
	mu      sync.Mutex
	writers []*counting
}

func newCounter(keys int64) *counter { return &counter{keys: keys} }

func (c *counter) Open(context.Context, string, int) (local.Writer[update], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &counting{last: make([]int64, c.keys)}
	c.writers = append(c.writers, w)
	return w, nil
}

func (*counter) Commit(context.Context, []string) error { return nil }
func (*counter) Discard(context.Context, string) error  { return nil }

// verify checks the count and every key's final sum against the source's events.
func (c *counter) verify(tb testing.TB, source *generator) {
	tb.Helper()
	var missing int64
	sums := make([]int64, c.keys)
	for p := range source.next {
		for n, end := int64(p), source.next[p].Load(); n < end; n += generatorPartitions {
			e := generate(n, c.keys)
			sums[e.Key] += e.Amount
			missing++
		}
	}
	for _, w := range c.writers {
		missing -= w.updates
	}
	if missing != 0 {
		tb.Errorf("%d updates are missing", missing)
	}
	for key, want := range sums {
		var got int64
		for _, w := range c.writers {
			got += w.last[key]
		}
		if got != want {
			tb.Fatalf("key %d ends at %d, want %d", key, got, want)
		}
	}
}

type counting struct {
	updates int64
	last    []int64
}

func (w *counting) Write(_ context.Context, rows []update) (int, error) {
	for i := range rows {
		w.last[rows[i].Key] = rows[i].Value.Value
	}
	w.updates += int64(len(rows))
	return len(rows), nil
}

func (*counting) Prepare(context.Context, int64) (string, error) { return "", nil }
func (*counting) Close() error                                   { return nil }
