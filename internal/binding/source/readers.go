package source

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// readers are the goroutines that load batches for a pool. They keep no more
// Readers open than there are of them, and open a partition again where it was left.
type readers struct {
	// Each has room for all the partitions, so sending never blocks.
	requests, loaded chan *partition

	limit atomic.Int64
	loads atomic.Int64

	mu   sync.Mutex
	busy int
	idle []*partition // whose Readers are open; the longest unused first
}

// blockedAfter is how long all of a pool's Readers may block before it gets more.
const blockedAfter = time.Second

// start starts the goroutines. If Reads may wait for rows, it adds more whenever
// all are waiting, so that no partition starves.
func (rs *readers) start(ctx context.Context, t *Task, mayWait bool) {
	serve := func(n int64) {
		for range n {
			t.set.spawn(func() error { return rs.serve(ctx, t) })
		}
	}
	if serve(rs.limit.Load()); !mayWait {
		return
	}
	t.set.spawn(func() error {
		tick := time.NewTicker(blockedAfter)
		defer tick.Stop()
		for before := int64(0); ; before = rs.loads.Load() {
			select {
			case <-ctx.Done():
				return nil
			case <-tick.C:
			}
			if n := rs.limit.Load(); rs.loads.Load() == before && rs.allBusy() {
				rs.limit.Add(n)
				serve(n)
				t.wake()
			}
		}
	})
}

func (rs *readers) allBusy() bool {
	if !rs.mu.TryLock() {
		return false
	}
	defer rs.mu.Unlock()
	return int64(rs.busy) == rs.limit.Load()
}

func (rs *readers) serve(ctx context.Context, t *Task) error {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case p := <-rs.requests:
			rs.begin(p)
			open, err := p.load(ctx)
			if err != nil {
				return err
			}
			rs.end(p, open)
			rs.loaded <- p
			t.wake()
		}
	}
	return nil
}

// begin makes room for p's Reader. It closes another under the lock, so that no
// partition ever has two.
func (rs *readers) begin(p *partition) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.busy++
	if i := slices.Index(rs.idle, p); i >= 0 {
		rs.idle = slices.Delete(rs.idle, i, i+1)
	} else if int64(rs.busy+len(rs.idle)) > rs.limit.Load() {
		rs.idle[0].closeReader()
		rs.idle = slices.Delete(rs.idle, 0, 1)
	}
}

func (rs *readers) end(p *partition, open bool) {
	rs.loads.Add(1)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.busy--; open {
		rs.idle = append(rs.idle, p)
	}
}
