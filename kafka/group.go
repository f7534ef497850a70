package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/assign"
)

// groupFormat is the version of what members and their leader tell each other.
// Readers ignore fields that they do not know, and a leader writes no member a
// later version than its own, so releases can be mixed. Version 2 adds the
// assignment that lists only some peers.
const groupFormat = 2

// The broker keeps every member's bid and assignment in one record, of at most
// 1 MiB by default. These keep a thousand members within that.
const (
	// peersBytes is the most that the assignments may take if each lists all peers.
	peersBytes = 256 << 10

	// topicsBytes bounds the names in a bid, unless the group is known to be small.
	// They are only for Kafka's tools, and to keep the group's offsets from expiring:
	// the progress topic has the positions.
	topicsBytes = 160
)

// A bid is what a member says of itself when it joins.
type bid struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Name   string `json:"name"` // its InstanceID, or else its ID
	URL    string `json:"url,omitempty"`
	Shape  string `json:"shape"`

	// Token differs each time: a broker starts no rebalance for a repeated bid.
	Token string `json:"token"`
	assign.Member
}

// An assignment is the leader's answer.
type assignment struct {
	Format int    `json:"format"`
	Shape  string `json:"shape"`
	Peers  []peer `json:"peers"`

	// Members is set in a large group. Peers then has only the receiver, and any
	// who are given tasks that it claims. [group.peers] has the rest.
	Members int `json:"members,omitempty"`

	// These are the receiver's own.
	member     string
	generation int32
	mine       assign.Share

	// inherited says that it answers the bid of an earlier session, which may have
	// been through a cut of this generation.
	inherited bool

	// gaps counts the times that it has missed a generation, in which another may
	// have had its tasks.
	gaps int
}

type peer struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	URL   string `json:"url,omitempty"`
	Token string `json:"token"`
	assign.Share
}

// A group is a session's membership. Its client reads nothing: it is told of no
// partitions, so that a rebalance never disturbs a task that stays.
type group struct {
	s      *session
	hangUp context.CancelFunc

	mu      sync.Mutex
	client  *kgo.Client
	claims  map[int]bool // the tasks that nobody else may be given
	latest  *assignment
	changed chan struct{} // closed and replaced with latest
	token   string        // of the last bid
	heard   time.Time     // when the last heartbeat that was answered set out

	directory directory
}

func (s *session) join() (*group, error) {
	ctx, hangUp := context.WithCancel(context.Background())
	g := &group{s: s, hangUp: hangUp, claims: map[int]bool{}, changed: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	var err error
	g.client, err = s.cfg.newClient(
		[]kgo.Opt{kgo.HeartbeatInterval(min(s.cfg.SessionTimeout/4, 250*time.Millisecond))},
		kgo.ConsumerGroup(s.application), kgo.ConsumeTopics(s.subscription()...), kgo.Balancers(g), kgo.DisableAutoCommit(),
		// Every member is static, so that a restart need not wait for its old self to expire.
		kgo.InstanceID(s.staticID()), kgo.SessionTimeout(s.cfg.SessionTimeout), kgo.WithHooks(g), kgo.WithContext(ctx),
	)
	return g, err
}

// close gives a join that is under way a moment to end. It could otherwise last until
// the brokers came back, or a member that has died timed out.
func (g *group) close() {
	defer g.hangUp()
	defer time.AfterFunc(time.Second, g.hangUp).Stop()
	if g.client != nil {
		g.client.Close()
	}
}

// current returns the latest assignment, or nil, and a channel that is closed at the next.
func (g *group) current() (*assignment, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.latest, g.changed
}

// present reports whether the broker must still be counting this member in.
func (g *group) present() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.heard) < g.s.cfg.SessionTimeout
}

// rejoin sends a fresh bid.
func (g *group) rejoin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.client.ForceRebalance()
}

// release lets go of the tasks that as leaves out, none of which is running, unless
// a later assignment has given them back.
func (g *group) release(as *assignment) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.claims)
	maps.DeleteFunc(g.claims, func(task int, _ bool) bool {
		return !slices.Contains(as.mine.Active, task) && !slices.Contains(g.latest.mine.Active, task)
	})
	if len(g.claims) < before {
		g.client.ForceRebalance()
	}
}

func (*group) ProtocolName() string { return "millrace" }

func (*group) IsCooperative() bool { return true }

func (g *group) JoinGroupMetadata(topics []string, _ map[string][]int32, _ int32) []byte {
	b := bid{Format: groupFormat, ID: g.s.id, Name: g.s.staticID(), URL: g.s.advertised(), Shape: g.s.shape, Token: g.s.token()}
	b.Copies, b.Ready = g.s.copies()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.token, b.Owned = b.Token, slices.Sorted(maps.Keys(g.claims)); g.latest != nil {
		b.Since = g.latest.generation
	}
	if g.latest == nil || g.latest.Members > 0 {
		topics = someTopics(topics)
	}
	return b.encode(topics)
}

func (b bid) encode(topics []string) []byte {
	metadata := kmsg.NewConsumerMemberMetadata()
	metadata.Topics = topics
	metadata.UserData, _ = json.Marshal(b)
	return metadata.AppendTo(nil)
}

// someTopics picks at random, so that the members between them name all.
func someTopics(topics []string) (some []string) {
	size := 0
	for _, i := range rand.Perm(len(topics)) {
		if size += len(topics[i]); size > topicsBytes && len(some) > 0 {
			break
		}
		some = append(some, topics[i])
	}
	slices.Sort(some)
	return some
}

func (g *group) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	as, ok := readAssignment(data)
	if !ok {
		g.client.ForceRebalance() // Its former self was never given one.
		return nil, nil           // An error would end the membership.
	}
	as.member, as.generation = g.client.GroupMetadata()
	if err := g.accept(as); err != nil {
		g.s.fail(err)
		return nil, nil // The session ends with it.
	}
	g.latest, g.heard = as, time.Now()
	close(g.changed)
	g.changed = make(chan struct{})
	g.s.mail.ring()
	return nil, nil
}

func (g *group) accept(as *assignment) error {
	if as.Format > groupFormat {
		return fmt.Errorf("the group's leader speaks group format %d, and this release knows up to %d; upgrade Millrace", as.Format, groupFormat)
	}
	if last := g.latest; last != nil {
		if as.gaps = last.gaps; as.generation > last.generation+1 {
			as.gaps++
		}
		if as.member != last.member && len(g.claims) > 0 {
			return errLost
		}
	}
	for _, p := range as.Peers {
		switch mine := p.Name == g.s.staticID(); {
		case !mine && len(g.claims) > 0 && len(p.Active) > 0 && as.Shape != g.s.shape,
			!mine && slices.ContainsFunc(p.Active, func(task int) bool { return g.claims[task] }):
			return errLost
		case mine && as.Shape == g.s.shape:
			as.mine = p.Share
		}
	}
	// A static member that restarts is handed the answer to an old bid.
	if as.inherited = !slices.ContainsFunc(as.Peers, func(p peer) bool { return p.Token == g.token }); as.inherited {
		if as.Members > 0 && len(g.claims) > 0 {
			return errLost // The leader has not seen these claims, and may have left out a rival.
		}
		g.client.ForceRebalance()
	}
	for _, task := range as.mine.Active {
		g.claims[task] = true
	}
	return nil
}

func (g *group) OnGroupManageError(err error) {
	switch {
	case hopeless(err):
		g.s.fail(g.s.cfg.explain("join its group", err))
	case errors.Is(err, kerr.UnknownMemberID):
		g.s.fail(errLost)
	case !errors.Is(err, context.Canceled):
		g.s.cfg.Logger.Warn("lost touch with the consumer group, and will join it again", "cause", err)
	}
}

func (g *group) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == int16(kmsg.Heartbeat) && e2e.Err() == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.heard = time.Now().Add(-e2e.DurationE2E())
	}
}
