package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/millrace-streams/millrace/internal/binding/source"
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
	inProcess  //nolint:unused // Its method marks the source.
	mu         sync.Mutex
	changed    cond.Cond
	queue      []T
	ackTracker *ackTracker
	running    bool
	ended      bool
}

type inProcess = source.InProcess //nolint:unused // It is embedded.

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

	awaited int64  // the end of the furthest Ack that has been waited for
	hurry   func() // tells the run of that

	senders *senders // guarded by the Inbox; nil until the run has opened it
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
	l, err := in.awaitRoom(ctx, func() bool { return true })
	if err != nil {
		return Ack{}, err
	}
	in.enqueue(values)
	return Ack{l, l.sent - int64(len(values)), l.sent}, nil
}

// SendFrom is [Inbox.Send] for a sender that numbers its records 1, 2, 3 and so on.
// sequence is the number of the first of the values. One whose number the job has
// had from that sender is left out, so a sender that is in doubt after a crash can
// send again. A gap in the numbers is an error, since records would be missing.
//
// A job remembers 10,000 senders at most, with names of up to 256 bytes. Unlike Send,
// SendFrom waits for the first run to have started.
func (in *Inbox[T]) SendFrom(ctx context.Context, sender string, sequence int64, values ...T) (Ack, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l, err := in.awaitRoom(ctx, func() bool { return in.current().senders != nil })
	if err != nil {
		return Ack{}, err
	}
	repeated, err := l.senders.admit(sender, sequence, len(values), l.first+l.sent)
	if err != nil {
		return Ack{}, fmt.Errorf("millrace: %w", err)
	}
	// Those that are left out came before, and so are covered no later than their places here.
	in.enqueue(values[repeated:])
	return Ack{l, l.sent - int64(len(values)), l.sent}, nil
}

// NextFrom returns the number of the first record that the job has not had from a
// sender, for one that has lost count. It waits for the first run to have started.
func (in *Inbox[T]) NextFrom(ctx context.Context, sender string) (sequence int64, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l, err := in.awaitRoom(ctx, func() bool { return in.current().senders != nil })
	if err != nil {
		return 0, err
	}
	return l.senders.last[sender] + 1, nil
}

// awaitRoom returns the run's tracker once the queue has room and ready reports true.
func (in *Inbox[T]) awaitRoom(ctx context.Context, ready func() bool) (*ackTracker, error) {
	if err := in.changed.Wait(ctx, &in.mu, func() bool { return len(in.queue) < inboxRows && ready() || in.ended || in.current().failure() != nil }); err != nil {
		return nil, err
	}
	switch err := in.current().failure(); {
	case in.ended:
		return nil, fmt.Errorf("millrace: %w: End has been called", ErrInboxClosed)
	case err != nil:
		return nil, fmt.Errorf("millrace: %w: %w", ErrInboxClosed, err)
	}
	return in.current(), nil
}

func (in *Inbox[T]) enqueue(values []T) {
	in.queue = append(in.queue, values...)
	in.ackTracker.sent += int64(len(values))
	in.changed.Broadcast()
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

// Open implements [Source]. A position is the number of records covered so far, with
// the last number of each sender.
func (in *Inbox[T]) Open(_ context.Context, _, position string) (Reader[T], error) {
	saved, err := parseInboxPosition(position)
	if err != nil {
		return nil, err
	}
	r := &inboxReader[T]{inbox: in, next: saved.Read, senders: newSenders(saved)}
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.running {
		return nil, errors.New("the Inbox cannot acknowledge records through another Source; pass it to From or FromRecords itself")
	}
	in.ackTracker.mu.Lock()
	defer in.ackTracker.mu.Unlock()
	in.ackTracker.first, in.ackTracker.senders = r.next, r.senders
	in.changed.Broadcast()
	in.ackTracker.changed.Broadcast()
	return r, nil
}

type inboxReader[T any] struct {
	inbox       *Inbox[T]
	senders     *senders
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
	r.senders.settle(r.next - inboxLookBack)
	in.changed.Broadcast()
	if in.ended && len(in.queue) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (r *inboxReader[T]) Bookmark() func(rows int) string {
	start := r.start
	return func(rows int) string { return r.positionAt(start + int64(rows)) }
}

func (r *inboxReader[T]) Position() string { return r.positionAt(r.next) }

func (r *inboxReader[T]) positionAt(offset int64) string {
	r.inbox.mu.Lock()
	at := r.senders.at(offset)
	r.inbox.mu.Unlock()
	return at.String()
}

func (*inboxReader[T]) Close() error { return nil }
