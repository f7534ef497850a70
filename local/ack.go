package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace"
)

// An Ack tells what has become of the values of one [Inbox.Send]. A checkpoint
// covers an Inbox's records in order, so an Ack also answers for those sent
// before it in the same run.
type Ack struct {
	ackTracker *ackTracker
	start, end int64
}

// Wait returns nil once a checkpoint covers the values, so that they count
// exactly once whatever happens next. If the run ends first, it returns an
// [*UncoveredError]. If ctx does, the outcome is still open.
func (a Ack) Wait(ctx context.Context) error {
	if a.start == a.end {
		return nil
	}
	l := a.ackTracker
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaited = max(l.awaited, a.end); l.covered < a.end && l.hurry != nil {
		l.hurry()
	}
	if err := l.changed.Wait(ctx, &l.mu, func() bool { return l.covered >= a.end || l.err != nil }); err != nil || l.covered >= a.end {
		return err
	}
	return a.uncoveredLocked()
}

// Position returns the place in the input after the values, so that a query can
// wait for their effect. It waits only for the run to have opened the Inbox.
func (a Ack) Position(ctx context.Context) (millrace.Position, error) {
	l := a.ackTracker
	if l == nil {
		return millrace.Position{}, errors.New("millrace: the Ack is not that of a Send that succeeded")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.changed.Wait(ctx, &l.mu, func() bool { return l.first >= 0 || l.err != nil }); err != nil {
		return millrace.Position{}, err
	}
	if l.err != nil && (l.first < 0 || l.covered < a.end) {
		return millrace.Position{}, a.uncoveredLocked()
	}
	return millrace.Position{Topic: l.topic, Partition: inboxPartition, Offset: l.first + a.end}, nil
}

func (a Ack) uncoveredLocked() error {
	l := a.ackTracker
	return &UncoveredError{Covered: int(max(l.covered-a.start, 0)), Sent: int(a.end - a.start), Cause: l.err}
}

// An UncoveredError says that a run ended before a checkpoint covered all the
// values of a Send. The first Covered of them count, and the rest must be sent
// again. Only if Cause is a failure to write a checkpoint may they count already.
type UncoveredError struct {
	Covered, Sent int
	Cause         error
}

func (e *UncoveredError) Error() string {
	return fmt.Sprintf("millrace: no checkpoint covers the last %d of %d records sent; send them again in the next run: %v", e.Sent-e.Covered, e.Sent, e.Cause)
}

func (e *UncoveredError) Unwrap() error { return e.Cause }
