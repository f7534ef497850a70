package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A mailbox lets other goroutines reach one that waits by polling a client.
//
// Only that goroutine may change which partitions the client reads. Otherwise it
// could be holding records from before the change, and take them for new ones.
type mailbox struct {
	mu        sync.Mutex
	letters   []func() error
	rung      bool
	interrupt context.CancelFunc // of the poll in progress
}

// ring ends the present poll, or the next.
func (m *mailbox) ring() { m.post(nil) }

// post has the goroutine call f, whose error ends it.
func (m *mailbox) post(f func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rung = true; f != nil {
		m.letters = append(m.letters, f)
	}
	if m.interrupt != nil {
		m.interrupt()
	}
}

// call is post for a caller that waits until f has succeeded, or ctx has ended.
func (m *mailbox) call(ctx context.Context, f func() error) error {
	done := make(chan struct{})
	m.post(func() error {
		err := f()
		if err == nil {
			close(done)
		}
		return err
	})
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// open calls what has been posted.
func (m *mailbox) open() error {
	m.mu.Lock()
	letters := m.letters
	m.letters, m.rung = nil, false
	m.mu.Unlock()
	for _, f := range letters {
		if err := f(); err != nil {
			return err
		}
	}
	return nil
}

// poll waits for records until a deadline, unless the mailbox is rung.
func (m *mailbox) poll(ctx context.Context, client *kgo.Client, deadline time.Time) kgo.Fetches {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	m.mu.Lock()
	if m.interrupt = cancel; m.rung {
		cancel()
	}
	m.mu.Unlock()
	if ctx.Err() != nil {
		return client.PollFetches(nil) //nolint:staticcheck // That is how to poll without waiting.
	}
	return client.PollFetches(ctx)
}
