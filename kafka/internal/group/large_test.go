package group

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// largeGroup returns the subscriptions of so many members, with the names of pods. Each runs a
// task of three subtopologies with state, and keeps a standby of each.
func largeGroup(n int) (leader *plan.Partitioned, members []kmsg.JoinGroupResponseMember) {
	pp := &plan.Partitioned{Fingerprint: "0123456789abcdef", Physical: &plan.Physical{Application: "payments-fraud-detection"}}
	for range 3 {
		sub := &plan.Subtopology{Stores: make([]plan.Store, 1)}
		for p := range n {
			pp.TaskIDs = append(pp.TaskIDs, plan.TaskID{Subtopology: sub, Number: len(pp.TaskIDs), Partition: p})
		}
	}
	var topics []string
	for i := range 20 {
		topics = append(topics, fmt.Sprint(pp.Application, "-some-store-", i, "-repartition"))
	}
	for i := range n {
		name := fmt.Sprint(pp.Application, "-", i)
		sub := Subscription{
			Format: format, ID: fmt.Sprintf("%016d", i), Name: name, URL: "https://" + name + ".payments.svc.cluster.local:7070",
			Fingerprint: pp.Fingerprint, Token: fmt.Sprintf("%08d.1z", i), Member: assign.Member{Since: 100, Copies: map[int]int64{}},
		}
		for subtopology := range 3 {
			own, next := subtopology*n+i, subtopology*n+(i+1)%n
			sub.Owned, sub.Ready = append(sub.Owned, own), append(sub.Ready, own, next)
			sub.Copies[own], sub.Copies[next] = 1e10, 1e10
		}
		members = append(members, kmsg.JoinGroupResponseMember{MemberID: name + "-0f8fad5b-d9cb-469f-a165-70867728950e", ProtocolMetadata: sub.encode(someTopics(topics, sub.Token))})
	}
	return pp, members
}

func balance(leader *plan.Partitioned, members []kmsg.JoinGroupResponseMember) (*Assignment, []kmsg.SyncGroupRequestGroupAssignment) {
	r := NewRebalance(leader, assign.Settings{Standbys: 1, MaxWarmups: 2, AcceptableLag: 10_000}, members)
	return r.decide(), r.IntoSyncAssignment()
}

// receive returns a member with a subscription's name and claims, and what it makes of an answer.
func receive(leader *plan.Partitioned, m kmsg.JoinGroupResponseMember, answer kmsg.SyncGroupRequestGroupAssignment) (*Assignment, error) {
	sub := readSubscription(m.ProtocolMetadata)
	self := NewMember(sub.Name, leader.Fingerprint)
	self.token = sub.Token
	for _, task := range sub.Owned {
		self.claims[task] = true
	}
	as, _ := ReadAssignment(answer.MemberAssignment)
	return as, self.Accept(as)
}

func TestAThousandMembersFitInTheBrokersRecord(t *testing.T) {
	for _, n := range []int{10, 30, 120, 1000} {
		leader, members := largeGroup(n)
		whole, answers := balance(leader, members)
		var described []kmsg.DescribeGroupsResponseGroupMember
		var record kmsg.GroupMetadataValue
		for i, m := range members {
			as, err := receive(leader, m, answers[i])
			if err != nil || as.Size() != n || len(as.Own.Active) != 3 || !reflect.DeepEqual(as.Own, whole.Peers[i].Share) {
				t.Fatalf("member %d of %d got %+v, %v", i, n, as, err)
			}
			described = append(described, kmsg.DescribeGroupsResponseGroupMember{ProtocolMetadata: m.ProtocolMetadata, MemberAssignment: answers[i].MemberAssignment})
			record.Members = append(record.Members, kmsg.GroupMetadataValueMember{
				MemberID: m.MemberID, InstanceID: &whole.Peers[i].Name, ClientID: leader.Application, ClientHost: "/100.100.100.100",
				Subscription: m.ProtocolMetadata, Assignment: answers[i].MemberAssignment,
			})
		}
		record.Version = 3
		size := len(record.AppendTo(nil))
		if t.Logf("%d members take %d bytes", n, size); size > 1<<20 {
			t.Errorf("that is over 1 MiB")
		}
		if !reflect.DeepEqual(PeersOf(described, whole.Fingerprint), whole.Peers) {
			t.Errorf("the description of %d members is not the leader's", n)
		}
	}
}

func TestALargeGroupWithAnOldMemberAndAStaleOne(t *testing.T) {
	leader, members := largeGroup(60)
	old, stale := readSubscription(members[0].ProtocolMetadata), readSubscription(members[1].ProtocolMetadata)
	old.Format = 1
	stale.Since, stale.Owned = 1, append(stale.Owned, 2)
	members[0].ProtocolMetadata, members[1].ProtocolMetadata = old.encode(nil), stale.encode(nil)
	whole, answers := balance(leader, members)
	if as, err := receive(leader, members[0], answers[0]); err != nil || as.Format != 1 || !reflect.DeepEqual(as.Peers, whole.Peers) {
		t.Errorf("a member that knows only format 1 got %+v, %v", as, err)
	}
	if as, err := receive(leader, members[1], answers[1]); !admin.IsRetriable(err) || as.Members == 0 || !slices.Contains(whole.Peers[2].Active, 2) {
		t.Errorf("a member whose task another has got %+v, %v", as, err)
	}
}
