package membership

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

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

const describeTimeout = 10 * time.Second

// Peers returns all the members, as of an assignment or a later one. Fetching them
// goes on when ctx ends, for the next call.
func (g *Membership) Peers(ctx context.Context, as *group.Assignment) ([]group.Peer, error) {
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

func (g *Membership) describe() ([]group.Peer, error) {
	ctx, cancel := context.WithTimeout(g.session.Context(), describeTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.env.Plan.Application}
	resp, err := req.RequestWith(ctx, g.env.Cluster.Raw)
	switch {
	case err != nil:
		return nil, err
	case len(resp.Groups) == 1 && resp.Groups[0].ErrorCode != 0:
		return nil, kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	case len(resp.Groups) != 1 || resp.Groups[0].State != "Stable":
		return nil, group.ErrRebalancing
	}
	return group.PeersOf(resp.Groups[0].Members, g.env.Plan.Fingerprint), nil
}

// FenceDeparted aborts the open transactions of instances that have left the group. They
// could never commit, but would hold up restores and readers until they timed out.
// So a failure here only costs time.
func (g *Membership) FenceDeparted() {
	ctx := g.session.Context()
	listed, _ := g.env.Cluster.ListTransactions(ctx, nil, []string{"Ongoing"})
	as, _ := g.Current()
	if as == nil || !g.InGroup() || len(listed) == 0 {
		return
	}
	peers, err := g.Peers(ctx, as)
	if err != nil {
		return // The owner of the first task tries again.
	}
	for id := range listed {
		instance, ours := txn.InstanceOf(g.env.Plan.Application, id)
		if !ours || instance == g.options.ID || slices.ContainsFunc(peers, func(p group.Peer) bool { return p.ID == instance }) {
			continue
		}
		if err := g.env.Cluster.AbortTransaction(ctx, id); err != nil && ctx.Err() == nil {
			g.env.Logger.Warn("cannot abort the transaction of an instance that has left, so it has to time out", "transactional_id", id, "cause", err)
		}
	}
}
