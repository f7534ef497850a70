package kafka

import (
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// fence aborts the open transactions of instances that have left the group. They
// could never commit, but would hold up restores and readers until they timed out.
// So a failure here only costs time.
func (s *session) fence() error {
	listed, _ := s.cluster.ListTransactions(s.ctx, nil, []string{"Ongoing"})
	as, _ := s.group.current()
	if as == nil || !s.group.inGroup() || len(listed) == 0 {
		return nil
	}
	peers, err := s.group.peers(s.ctx, as)
	if err != nil {
		return nil //nolint:nilerr // The owner of the first task tries again.
	}
	for id := range listed {
		instance, ours := strings.CutPrefix(id, txn.ID(s.Application, ""))
		if !ours || !txn.InstanceID.MatchString(instance) || instance == s.id || slices.ContainsFunc(peers, func(p group.Peer) bool { return p.ID == instance }) {
			continue
		}
		if err := s.cluster.AbortTransaction(s.ctx, id); err != nil && s.ctx.Err() == nil {
			s.cfg.Logger.Warn("cannot abort the transaction of an instance that has left, so it has to time out", "transactional_id", id, "cause", err)
		}
	}
	return nil
}
