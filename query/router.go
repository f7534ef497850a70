package query

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A router answers for the whole application from one of its instances.
type router struct {
	host  host.Host
	named map[string]*store
	peers *caller

	timeout, retryFor time.Duration
}

func newRouter(h host.Host, cfg Config) *router {
	r := &router{host: h, named: map[string]*store{}, peers: newCaller(cfg.Token, cfg.TLS), timeout: cfg.Timeout, retryFor: cfg.RetryFor}
	for _, named := range h.Plan().Named {
		r.named[named.Name] = newStore(h.Plan(), named)
	}
	return r
}

func (r *router) store(name string) (*store, error) {
	if s := r.named[name]; s != nil {
		return s, nil
	}
	return nil, fail(unknownStore, "the topology has no store named %q; it has [%s]", name, strings.Join(slices.Sorted(maps.Keys(r.named)), ", "))
}

// prepare returns the store of a request that is fit to be answered.
func (r *router) prepare(q *request) (*store, error) {
	s, err := r.store(q.Store)
	if err != nil {
		return nil, err
	}
	for _, at := range q.AtLeast {
		if !r.reads(at.Topic) {
			return nil, fail(invalid, "the topology reads no topic %q, so it would never reach that position; name an input as the topology does", at.Topic)
		}
	}
	q.decode = s.Decode
	return s, s.check(q)
}

func (r *router) reads(topic string) bool {
	for _, stage := range r.host.Plan().Stages {
		for _, in := range stage.Inputs {
			if in.Topic == topic {
				return true
			}
		}
	}
	return false
}

func (r *router) read(ctx context.Context, q request) (*page, error) {
	s, err := r.prepare(&q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if len(q.Partitions) > 0 {
		return r.readHere(ctx, s, q.Partitions[0], &q)
	}
	layout, err := r.layout(ctx)
	if err != nil {
		return nil, err
	}
	e := errand{router: r, store: s, layout: layout, partitions: layout.Tasks[s.stage]}
	switch {
	case q.Owner:
		return e.owner(q.Keys[0])
	case len(q.Keys) == 1 && s.Placement == tap.Hashed:
		return e.get(ctx, &q)
	case q.Keys != nil:
		return e.lookUp(ctx, q)
	case q.Count:
		return e.count(ctx, q)
	}
	return e.scan(ctx, q)
}

// retry calls attempt until it succeeds, fails for good, or has been failing for
// so long.
func retry(ctx context.Context, patience time.Duration, attempt func() error) error {
	var giveUp time.Time
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil || !classify(err).Retryable {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		if time.Until(giveUp) < pause {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func (r *router) layout(ctx context.Context) (layout host.Layout, err error) {
	err = retry(ctx, r.retryFor, func() (err error) {
		layout, err = r.host.Layout()
		return err
	})
	return layout, err
}

// An errand is the routing of one request.
type errand struct {
	*router
	store      *store
	layout     host.Layout // as it began
	partitions int
}

// anyPartition stands for whichever copy of a replicated store is at hand.
const anyPartition = -1

// A holder is an instance with a copy of a partition.
type holder struct {
	*host.Instance
	partition int
}

// holders returns those that are active, and then any standbys, each with this
// instance first.
func (s *store) holders(layout host.Layout, partition int, standbys bool) (active, standby []holder) {
	add := func(to []holder, in *host.Instance, tasks []host.TaskID) []holder {
		i := slices.IndexFunc(tasks, func(id host.TaskID) bool {
			return id.Stage == s.stage && (id.Partition == partition || partition == anyPartition)
		})
		switch {
		case i < 0:
			return to
		case in.Self && to != nil:
			return slices.Insert(to, 0, holder{in, tasks[i].Partition})
		}
		return append(to, holder{in, tasks[i].Partition})
	}
	for i := range layout.Instances {
		in := &layout.Instances[i]
		if active = add(active, in, in.Active); standbys {
			standby = add(standby, in, in.Standby)
		}
	}
	return active, standby
}

// staleAfter is how long a query that a standby could answer waits for another instance.
const staleAfter = time.Second

// ask answers q from one partition, wherever that is or comes to be.
func (e *errand) ask(ctx context.Context, partition int, q *request) (p *page, err error) {
	layout, fresh := e.layout, true
	err = retry(ctx, e.retryFor, func() (err error) {
		if !fresh {
			if layout, err = e.host.Layout(); err != nil {
				return err
			}
		}
		fresh = false
		holders, standbys := e.store.holders(layout, partition, q.Stale)
		if holders = append(holders, standbys...); len(holders) == 0 {
			return e.homeless(partition)
		}
		for i, h := range holders {
			if p, err = e.askHolder(ctx, h, q, i+1 < len(holders)); err == nil || !classify(err).Retryable {
				break
			}
		}
		return err
	})
	return p, err
}

func (e *errand) homeless(partition int) error {
	return fail(unavailable, "no instance has partition %d of store %q just now; try again", max(partition, 0), e.store.Name)
}

func (e *errand) askHolder(ctx context.Context, h holder, q *request, others bool) (*page, error) {
	if others && q.Stale {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, staleAfter)
		defer cancel()
	}
	if h.Self {
		return e.readHere(ctx, e.store, h.partition, q)
	}
	if err := reachable(h.Instance, e.layout); err != nil {
		return nil, err
	}
	p, err := e.peers.read(ctx, h.URL, q.forPeer(h.partition))
	return p, fromPeer(h.Instance, err)
}

func (q request) forPeer(partitions ...int) request {
	q.Partitions, q.Expect, q.JSON = partitions, nil, false
	return q
}

// reachable says why another instance's address is of no use to this one.
func reachable(in *host.Instance, layout host.Layout) error {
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

// fanOut is the most partitions that one query asks at once.
const fanOut = 32

// askAll calls ask for each partition, and fails if any does.
func askAll(ctx context.Context, partitions []int, ask func(ctx context.Context, partition int) (*page, error)) ([]*page, error) {
	pages := make([]*page, len(partitions))
	if len(pages) == 1 {
		var err error
		pages[0], err = ask(ctx, partitions[0])
		return pages, err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(fanOut)
	for i, partition := range partitions {
		g.Go(func() (err error) {
			pages[i], err = ask(ctx, partition)
			return err
		})
	}
	return pages, g.Wait()
}

// scope returns the partitions that may have rows of q's Span.
func (e *errand) scope(q *request) (partitions []int, err error) {
	switch s := e.store; {
	case s.Placement == tap.Replicated:
		return []int{anyPartition}, nil
	case s.Placement == tap.Hashed && single(q.Span):
		home, err := s.home(q.Low, e.partitions)
		return []int{home}, err
	}
	for p := range e.partitions {
		if q.Local {
			if active, _ := e.store.holders(e.layout, p, false); len(active) == 0 || !active[0].Self {
				continue
			}
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// guard keeps a panic in the user's code from ending the process.
func guard(f func() error) (err error) {
	defer state.Recover(&err)
	return f()
}
