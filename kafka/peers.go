package kafka

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"
)

// A directory has the members of a group that is too large to list in each
// assignment. They are fetched from the broker, when they are first needed.
type directory struct {
	fetching singleflight.Group
	known    atomic.Pointer[listedPeers]
}

type listedPeers struct {
	as    *assignment
	peers []peer
}

const (
	describeTimeout = 10 * time.Second

	// peersPatience is how long a query or a health check waits for the directory.
	peersPatience = 250 * time.Millisecond
)

var errRebalancing = errors.New("the group is rebalancing")

func (as *assignment) size() int { return max(as.Members, len(as.Peers)) }

// peers returns all the members, as of an assignment or a later one. Fetching them
// goes on when ctx ends, for the next call.
func (g *group) peers(ctx context.Context, as *assignment) ([]peer, error) {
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
		if known := d.known.Load(); known != nil && known.as.generation >= as.generation {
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

func (g *group) describe() ([]peer, error) {
	ctx, cancel := context.WithTimeout(g.s.ctx, describeTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.s.application}
	resp, err := req.RequestWith(ctx, g.s.cluster.client)
	switch {
	case err != nil:
		return nil, err
	case len(resp.Groups) == 1 && resp.Groups[0].ErrorCode != 0:
		return nil, kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	case len(resp.Groups) != 1 || resp.Groups[0].State != "Stable":
		return nil, errRebalancing
	}
	return peersOf(resp.Groups[0].Members, g.s.shape), nil
}

// peersOf leaves out the tasks of another shape, whose numbers mean nothing here.
func peersOf(members []kmsg.DescribeGroupsResponseGroupMember, shape string) (peers []peer) {
	for _, m := range members {
		b := readBid(m.ProtocolMetadata)
		p := peer{ID: b.ID, Name: b.Name, URL: b.URL, Token: b.Token}
		if as, ok := readAssignment(m.MemberAssignment); ok && as.Shape == shape {
			if i := slices.IndexFunc(as.Peers, func(p peer) bool { return p.Name == b.Name }); i >= 0 {
				p.Share = as.Peers[i].Share
			}
		}
		peers = append(peers, p)
	}
	return peers
}
