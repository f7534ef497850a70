package query

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
)

// An errand is the routing of one request.
type errand struct {
	*router
	store      *store
	layout     host.Assignment // as it began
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
func (s *store) holders(layout host.Assignment, partition int, standbys bool) (active, standby []holder) {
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

// ask answers q from one partition, wherever that is or comes to be.
func (e *errand) ask(ctx context.Context, partition int, q *request) (p *page, err error) {
	layout, fresh := e.layout, true
	err = retry(ctx, e.retryFor, func() (err error) {
		if !fresh {
			if layout, err = e.host.Assignment(); err != nil {
				return err
			}
		}
		fresh = false
		holders, standbys := e.store.holders(layout, partition, q.takesStandby())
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
	if others && q.takesStandby() {
		// One that is silent must leave the others time to answer.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout/10)
		defer cancel()
	}
	if h.Self {
		return e.readHere(ctx, e.store, h.partition, q)
	}
	if err := reachable(h.Instance, e.layout); err != nil {
		return nil, err
	}
	p, err := e.peers.read(ctx, h.URL, e.forPeer(*q, h.Instance, h.partition))
	return p, fromPeer(h.Instance, err)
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
