package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/millrace-streams/millrace/internal/assign"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
)

// A membership is a session's link to the group. Its client reads nothing: it is told
// of no partitions, so that a rebalance never disturbs a task that stays.
type membership struct {
	s          *session
	disconnect context.CancelFunc

	mu            sync.Mutex
	client        *kgo.Client
	self          *group.Member
	changed       chan struct{} // closed and replaced at each assignment
	lastHeartbeat time.Time     // when the last heartbeat that was answered set out

	directory directory
}

func (s *session) join() (*membership, error) {
	ctx, disconnect := context.WithCancel(context.Background())
	g := &membership{s: s, disconnect: disconnect, self: group.NewMember(s.staticID(), s.Fingerprint), changed: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	var err error
	g.client, err = s.cfg.client.NewClient(
		[]kgo.Opt{kgo.HeartbeatInterval(min(s.cfg.SessionTimeout/4, 250*time.Millisecond))},
		kgo.ConsumerGroup(s.Application), kgo.ConsumeTopics(s.SubscribedTopics()...), kgo.Balancers(g), kgo.DisableAutoCommit(),
		// Every member is static, so that a restart need not wait for its old self to expire.
		kgo.InstanceID(s.staticID()), kgo.SessionTimeout(s.cfg.SessionTimeout), kgo.WithHooks(g), kgo.WithContext(ctx),
	)
	return g, err
}

// close gives a join that is under way a moment to end. It could otherwise last until
// the brokers came back, or a member that has died timed out.
func (g *membership) close() {
	defer g.disconnect()
	defer time.AfterFunc(time.Second, g.disconnect).Stop()
	if g.client != nil {
		g.client.Close()
	}
}

// current returns the latest assignment, or nil, and a channel that is closed at the next.
func (g *membership) current() (*group.Assignment, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.self.Latest, g.changed
}

// inGroup reports whether the broker must still be counting this member in.
func (g *membership) inGroup() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.lastHeartbeat) < g.s.cfg.SessionTimeout
}

// rejoin sends a fresh subscription.
func (g *membership) rejoin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.client.ForceRebalance()
}

// release lets go of the tasks that as leaves out, none of which is running, unless
// a later assignment has given them back.
func (g *membership) release(as *group.Assignment) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.self.Release(as) {
		g.client.ForceRebalance()
	}
}

func (*membership) ProtocolName() string { return "millrace" }

func (*membership) IsCooperative() bool { return true }

func (g *membership) JoinGroupMetadata(topics []string, _ map[string][]int32, _ int32) []byte {
	sub := group.Subscription{ID: g.s.id, URL: g.s.advertised(), Token: g.s.token()}
	sub.Copies, sub.Ready = g.s.copies()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.self.Subscribe(sub, topics)
}

func (g *membership) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	as, ok := group.ReadAssignment(data)
	if !ok {
		g.client.ForceRebalance() // Its former self was never given one.
		return nil, nil           // An error would end the membership.
	}
	as.MemberID, as.Generation = g.client.GroupMetadata()
	if err := g.self.Accept(as); err != nil {
		g.s.fail(err)
		return nil, nil // The session ends with it.
	}
	if as.Stale {
		g.client.ForceRebalance()
	}
	g.self.Latest, g.lastHeartbeat = as, time.Now()
	close(g.changed)
	g.changed = make(chan struct{})
	g.s.mail.wake()
	return nil, nil
}

func (g *membership) OnGroupManageError(err error) {
	switch {
	case admin.IsFatal(err):
		g.s.fail(g.s.cfg.client.Explain("join its group", err))
	case errors.Is(err, kerr.UnknownMemberID):
		g.s.fail(group.ErrLost)
	case !errors.Is(err, context.Canceled):
		g.s.cfg.Logger.Warn("lost touch with the consumer group, and will join it again", "cause", err)
	}
}

func (g *membership) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == int16(kmsg.Heartbeat) && e2e.Err() == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.lastHeartbeat = time.Now().Add(-e2e.DurationE2E())
	}
}

func (g *membership) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	cfg := g.s.cfg
	settings := assign.Settings{Standbys: cfg.Standbys, MaxWarmups: cfg.MaxWarmups, AcceptableLag: cfg.AcceptableLag}
	return group.NewRebalance(g.s.Partitioned, settings, members), nil, nil
}

// A directory has the members of a group that is too large to list in each
// assignment. They are fetched from the broker, when they are first needed.
type directory struct {
	fetching singleflight.Group
	known    atomic.Pointer[listedPeers]
}

type listedPeers struct {
	as    *group.Assignment
	peers []group.Peer
}

const (
	describeTimeout = 10 * time.Second

	// peersTimeout is how long a query or a health check waits for the directory.
	peersTimeout = 250 * time.Millisecond
)

var errRebalancing = errors.New("the group is rebalancing")

// peers returns all the members, as of an assignment or a later one. Fetching them
// goes on when ctx ends, for the next call.
func (g *membership) peers(ctx context.Context, as *group.Assignment) ([]group.Peer, error) {
	if as.Members == 0 {
		return as.Peers, nil
	}
	d := &g.directory
	fetch := func() (any, error) {
		peers, err := g.describe()
		if err == nil {
			d.known.Store(&listedPeers{as, peers})
		}
		return nil, err
	}
	for {
		if known := d.known.Load(); known != nil && known.as.Generation >= as.Generation {
			return known.peers, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case fetched := <-d.fetching.DoChan("", fetch):
			if fetched.Err != nil {
				return nil, fetched.Err
			}
		}
	}
}

func (g *membership) describe() ([]group.Peer, error) {
	ctx, cancel := context.WithTimeout(g.s.ctx, describeTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.s.Application}
	resp, err := req.RequestWith(ctx, g.s.cluster.Raw)
	switch {
	case err != nil:
		return nil, err
	case len(resp.Groups) == 1 && resp.Groups[0].ErrorCode != 0:
		return nil, kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	case len(resp.Groups) != 1 || resp.Groups[0].State != "Stable":
		return nil, errRebalancing
	}
	return group.PeersOf(resp.Groups[0].Members, g.s.Fingerprint), nil
}
