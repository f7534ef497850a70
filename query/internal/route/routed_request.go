package route

import (
	"context"
	"slices"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A routedRequest is the routing of one request: its store, and where the store's
// partitions were when the request began.
type routedRequest struct {
	*Router
	store      *Store
	assignment job.Assignment
	partitions int
}

// anyPartition stands for any copy of a replicated store.
const anyPartition = -1

// A replicaAddress names a copy of a partition, and the instance that has it.
type replicaAddress struct {
	*job.Instance
	partition int
}

// replicas returns the active copies of a partition and, if asked, its standbys.
// In each list this instance comes first.
func (s *Store) replicas(assignment job.Assignment, partition int, standbys bool) (active, standby []replicaAddress) {
	add := func(to []replicaAddress, in *job.Instance, tasks []job.TaskID) []replicaAddress {
		i := slices.IndexFunc(tasks, func(id job.TaskID) bool {
			return id.Stage == s.stage && (id.Partition == partition || partition == anyPartition)
		})
		switch {
		case i < 0:
			return to
		case in.Self && to != nil:
			return slices.Insert(to, 0, replicaAddress{in, tasks[i].Partition})
		}
		return append(to, replicaAddress{in, tasks[i].Partition})
	}
	for i := range assignment.Instances {
		in := &assignment.Instances[i]
		if active = add(active, in, in.Active); standbys {
			standby = add(standby, in, in.Standby)
		}
	}
	return active, standby
}

// readPartition answers q from one partition, wherever that is or comes to be.
func (rr *routedRequest) readPartition(ctx context.Context, partition int, q *wire.Request) (p *wire.Page, err error) {
	assignment, fresh := rr.assignment, true
	err = retry(ctx, rr.retryFor, func() (err error) {
		if !fresh {
			if assignment, err = rr.host.Assignment(); err != nil {
				return err
			}
		}
		fresh = false
		replicas, standbys := rr.store.replicas(assignment, partition, q.TakesStandby())
		if replicas = append(replicas, standbys...); len(replicas) == 0 {
			return rr.unassigned(partition)
		}
		for i, replica := range replicas {
			if p, err = rr.readReplica(ctx, replica, q, i+1 < len(replicas)); err == nil || !wire.Classify(err).Retryable {
				break
			}
		}
		return err
	})
	return p, err
}

func (rr *routedRequest) unassigned(partition int) error {
	return wire.Errorf(wire.Unavailable, "no instance has partition %d of store %q just now; try again", max(partition, 0), rr.store.Name)
}

func (rr *routedRequest) readReplica(ctx context.Context, replica replicaAddress, q *wire.Request, hasFallback bool) (*wire.Page, error) {
	if hasFallback && q.TakesStandby() {
		// A replica that does not respond must leave the others time to answer.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rr.timeout/10)
		defer cancel()
	}
	if replica.Self {
		return rr.readLocal(ctx, rr.store, replica.partition, q)
	}
	if err := checkAddress(replica.Instance, rr.assignment); err != nil {
		return nil, err
	}
	p, err := rr.peers.Read(ctx, replica.URL, rr.forPeer(*q, replica.Instance, replica.partition))
	return p, peerError(replica.Instance, err)
}

// partitionsFor returns the partitions that may have rows of q's Span.
func (rr *routedRequest) partitionsFor(q *wire.Request) (partitions []int, err error) {
	switch s := rr.store; {
	case s.Placement == queryable.Replicated:
		return []int{anyPartition}, nil
	case s.Placement == queryable.Hashed && isOneKey(q.Span):
		partition, err := s.partitionOf(q.Low, rr.partitions)
		return []int{partition}, err
	}
	for p := range rr.partitions {
		if q.Local {
			if active, _ := rr.store.replicas(rr.assignment, p, false); len(active) == 0 || !active[0].Self {
				continue
			}
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}
