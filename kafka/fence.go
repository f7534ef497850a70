package kafka

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fence aborts the open transactions of instances that have left the group. They
// could never commit, but would hold up restores and readers until they timed out.
// So a failure here only costs time.
func (s *session) fence() error {
	listed, _ := s.cluster.ListTransactions(s.ctx, nil, []string{"Ongoing"})
	as, _ := s.group.current()
	if as == nil || !s.group.present() || len(listed) == 0 {
		return nil
	}
	peers, err := s.group.peers(s.ctx, as)
	if err != nil {
		return nil //nolint:nilerr // The owner of the first task tries again.
	}
	for id := range listed {
		instance, ours := strings.CutPrefix(id, transactionalID(s.application, ""))
		if !ours || !instanceID.MatchString(instance) || instance == s.id || slices.ContainsFunc(peers, func(p peer) bool { return p.ID == instance }) {
			continue
		}
		if err := s.cluster.abort(s.ctx, id); err != nil && s.ctx.Err() == nil {
			s.cfg.Logger.Warn("cannot abort the transaction of an instance that has left, so it has to time out", "transactional_id", id, "cause", err)
		}
	}
	return nil
}

// abort ends the open transaction of a transactional id, and fences its producer.
func (c *cluster) abort(ctx context.Context, id string) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(c.cfg.TransactionTimeout.Milliseconds())
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if errors.Is(err, kerr.ConcurrentTransactions) {
		return nil // The abort is under way.
	}
	return err
}
