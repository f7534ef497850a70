package query

import (
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/host"
)

// An identity names an instance of an application. A layout may be out of date,
// and an address in it may since have passed to any other server.
type identity struct {
	Application string `json:"application"`
	Instance    string `json:"instance"`
}

// forPeer returns q as it goes to another instance, for some of its partitions.
func (e *errand) forPeer(q request, to *host.Instance, partitions ...int) request {
	q.For, q.Partitions, q.Expect, q.JSON = identity{e.layout.Application, to.ID}, partitions, nil, false
	return q
}

// answersFor refuses a request that was meant for another instance.
func (r *router) answersFor(meant identity) error {
	if meant == (identity{}) {
		return nil
	}
	layout, _ := r.host.Assignment() // until it is known, the application will do
	own := identity{layout.Application, meant.Instance}
	if i := slices.IndexFunc(layout.Instances, func(in host.Instance) bool { return in.Self }); i >= 0 {
		own.Instance = layout.Instances[i].ID
	}
	if own != meant {
		return fail(unavailable, "the address of instance %s of %q leads to instance %s of %q; unless the first has just stopped, give each its own Addr or URL",
			meant.Instance, meant.Application, own.Instance, own.Application)
	}
	return nil
}

// reachable says why another instance's address is of no use to this one.
func reachable(in *host.Instance, layout host.Assignment) error {
	switch {
	case in.URL == "":
		return fail(unavailable, "instance %s has a partition that the query needs, but has advertised no address; call query.Listen on every instance", in.ID)
	case slices.ContainsFunc(layout.Instances, func(own host.Instance) bool { return own.Self && own.URL == in.URL }):
		return fail(unavailable, "instance %s has a partition that the query needs, but has advertised this one's address, %s; unless it has just stopped, give each its own Addr or URL that the others can reach", in.ID, in.URL)
	}
	return nil
}

// fromPeer keeps what is wrong between two instances from being blamed on the caller.
func fromPeer(in *host.Instance, err error) error {
	switch {
	case errors.Is(err, ErrDenied):
		return fail(internal, "instance %s has refused this one (%s); give all instances the same Token and TLS authorities", in.ID, classify(err).Message)
	case errors.Is(err, ErrUnknownStore):
		return fail(unavailable, "instance %s runs a topology without the store; try again once all run the same", in.ID)
	}
	return err
}
