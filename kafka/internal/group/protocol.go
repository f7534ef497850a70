// Package group is the protocol by which a consumer group shares tasks: subscriptions,
// the leader's decision, and a member's acceptance of it. It has no I/O and no clock.
package group

import (
	"crypto/sha256"
	"encoding/json"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
)

// format is the version of what members and their leader tell each other.
// Readers ignore fields that they do not know, and a leader writes no member a
// later version than its own, so releases can be mixed. Version 2 adds the
// assignment that lists only some peers.
const format = 2

// The broker keeps every member's subscription and assignment in one record, of at most
// 1 MiB by default. These keep a thousand members within that.
const (
	// peersBytes is the most that the assignments may take if each lists all peers.
	peersBytes = 256 << 10

	// topicsBytes bounds the names in a subscription, unless the group is known to be small.
	// They are only for Kafka's tools, and to keep the group's offsets from expiring:
	// the progress topic has the positions.
	topicsBytes = 160
)

// A Subscription is what a member says of itself when it joins.
type Subscription struct {
	Format      int    `json:"format"`
	ID          string `json:"id"`
	Name        string `json:"name"` // its InstanceID, or else its ID
	URL         string `json:"url,omitempty"`
	Fingerprint string `json:"shape"`

	// Token differs each time: a broker starts no rebalance for a repeated subscription.
	Token string `json:"token"`
	assign.Member
}

func (sub Subscription) encode(topics []string) []byte {
	metadata := kmsg.NewConsumerMemberMetadata()
	metadata.Topics = topics
	metadata.UserData, _ = json.Marshal(sub)
	return metadata.AppendTo(nil)
}

// someTopics picks by the token of a subscription, so that the members between them name all.
func someTopics(topics []string, token string) (some []string) {
	size := 0
	for _, i := range rand.New(rand.NewChaCha8(sha256.Sum256([]byte(token)))).Perm(len(topics)) {
		if size += len(topics[i]); size > topicsBytes && len(some) > 0 {
			break
		}
		some = append(some, topics[i])
	}
	slices.Sort(some)
	return some
}

func readSubscription(data []byte) (sub Subscription) {
	var metadata kmsg.ConsumerMemberMetadata
	if metadata.ReadFrom(data) != nil || json.Unmarshal(metadata.UserData, &sub) != nil {
		return Subscription{Format: format} // With no fingerprint, it is given nothing.
	}
	return sub
}

// An Assignment is the leader's answer.
type Assignment struct {
	Format      int    `json:"format"`
	Fingerprint string `json:"shape"`
	Peers       []Peer `json:"peers"`

	// Members is set in a large group. Peers then has only the receiver, and any
	// who are given tasks that it claims. [PeersOf] finds the rest.
	Members int `json:"members,omitempty"`

	// These are the receiver's own.
	MemberID   string       `json:"-"`
	Generation int32        `json:"-"`
	Own        assign.Share `json:"-"`

	// Stale says that it answers the subscription of an earlier session, which may have
	// been through a barrier of this generation.
	Stale bool `json:"-"`

	// Missed counts the times that it has missed a generation, in which another may
	// have had its tasks.
	Missed int `json:"-"`
}

// Size returns the number of the group's members.
func (as *Assignment) Size() int { return max(as.Members, len(as.Peers)) }

// ReadAssignment decodes what the leader has sent a member.
func ReadAssignment(data []byte) (_ *Assignment, ok bool) {
	as := new(Assignment)
	var outer kmsg.ConsumerMemberAssignment
	return as, outer.ReadFrom(data) == nil && json.Unmarshal(outer.UserData, as) == nil
}

// A Peer is a member of the group, with its tasks.
type Peer struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	URL   string `json:"url,omitempty"`
	Token string `json:"token"`
	assign.Share
}

// PeersOf leaves out the tasks of another fingerprint, whose numbers mean nothing here.
func PeersOf(members []kmsg.DescribeGroupsResponseGroupMember, fingerprint string) (peers []Peer) {
	for _, m := range members {
		sub := readSubscription(m.ProtocolMetadata)
		p := Peer{ID: sub.ID, Name: sub.Name, URL: sub.URL, Token: sub.Token}
		if as, ok := ReadAssignment(m.MemberAssignment); ok && as.Fingerprint == fingerprint {
			if i := slices.IndexFunc(as.Peers, func(p Peer) bool { return p.Name == sub.Name }); i >= 0 {
				p.Share = as.Peers[i].Share
			}
		}
		peers = append(peers, p)
	}
	return peers
}
