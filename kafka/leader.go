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
		var metadata kmsg.ConsumerMemberMetadata
		var b bid
		if metadata.ReadFrom(m.ProtocolMetadata) != nil || json.Unmarshal(metadata.UserData, &b) != nil {
			b = bid{Format: groupFormat} // With no shape, it is given nothing.
		}
		r.members, r.bids = append(r.members, m.MemberID), append(r.bids, b)
	}
	return r, nil, nil
}

func (r *round) Balance(map[string]int32) kgo.IntoSyncAssignment { return r }

func (r *round) IntoSyncAssignment() (answers []kmsg.SyncGroupRequestGroupAssignment) {
	as := r.decide()
	data, _ := json.Marshal(as)
	for i, member := range r.members {
		// The partitions are only for Kafka's tools to show.
		var places []place
		for _, task := range as.Peers[i].Active {
			places = append(places, r.owns(r.slots[task])...)
		}
		outer := kmsg.ConsumerMemberAssignment{UserData: data}
		for topic, partitions := range byTopic(places) {
			outer.Topics = append(outer.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
		}
		answers = append(answers, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: outer.AppendTo(nil)})
	}
	return answers
}

// decide gives tasks only to the members that have the leader's own shape, and
// only once the others have let go of theirs.
func (r *round) decide() *assignment {
	as := &assignment{Format: groupFormat, Shape: r.shape}
	var alike []int
	var members []assign.Member
	for i, b := range r.bids {
		as.Format, as.Peers = min(as.Format, b.Format), append(as.Peers, peer{ID: b.ID, Name: b.Name, URL: b.URL, Token: b.Token})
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
