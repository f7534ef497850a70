package group

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

func leaderOf(subscriptions ...string) (*Member, *Assignment) {
	sub := &plan.Subtopology{Name: "unit"}
	pp := &plan.Partitioned{Fingerprint: "same", TaskIDs: []plan.TaskID{{Subtopology: sub, Number: 0, Partition: 0}, {Subtopology: sub, Number: 1, Partition: 1}}}
	self := NewMember("old", pp.Fingerprint)
	self.token = "token"
	var members []kmsg.JoinGroupResponseMember
	for _, subscription := range subscriptions {
		metadata := kmsg.ConsumerMemberMetadata{UserData: []byte(subscription)}
		members = append(members, kmsg.JoinGroupResponseMember{ProtocolMetadata: metadata.AppendTo(nil)})
	}
	return self, NewRebalance(pp, assign.Settings{}, members).decide()
}

const oldSubscription = `{"format":1,"id":"old","name":"old","shape":"same","token":"token","owned":[0],"since":4}`

func TestAMemberOfALaterReleaseGetsItsShareInTheOldFormat(t *testing.T) {
	self, as := leaderOf(oldSubscription, `{"format":3,"id":"new","name":"new","shape":"same","token":"t","rack":{"zone":"b"}}`, "garbage")
	got, _ := json.Marshal(as)
	const want = `{"format":1,"shape":"same","peers":[{"id":"old","name":"old","token":"token","active":[0]},{"id":"new","name":"new","token":"t","active":[1]},{"id":"","name":"","token":""}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	as.Format = 3
	if err := self.Accept(as); err == nil || !strings.Contains(err.Error(), "group format 3") {
		t.Errorf("got %v", err)
	}
}

func TestNobodyGetsATaskWhileAnotherTopologyOwnsOne(t *testing.T) {
	_, as := leaderOf(oldSubscription, `{"format":1,"id":"new","shape":"other","owned":[5]}`)
	for _, p := range as.Peers {
		if len(p.Active) > 0 {
			t.Errorf("%+v", as.Peers)
		}
	}
}

func TestAMemberNoticesThatItMayHaveLostItsTasks(t *testing.T) {
	self, as := leaderOf(oldSubscription)
	self.Latest, self.claims[0] = &Assignment{MemberID: "m", Generation: 4}, true
	if as.MemberID, as.Generation = "m", 6; self.Accept(as) != nil || as.Missed != 1 {
		t.Errorf("a missed generation left Missed at %d", as.Missed)
	}
	if as.MemberID = "another"; !admin.IsRetriable(self.Accept(as)) {
		t.Error("it kept its tasks under a new member id")
	}
	if as.MemberID, as.Peers[0].Name = "m", "rival"; !admin.IsRetriable(self.Accept(as)) {
		t.Error("it kept a task that another was given")
	}
}
