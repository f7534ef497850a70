package route

import (
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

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
