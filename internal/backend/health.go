package backend

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// health holds the first failure of a database, from whichever goroutine.
// After it, the database is good only for closing. It is also Pebble's logger.
type health struct {
	dir    string
	logger *slog.Logger

	once   sync.Once
	failed chan struct{}
	cause  error // set before failed is closed
}

func newHealth(dir string, logger *slog.Logger) *health {
	return &health{dir: dir, logger: logger, failed: make(chan struct{})}
}

// fail records err, unless it is nil or not the first.
func (h *health) fail(err error) {
	if err == nil {
		return
	}
	h.once.Do(func() {
		h.cause = fmt.Errorf("lsm state in %s: %w; check that disk and its free space, then run again to go on from the last checkpoint", h.dir, err)
		close(h.failed)
	})
}

func (h *health) err() error {
	select {
	case <-h.failed:
		return h.cause
	default:
		return nil
	}
}

// check records the result of a call and returns the first failure so far.
func (h *health) check(err error) error {
	h.fail(err)
	return h.err()
}

func (h *health) backgroundError(err error) {
	h.fail(err)
	time.Sleep(time.Millisecond) // Pebble retries without a pause until it is closed.
}

func (h *health) Infof(format string, args ...any) {
	h.logger.Debug("pebble", "dir", h.dir, "message", fmt.Sprintf(format, args...))
}

func (h *health) Errorf(format string, args ...any) { h.Infof(format, args...) }

// Fatalf returns, although Pebble expects it not to: a panic on one of its
// goroutines would end the process, and blocking would hold its locks for
// ever. Nothing the database does afterwards is believed, and scratchFS keeps
// failed writes from coming here at all.
func (h *health) Fatalf(format string, args ...any) { h.fail(fmt.Errorf(format, args...)) }

// stop makes every later call fail, and drops the writes of background work.
func (h *health) stop() {
	h.once.Do(func() {
		h.cause = errClosed
		close(h.failed)
	})
}
