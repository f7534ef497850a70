package kafka

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
)

// A round is one rebalance, as its leader sees it.
type round struct {
	*layout
	settings assign.Settings
	members  []string
	bids     []bid
}

func (g *group) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	cfg := g.s.cfg
	r := &round{layout: g.s.layout, settings: assign.Settings{Standbys: cfg.Standbys, MaxWarmups: cfg.MaxWarmups, AcceptableLag: cfg.AcceptableLag}}
	for _, m := range members {
		r.members, r.bids = append(r.members, m.MemberID), append(r.bids, readBid(m.ProtocolMetadata))
	}
	return r, nil, nil
}

func readBid(data []byte) (b bid) {
	var metadata kmsg.ConsumerMemberMetadata
	if metadata.ReadFrom(data) != nil || json.Unmarshal(metadata.UserData, &b) != nil {
		return bid{Format: groupFormat} // With no shape, it is given nothing.
	}
	return b
}

func readAssignment(data []byte) (_ *assignment, ok bool) {
	as := new(assignment)
	var outer kmsg.ConsumerMemberAssignment
	return as, outer.ReadFrom(data) == nil && json.Unmarshal(outer.UserData, as) == nil
}

func (r *round) Balance(map[string]int32) kgo.IntoSyncAssignment { return r }

func (r *round) IntoSyncAssignment() (answers []kmsg.SyncGroupRequestGroupAssignment) {
	as := r.decide()
	whole, _ := json.Marshal(as)
	for i, member := range r.members {
		outer := kmsg.ConsumerMemberAssignment{UserData: whole}
		if len(whole)*len(r.members) > peersBytes && r.bids[i].Format > 1 {
			outer.UserData, _ = json.Marshal(r.excerpt(as, i))
		} else {
			outer.Topics = r.partitionsOf(as.Peers[i])
		}
		answers = append(answers, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: outer.AppendTo(nil)})
	}
	return answers
}

// partitionsOf is only for Kafka's tools to show.
func (r *round) partitionsOf(p peer) (topics []kmsg.ConsumerMemberAssignmentTopic) {
	var places []place
	for _, task := range p.Active {
		places = append(places, r.owns(r.slots[task])...)
	}
	for topic, partitions := range byTopic(places) {
		topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
	}
	return topics
}

// excerpt returns what one member of a large group has to know: its share, and who
// has any task that it takes for its own. Their addresses are in their bids.
func (r *round) excerpt(as *assignment, member int) *assignment {
	part := &assignment{Format: 2, Shape: as.Shape, Members: len(as.Peers)}
	owned := r.bids[member].Owned
	for i, p := range as.Peers {
		if i == member || slices.ContainsFunc(p.Active, func(task int) bool { return slices.Contains(owned, task) }) {
			part.Peers = append(part.Peers, peer{Name: p.Name, Token: p.Token, Share: p.Share})
		}
	}
	return part
}

// decide gives tasks only to the members that have the leader's own shape, and
// only once the others have let go of theirs.
func (r *round) decide() *assignment {
	as := &assignment{Format: 1, Shape: r.shape}
	var alike []int
	var members []assign.Member
	for i, b := range r.bids {
		as.Peers = append(as.Peers, peer{ID: b.ID, Name: b.Name, URL: b.URL, Token: b.Token})
		if b.Shape == r.shape {
			alike, members = append(alike, i), append(members, b.Member)
		}
	}
	if slices.ContainsFunc(r.bids, func(b bid) bool { return b.Shape != r.shape && len(b.Owned) > 0 }) {
		return as
	}
	var units []assign.Unit
	for _, s := range r.slots {
		if s.partition == 0 {
			units = append(units, assign.Unit{Stateful: len(s.stores) > 0})
		}
		units[len(units)-1].Tasks++
	}
	for i, share := range assign.Assign(units, members, r.settings) {
		as.Peers[alike[i]].Share = share
	}
	return as
}
