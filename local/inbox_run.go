package local

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// An inbox is the side of an [Inbox] that a run sees.
type inbox interface {
	// claim gives it to a run, unless it is in use. It calls hurry when a sender begins to wait.
	claim(topic string, hurry func()) bool

	// acks reports whether a sender waits, and how many records of the run are covered.
	acks() (waiting bool, covered int64)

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
func (a *instance) claimInboxes(hurry func()) (release func(error), err error) {
	var claimed []inbox
	release = func(cause error) {
		for _, in := range claimed {
			in.refuse(cmp.Or(cause, errStopped))
			in.release()
		}
	}
	for topic, in := range a.inboxes {
		if in.claim(topic, hurry) {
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

func (in *Inbox[T]) claim(topic string, hurry func()) bool {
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
	in.ackTracker.topic, in.ackTracker.hurry = topic, hurry
	return true
}

func (in *Inbox[T]) acks() (waiting bool, covered int64) {
	l := in.ackTracker
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.awaited > l.covered && l.err == nil, l.covered
}

func (in *Inbox[T]) cover(position string) {
	l := in.ackTracker // only the run that has claimed the Inbox changes it
	l.mu.Lock()
	defer l.mu.Unlock()
	if at, err := parseInboxPosition(position); err == nil && l.first >= 0 {
		l.covered = at.Read - l.first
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
