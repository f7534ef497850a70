package membership

import (
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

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
