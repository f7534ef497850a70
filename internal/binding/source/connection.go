package source

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/connector"
)

// A commit must find every partition of a [connector.Connection] at one boundary. So the
// runtime calls [Set.Hold] first, and lets the tasks run until [Set.Held]. A partition
// that has come to the boundary is held there, and one that has yet to is *seeking*.
//
// This cannot deadlock. Held rows follow all that are sought, so no Reader waits for
// them. Nothing else in a task waits for a held partition while one is seeking, and
// alignment pauses no such task. No barrier blocks a queue before all are held.

// A connection is the partitions of the sources that share a [connector.Connection].
type connection struct {
	connector.Connection
	set      *Set
	started  chan struct{} // closed when Start has returned nil
	requests atomic.Int64

	mu       sync.Mutex
	members  []*member
	unopened int

	requested bool // a boundary has been asked for, and not all have come to it
	dirty     bool // rows have been pushed since the last boundary
	holding   bool // a commit waits, or is being prepared
	waiting   bool // a member has been held since the last release
	frozen    bool // it has what it waits for, so no row may be pushed and no position move
}

// A member is one partition of a connection.
type member struct {
	*connection
	wake    func()
	seeking atomic.Bool
	answers int64 // belongs to the goroutine that reads
	entered bool  // it has made the connection dirty; belongs to the task
	fed     fed   // nil unless its Reader is; set before the first batch

	// The connection guards these.
	answered, ended bool
	staged, settled place // at the boundary that it has come to, and at the last that all have
}

// A place is a position and the rows to skip after it.
type place struct {
	position string
	skip     int
}

// join adds a partition that has not ended to its source's connection.
func (s *Set) join(p *partition) {
	i := slices.IndexFunc(s.connections, func(c *connection) bool { return c.Connection == p.source.Connection })
	if i < 0 {
		i, s.connections = len(s.connections), append(s.connections, &connection{Connection: p.source.Connection, set: s, started: make(chan struct{})})
	}
	c, start := s.connections[i], place{p.saved.Position, p.saved.Skip}
	p.member = &member{connection: c, wake: p.owner.wake, staged: start, settled: start}
	c.members, p.owner.members = append(c.members, p.member), append(p.owner.members, p)
	c.unopened++
}

// Hold brings every connection to a boundary, and keeps it there until [Set.Release].
// Calling it again meanwhile does nothing. A connection that has pushed nothing since
// its last boundary is not waited for, since its server may be away.
func (s *Set) Hold() {
	for _, c := range s.connections {
		if c.hold() {
			c.request()
		}
	}
}

// Refresh asks every connection for a boundary and waits for none, so that a later
// commit finds the positions moved on even if no rows have come.
func (s *Set) Refresh() {
	for _, c := range s.connections {
		c.request()
	}
}

// Held reports whether the positions may be saved.
func (s *Set) Held() bool {
	return !slices.ContainsFunc(s.connections, func(c *connection) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return !c.frozen
	})
}

// Hurry has the tasks that read in time order take the rest of the way to the boundary
// at once, though other inputs may have earlier rows.
func (s *Set) Hurry() {
	if s.hurried.Swap(true) {
		return
	}
	for _, c := range s.connections {
		c.wakeAll()
	}
}

// AwaitBoundary is [Set.Hold] and [Set.Refresh] for a caller that does not run the tasks.
// It hurries them once its patience is over.
func (s *Set) AwaitBoundary(ctx context.Context, patience time.Duration) error {
	s.Hold()
	if s.Refresh(); s.Held() {
		return nil
	}
	defer time.AfterFunc(patience, s.Hurry).Stop()
	for !s.Held() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.settled:
		}
	}
	return nil
}

// Release follows the last [Task.Save] of a commit.
func (s *Set) Release() {
	s.hurried.Store(false)
	for _, c := range s.connections {
		c.mu.Lock()
		held := c.waiting
		c.holding, c.frozen, c.waiting = false, false, false
		c.settleLocked()
		c.mu.Unlock()
		if held {
			c.wakeAll()
		}
	}
}

// hold reports whether it takes a boundary.
func (c *connection) hold() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding, c.frozen = true, !c.dirty
	return c.dirty
}

// request asks for a boundary, unless one is on its way or none can come.
func (c *connection) request() {
	select {
	case <-c.started:
	default:
		return
	}
	c.mu.Lock()
	ask := !c.requested && slices.ContainsFunc(c.members, func(m *member) bool { return !m.ended })
	if ask {
		c.requested = true
		c.requests.Add(1)
		for _, m := range c.members {
			m.seeking.Store(!m.ended)
		}
	}
	c.mu.Unlock()
	if ask {
		c.RequestBoundary()
		c.wakeAll()
	}
}

// settleLocked makes the boundary count, if all have come to it.
func (c *connection) settleLocked() (settled bool) {
	if c.frozen || slices.ContainsFunc(c.members, func(m *member) bool { return !m.answered && !m.ended }) {
		return false
	}
	for _, m := range c.members {
		m.answered, m.settled = false, m.staged
	}
	c.requested, c.dirty, c.frozen = false, false, c.holding
	return true
}

func (c *connection) wakeAll() {
	for _, m := range c.members {
		m.wake()
	}
}

// start waits, once the member's Reader is open, until the connection has started.
func (m *member) start(ctx context.Context) error {
	m.mu.Lock()
	m.unopened--
	last := m.unopened == 0
	m.mu.Unlock()
	if last {
		if err := m.Start(ctx); err != nil {
			return err
		}
		close(m.started)
	}
	select {
	case <-m.started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errUnasked = errors.New("its Reader returned ErrBoundary without being asked, so a commit could split a transaction; return it once for each RequestBoundary")

// noteBoundary turns a Read's [connector.ErrBoundary] into a mark on its batch.
func (m *member) noteBoundary(b *batch) {
	if !errors.Is(b.err, connector.ErrBoundary) {
		return
	}
	if m.answers++; m.answers > m.requests.Load() {
		b.err = errUnasked
	} else {
		b.err, b.boundary = nil, true
	}
}

// enter comes before rows or the end are pushed, and reports whether they may be.
func (m *member) enter() bool {
	if !m.entered {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.entered = !m.frozen
		m.dirty, m.waiting = m.dirty || m.entered, m.waiting || m.frozen
	}
	return m.entered
}

// arrive says that all the rows before the boundary, or before the end, have been pushed.
func (m *member) arrive(at place, ended bool) {
	m.mu.Lock()
	m.entered, m.staged, m.answered, m.ended, m.waiting = false, at, !ended, ended, true
	m.seeking.Store(false)
	settled := m.settleLocked()
	m.mu.Unlock()
	if settled {
		notify(m.set.settled)
		m.wakeAll()
	}
}

// free reports whether a member that is held may go on.
func (m *member) free() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.frozen && !m.answered
}

func (m *member) saved() place {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settled
}

// seeks reports whether a partition of a connection can get on towards a boundary.
func seeks(p *partition) bool { return p.status != held && p.member.seeking.Load() }

// A fed Reader says whether its connection has given it rows that have yet to be returned,
// or that the last Read has returned. Any goroutine may ask.
type fed interface{ Fed() bool }

// overtaken reports whether a partition only seems to have caught up. Each Reader has its own
// goroutine, so later rows of the log can reach the task first by way of another.
func overtaken(p *partition) bool {
	// Rows are counted as coming before the next Read, so in this order none is missed.
	return p.status == caughtUp && p.member.fed != nil && (p.member.fed.Fed() || p.queues.coming.Load() > 0)
}
