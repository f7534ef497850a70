package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/local/internal/cond"
)

// ErrInboxClosed marks a send to an [Inbox] that has ended, or whose run has.
var ErrInboxClosed = errors.New("the inbox takes no more records")

// inboxRows is how many rows an Inbox queues before it makes senders wait.
const inboxRows = 4096

const inboxPartition = "inbox"

// An Inbox is a [Source] that the application sends records to. Bind it to one
// topic, with [From] or [FromRecords]. The zero Inbox is ready to use, from any
// number of goroutines.
//
// It keeps nothing on disk, so a record is safe only once its [Ack] says so.
type Inbox[T any] struct {
	mu         sync.Mutex
	changed    cond.Cond
	queue      []T
	ackTracker *ackTracker
	running    bool
	ended      bool
}

// An ackTracker counts an Inbox's records in one run: those sent, and those that a
// checkpoint covers.
type ackTracker struct {
	mu      sync.Mutex
	changed cond.Cond
	topic   string
	sent    int64 // guarded by the Inbox
	first   int64 // the offset of the run's first record; negative until it is known
	covered int64
	err     error // why no more will be covered
}

// Send queues values in order, and waits while the job is too far behind to take
// them. It queues all of them or, with an error, none. They must not be changed
// afterwards.
//
// Values sent before the first run wait for it. Once a run is over, Send fails
// with [ErrInboxClosed] until the next has started.
func (in *Inbox[T]) Send(ctx context.Context, values ...T) (Ack, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.changed.Wait(ctx, &in.mu, func() bool { return len(in.queue) < inboxRows || in.ended || in.current().failure() != nil }); err != nil {
		return Ack{}, err
	}
	l := in.current()
	switch err := l.failure(); {
	case in.ended:
		return Ack{}, fmt.Errorf("millrace: %w: End has been called", ErrInboxClosed)
	case err != nil:
		return Ack{}, fmt.Errorf("millrace: %w: %w", ErrInboxClosed, err)
	}
	in.queue = append(in.queue, values...)
	l.sent += int64(len(values))
	in.changed.Broadcast()
	return Ack{l, l.sent - int64(len(values)), l.sent}, nil
}

// End ends the input for good, after the records already sent. As with the end
// of a file, that fires the windows that wait for it. If a run is over before a
// checkpoint covers those records, send them again in the next, and call End again.
func (in *Inbox[T]) End() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended = true
	in.changed.Broadcast()
}

func (in *Inbox[T]) current() *ackTracker {
	if in.ackTracker == nil {
		in.ackTracker = &ackTracker{first: -1}
	}
	return in.ackTracker
}

func (l *ackTracker) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Partitions implements [Source]. An Inbox has one.
func (*Inbox[T]) Partitions(context.Context) ([]string, error) {
	return []string{inboxPartition}, nil
}

// Open implements [Source]. A position is the number of records covered so far.
func (in *Inbox[T]) Open(_ context.Context, _, position string) (Reader[T], error) {
	r := &inboxReader[T]{inbox: in}
	if position != "" {
		var err error
		if r.next, err = strconv.ParseInt(position, 10, 64); err != nil {
			return nil, fmt.Errorf("the saved position %q is not that of an Inbox; use the source that saved it, or a new state directory", position)
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.running {
		return nil, errors.New("the Inbox cannot acknowledge records through another Source; pass it to From or FromRecords itself")
	}
	in.ackTracker.mu.Lock()
	defer in.ackTracker.mu.Unlock()
	in.ackTracker.first = r.next
	in.ackTracker.changed.Broadcast()
	return r, nil
}

type inboxReader[T any] struct {
	inbox       *Inbox[T]
	start, next int64 // the offsets around the last Read
	caughtUp    bool
}

func (r *inboxReader[T]) Read(ctx context.Context, rows []Row[T]) (n int, err error) {
	in := r.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	r.start = r.next
	if err := in.changed.Wait(ctx, &in.mu, func() bool { return !r.caughtUp || len(in.queue) > 0 || in.ended }); err != nil {
		return 0, err
	}
	n = min(len(rows), len(in.queue))
	for i, v := range in.queue[:n] {
		rows[i] = Row[T]{Value: v, Offset: r.start + int64(i)}
	}
	clear(in.queue[:n])
	in.queue, r.next, r.caughtUp = in.queue[n:], r.start+int64(n), n == 0
	in.changed.Broadcast()
	if in.ended && len(in.queue) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (r *inboxReader[T]) Bookmark() func(rows int) string {
	start := r.start
	return func(rows int) string { return strconv.FormatInt(start+int64(rows), 10) }
}

func (r *inboxReader[T]) Position() string { return strconv.FormatInt(r.next, 10) }

func (*inboxReader[T]) Close() error { return nil }

// An inbox is the side of an [Inbox] that a run sees.
type inbox interface {
	// claim gives it to a run, unless it is in use.
	claim(topic string) bool

	// cover acknowledges the records before a position.
	cover(position string)

	// refuse fails the records that are not covered, and those sent from now on.
	refuse(cause error)

	release()
}

var (
	errStopped = errors.New("the job has stopped")
	errEnded   = errors.New("the input ended in an earlier run; start again with a new state directory")
)

// claimInboxes opens the inboxes for a run. Call release with its result.
func (a *instance) claimInboxes() (release func(error), err error) {
	var claimed []inbox
	release = func(cause error) {
		for _, in := range claimed {
			in.refuse(cmp.Or(cause, errStopped))
			in.release()
		}
	}
	for topic, in := range a.inboxes {
		if in.claim(topic) {
			claimed = append(claimed, in)
		} else {
			err = fmt.Errorf("millrace: the Inbox of topic %q is in use by another topic or run; give each its own", topic)
		}
	}
	return release, err
}

// acknowledge tells the inboxes what a checkpoint covers.
func (a *instance) acknowledge(m *checkpoint.Manifest) {
	for _, saved := range m.Inputs {
		if in := a.inboxes[saved.Topic]; in != nil {
			in.cover(saved.Position)
		}
	}
}

func (in *Inbox[T]) claim(topic string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.running {
		return false
	}
	if in.running = true; in.current().failure() != nil {
		// The end comes after the records that are to be sent again.
		in.ended = in.ended && in.ackTracker.covered == in.ackTracker.sent
		in.ackTracker = &ackTracker{first: -1}
	}
	in.ackTracker.mu.Lock()
	defer in.ackTracker.mu.Unlock()
	in.ackTracker.topic = topic
	return true
}

func (in *Inbox[T]) cover(position string) {
	l := in.ackTracker // only the run that has claimed the Inbox changes it
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset, err := strconv.ParseInt(position, 10, 64); err == nil && l.first >= 0 {
		l.covered = offset - l.first
		l.changed.Broadcast()
	}
}

func (in *Inbox[T]) refuse(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue = nil
	in.changed.Broadcast()
	l := in.ackTracker
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = cmp.Or(l.err, cause)
	l.changed.Broadcast()
}

func (in *Inbox[T]) release() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running = false
}
