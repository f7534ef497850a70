package kafka

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func leaderOf(t *testing.T, bids ...string) (*group, *assignment) {
	t.Helper()
	u := &unit{name: "unit"}
	s := &session{run: &run{App: new(App), id: "old"}, layout: &layout{shape: "same", slots: []slot{{u, 0, 0}, {u, 1, 1}}}}
	g := &group{s: s, claims: map[int]bool{}, token: "token"}
	var members []kmsg.JoinGroupResponseMember
	for _, bid := range bids {
		metadata := kmsg.ConsumerMemberMetadata{UserData: []byte(bid)}
		members = append(members, kmsg.JoinGroupResponseMember{ProtocolMetadata: metadata.AppendTo(nil)})
	}
	balancer, _, err := g.MemberBalancer(members)
	if err != nil {
		t.Fatal(err)
	}
	return g, balancer.(*round).decide()
}

const oldBid = `{"format":1,"id":"old","name":"old","shape":"same","token":"token","owned":[0],"since":4}`

func TestAMemberOfALaterReleaseGetsItsShareInTheOldFormat(t *testing.T) {
	g, as := leaderOf(t, oldBid, `{"format":3,"id":"new","name":"new","shape":"same","token":"t","rack":{"zone":"b"}}`, "garbage")
	got, _ := json.Marshal(as)
	const want = `{"format":1,"shape":"same","peers":[{"id":"old","name":"old","token":"token","active":[0]},{"id":"new","name":"new","token":"t","active":[1]},{"id":"","name":"","token":""}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	as.Format = 3
	if err := g.accept(as); err == nil || !strings.Contains(err.Error(), "group format 3") {
		t.Errorf("got %v", err)
	}
}

func TestNobodyGetsATaskWhileAnotherTopologyOwnsOne(t *testing.T) {
	_, as := leaderOf(t, oldBid, `{"format":1,"id":"new","shape":"other","owned":[5]}`)
	for _, p := range as.Peers {
		if len(p.Active) > 0 {
			t.Errorf("%+v", as.Peers)
		}
	}
}

func TestAMemberNoticesThatItMayHaveLostItsTasks(t *testing.T) {
	g, as := leaderOf(t, oldBid)
	g.latest, g.claims[0] = &assignment{member: "m", generation: 4}, true
	if as.member, as.generation = "m", 6; g.accept(as) != nil || as.gaps != 1 {
		t.Errorf("a missed generation left %d gaps", as.gaps)
	}
	if as.member = "another"; !isPassing(g.accept(as)) {
		t.Error("it kept its tasks under a new member id")
	}
	if as.member, as.Peers[0].Name = "m", "rival"; !isPassing(g.accept(as)) {
		t.Error("it kept a task that another was given")
	}
}

func TestARestartedInstanceWaitsOutACutThatStops(t *testing.T) {
	s := &session{run: &run{ledger: newLedger("progress")}}
	for _, test := range []struct {
		cut       string
		inherited bool
		want      bool
	}{
		{`{"generation":4,"hold":true}`, true, true},
		{`{"generation":4,"hold":true,"outcome":"stop"}`, true, true},
		{`{"generation":4,"hold":true}`, false, false},
		{`{"generation":3,"hold":true}`, true, false},
		{`{"generation":4,"hold":true,"outcome":"resume"}`, true, false},
		{`{"generation":4}`, true, false},
	} {
		s.ledger.documents[cutKey] = []byte(test.cut)
		if got := s.holds(&assignment{generation: 4, inherited: test.inherited}); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
