package route

import (
	"context"
	"errors"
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

// partitionOf returns the partition that a key's hash gives.
func (rr *routedRequest) partitionOf(key []byte) (int, error) {
	s := rr.store
	k, _, err := DecodeKey(s.Key, key)
	if err != nil {
		return 0, err
	}
	return int(s.Key.PartitionIn(rr.assignment.KeyFormats[s.stage], k) % uint32(rr.partitions)), nil
}

// partitionsFor returns the partitions that may have rows of q's Span.
func (rr *routedRequest) partitionsFor(q *wire.Request) (partitions []int, err error) {
	switch s := rr.store; {
	case s.Placement == queryable.Replicated:
		return []int{anyPartition}, nil
	case s.Placement == queryable.Hashed && isOneKey(q.Span):
		partition, err := rr.partitionOf(q.Low)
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

// forPeer returns q as it goes to another instance, for some of its partitions.
func (rr *routedRequest) forPeer(q wire.Request, to *job.Instance, partitions ...int) wire.Request {
	q.For = wire.Identity{Application: rr.assignment.Application, Instance: to.ID}
	q.Partitions, q.Expect, q.JSON = partitions, nil, false
	return q
}

// checkIdentity refuses a request that was meant for another instance.
func (r *Router) checkIdentity(want wire.Identity) error {
	if want == (wire.Identity{}) {
		return nil
	}
	assignment, _ := r.host.Assignment() // until it is known, the application will do
	own := wire.Identity{Application: assignment.Application, Instance: want.Instance}
	if i := slices.IndexFunc(assignment.Instances, func(in job.Instance) bool { return in.Self }); i >= 0 {
		own.Instance = assignment.Instances[i].ID
	}
	if own != want {
		return wire.Errorf(wire.Unavailable, "the address of instance %s of %q leads to instance %s of %q; unless the first has just stopped, give each its own Addr or URL",
			want.Instance, want.Application, own.Instance, own.Application)
	}
	return nil
}

// checkAddress says why another instance's address is of no use to this one.
func checkAddress(in *job.Instance, assignment job.Assignment) error {
	switch {
	case in.URL == "":
		return wire.Errorf(wire.Unavailable, "instance %s has a partition that the query needs, but has advertised no address; call query.Listen on every instance", in.ID)
	case slices.ContainsFunc(assignment.Instances, func(own job.Instance) bool { return own.Self && own.URL == in.URL }):
		return wire.Errorf(wire.Unavailable, "instance %s has a partition that the query needs, but has advertised this one's address, %s; unless it has just stopped, give each its own Addr or URL that the others can reach", in.ID, in.URL)
	}
	return nil
}

// peerError keeps what is wrong between two instances from being blamed on the client.
func peerError(in *job.Instance, err error) error {
	switch {
	case errors.Is(err, wire.ErrDenied):
		return wire.Errorf(wire.Internal, "instance %s has refused this one (%s); give all instances the same Token and TLS authorities", in.ID, wire.Classify(err).Message)
	case errors.Is(err, wire.ErrUnknownStore):
		return wire.Errorf(wire.Unavailable, "instance %s runs a topology without the store; try again once all run the same", in.ID)
	}
	return err
}
