package group

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A Rebalance is one rebalance, as its leader sees it.
type Rebalance struct {
	*plan.Partitioned
	settings      assign.Settings
	members       []string
	subscriptions []Subscription
}

// NewRebalance takes the leader's own plan and settings.
func NewRebalance(pp *plan.Partitioned, settings assign.Settings, members []kmsg.JoinGroupResponseMember) *Rebalance {
	r := &Rebalance{Partitioned: pp, settings: settings}
	for _, m := range members {
		r.members, r.subscriptions = append(r.members, m.MemberID), append(r.subscriptions, readSubscription(m.ProtocolMetadata))
	}
	return r
}

// Balance implements [kgo.GroupMemberBalancer].
func (r *Rebalance) Balance(map[string]int32) kgo.IntoSyncAssignment { return r }

// IntoSyncAssignment returns each member's encoded assignment.
func (r *Rebalance) IntoSyncAssignment() (answers []kmsg.SyncGroupRequestGroupAssignment) {
	as := r.decide()
	whole, _ := json.Marshal(as)
	for i, member := range r.members {
		outer := kmsg.ConsumerMemberAssignment{UserData: whole}
		if len(whole)*len(r.members) > peersBytes && r.subscriptions[i].Format > 1 {
			outer.UserData, _ = json.Marshal(r.excerpt(as, i))
		} else {
			outer.Topics = r.partitionsOf(as.Peers[i])
		}
		answers = append(answers, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: outer.AppendTo(nil)})
	}
	return answers
}

// partitionsOf is only for Kafka's tools to show.
func (r *Rebalance) partitionsOf(p Peer) (topics []kmsg.ConsumerMemberAssignmentTopic) {
	var tps []admin.TopicPartition
	for _, task := range p.Active {
		tps = append(tps, r.Owns(r.TaskIDs[task])...)
	}
	for topic, partitions := range admin.ByTopic(tps) {
		topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
	}
	return topics
}

// excerpt returns what one member of a large group has to know: its share, and who
// has any task that it takes for its own. Their addresses are in their subscriptions.
func (r *Rebalance) excerpt(as *Assignment, member int) *Assignment {
	excerpt := &Assignment{Format: 2, Fingerprint: as.Fingerprint, Members: len(as.Peers)}
	owned := r.subscriptions[member].Owned
	for i, p := range as.Peers {
		if i == member || slices.ContainsFunc(p.Active, func(task int) bool { return slices.Contains(owned, task) }) {
			excerpt.Peers = append(excerpt.Peers, Peer{Name: p.Name, Token: p.Token, Share: p.Share})
		}
	}
	return excerpt
}

// decide gives tasks only to the members that have the leader's own fingerprint, and
// only once the others have let go of theirs.
func (r *Rebalance) decide() *Assignment {
	as := &Assignment{Format: 1, Fingerprint: r.Fingerprint}
	var alike []int
	var members []assign.Member
	for i, sub := range r.subscriptions {
		as.Peers = append(as.Peers, Peer{ID: sub.ID, Name: sub.Name, URL: sub.URL, Token: sub.Token})
		if sub.Fingerprint == r.Fingerprint {
			alike, members = append(alike, i), append(members, sub.Member)
		}
	}
	if slices.ContainsFunc(r.subscriptions, func(sub Subscription) bool { return sub.Fingerprint != r.Fingerprint && len(sub.Owned) > 0 }) {
		return as
	}
	var units []assign.Unit
	for _, id := range r.TaskIDs {
		if id.Partition == 0 {
			units = append(units, assign.Unit{Stateful: len(id.Stores) > 0})
		}
		units[len(units)-1].Tasks++
	}
	for i, share := range assign.Assign(units, members, r.settings) {
		as.Peers[alike[i]].Share = share
	}
	return as
}
