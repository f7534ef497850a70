package kafka

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
)

// crowd returns the bids of so many members, with the names of pods. Each runs a
// task of three units with state, and keeps a standby of each.
func crowd(n int) (leader *group, members []kmsg.JoinGroupResponseMember) {
	l := &layout{shape: "0123456789abcdef", blueprint: &blueprint{application: "payments-fraud-detection"}}
	for range 3 {
		u := &unit{stores: make([]store, 1)}
		for p := range n {
			l.slots = append(l.slots, slot{u, len(l.slots), p})
		}
	}
	var topics []string
	for i := range 20 {
		topics = append(topics, fmt.Sprint(l.application, "-some-store-", i, "-repartition"))
	}
	for i := range n {
		name := fmt.Sprint(l.application, "-", i)
		b := bid{
			Format: groupFormat, ID: fmt.Sprintf("%016d", i), Name: name, URL: "https://" + name + ".payments.svc.cluster.local:7070",
			Shape: l.shape, Token: fmt.Sprintf("%08d.1z", i), Member: assign.Member{Since: 100, Copies: map[int]int64{}},
		}
		for unit := range 3 {
			own, next := unit*n+i, unit*n+(i+1)%n
			b.Owned, b.Ready = append(b.Owned, own), append(b.Ready, own, next)
			b.Copies[own], b.Copies[next] = 1e10, 1e10
		}
		members = append(members, kmsg.JoinGroupResponseMember{MemberID: name + "-0f8fad5b-d9cb-469f-a165-70867728950e", ProtocolMetadata: b.encode(someTopics(topics))})
	}
	app := &App{cfg: Config{Standbys: 1, MaxWarmups: 2, AcceptableLag: 10_000, Logger: slog.Default()}}
	return &group{s: &session{run: &run{App: app}, layout: l}}, members
}

func balance(t *testing.T, leader *group, members []kmsg.JoinGroupResponseMember) (*assignment, []kmsg.SyncGroupRequestGroupAssignment) {
	t.Helper()
	balancer, _, err := leader.MemberBalancer(members)
	if err != nil {
		t.Fatal(err)
	}
	return balancer.(*round).decide(), balancer.(*round).IntoSyncAssignment()
}

// receive returns a member with a bid's name and claims, and what it makes of an answer.
func receive(leader *group, m kmsg.JoinGroupResponseMember, answer kmsg.SyncGroupRequestGroupAssignment) (*assignment, error) {
	b := readBid(m.ProtocolMetadata)
	g := &group{s: &session{run: &run{App: new(App), id: b.Name}, layout: leader.s.layout}, token: b.Token, claims: map[int]bool{}}
	for _, task := range b.Owned {
		g.claims[task] = true
	}
	as, _ := readAssignment(answer.MemberAssignment)
	return as, g.accept(as)
}

func TestAThousandMembersFitInTheBrokersRecord(t *testing.T) {
	for _, n := range []int{10, 30, 120, 1000} {
		leader, members := crowd(n)
		whole, answers := balance(t, leader, members)
		var described []kmsg.DescribeGroupsResponseGroupMember
		var record kmsg.GroupMetadataValue
		for i, m := range members {
			as, err := receive(leader, m, answers[i])
			if err != nil || as.size() != n || len(as.mine.Active) != 3 || !reflect.DeepEqual(as.mine, whole.Peers[i].Share) {
				t.Fatalf("member %d of %d got %+v, %v", i, n, as, err)
			}
			described = append(described, kmsg.DescribeGroupsResponseGroupMember{ProtocolMetadata: m.ProtocolMetadata, MemberAssignment: answers[i].MemberAssignment})
			record.Members = append(record.Members, kmsg.GroupMetadataValueMember{
				MemberID: m.MemberID, InstanceID: &whole.Peers[i].Name, ClientID: leader.s.application, ClientHost: "/100.100.100.100",
				Subscription: m.ProtocolMetadata, Assignment: answers[i].MemberAssignment,
			})
		}
		record.Version = 3
		size := len(record.AppendTo(nil))
		if t.Logf("%d members take %d bytes", n, size); size > 1<<20 {
			t.Errorf("that is over 1 MiB")
		}
		if !reflect.DeepEqual(peersOf(described, whole.Shape), whole.Peers) {
			t.Errorf("the description of %d members is not the leader's", n)
		}
	}
}

func TestALargeGroupWithAnOldMemberAndAStaleOne(t *testing.T) {
	leader, members := crowd(60)
	old, stale := readBid(members[0].ProtocolMetadata), readBid(members[1].ProtocolMetadata)
	old.Format = 1
	stale.Since, stale.Owned = 1, append(stale.Owned, 2)
	members[0].ProtocolMetadata, members[1].ProtocolMetadata = old.encode(nil), stale.encode(nil)
	whole, answers := balance(t, leader, members)
	if as, err := receive(leader, members[0], answers[0]); err != nil || as.Format != 1 || !reflect.DeepEqual(as.Peers, whole.Peers) {
		t.Errorf("a member that knows only format 1 got %+v, %v", as, err)
	}
	if as, err := receive(leader, members[1], answers[1]); !isPassing(err) || as.Members == 0 || !slices.Contains(whole.Peers[2].Active, 2) {
		t.Errorf("a member whose task another has got %+v, %v", as, err)
	}
}
