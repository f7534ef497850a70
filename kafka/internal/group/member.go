package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
)

// ErrLost ends the session of a member that has lost its tasks.
var ErrLost = admin.Retriable(errors.New("the group has given this instance's tasks to others"))

// ErrRebalancing says that the group has moved on to another generation.
var ErrRebalancing = errors.New("the group is rebalancing")

// A Member is one instance's side of the protocol. Its owner guards it with a lock.
type Member struct {
	// Latest is the last assignment that it has accepted, or nil. Its owner sets it.
	Latest *Assignment

	name, fingerprint string
	claims            map[int]bool // the tasks that nobody else may be given
	token             string       // of the last subscription
}

// NewMember returns one that claims no task.
func NewMember(name, fingerprint string) *Member {
	return &Member{name: name, fingerprint: fingerprint, claims: map[int]bool{}}
}

// Subscribe adds what the member knows to a subscription, and encodes it.
func (m *Member) Subscribe(sub Subscription, topics []string) []byte {
	sub.Format, sub.Name, sub.Fingerprint = format, m.name, m.fingerprint
	if m.token, sub.Owned = sub.Token, slices.Sorted(maps.Keys(m.claims)); m.Latest != nil {
		sub.Since = m.Latest.Generation
	}
	if m.Latest == nil || m.Latest.Members > 0 {
		topics = someTopics(topics, sub.Token)
	}
	return sub.encode(topics)
}

// Release drops the claims that neither as nor the latest assignment has, and
// reports whether there were any.
func (m *Member) Release(as *Assignment) bool {
	before := len(m.claims)
	maps.DeleteFunc(m.claims, func(task int, _ bool) bool {
		return !slices.Contains(as.Own.Active, task) && !slices.Contains(m.Latest.Own.Active, task)
	})
	return len(m.claims) < before
}

// Accept fills in the receiver's fields of an assignment and claims its tasks, unless
// the member has lost any that it had. It has to rejoin if the assignment is Stale.
func (m *Member) Accept(as *Assignment) error {
	if as.Format > format {
		return fmt.Errorf("the group's leader speaks group format %d, and this release knows up to %d; upgrade Millrace", as.Format, format)
	}
	if last := m.Latest; last != nil {
		if as.Missed = last.Missed; as.Generation > last.Generation+1 {
			as.Missed++
		}
		if as.MemberID != last.MemberID && len(m.claims) > 0 {
			return ErrLost
		}
	}
	for _, p := range as.Peers {
		switch mine := p.Name == m.name; {
		case !mine && len(m.claims) > 0 && len(p.Active) > 0 && as.Fingerprint != m.fingerprint,
			!mine && slices.ContainsFunc(p.Active, func(task int) bool { return m.claims[task] }):
			return ErrLost
		case mine && as.Fingerprint == m.fingerprint:
			as.Own = p.Share
		}
	}
	// A static member that restarts is handed the answer to an old subscription.
	as.Stale = !slices.ContainsFunc(as.Peers, func(p Peer) bool { return p.Token == m.token })
	if as.Stale && as.Members > 0 && len(m.claims) > 0 {
		return ErrLost // The leader has not seen these claims, and may have left out a rival.
	}
	for _, task := range as.Own.Active {
		m.claims[task] = true
	}
	return nil
}
