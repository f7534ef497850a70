package route

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// Watch implements [Backend].
func (r *Router) Watch(ctx context.Context, q wire.Request) (w *queryable.Watch, err error) {
	s, err := r.prepare(&q)
	if err != nil {
		return nil, err
	}
	if q.Committed || q.Stale || q.AtLeast != nil {
		return nil, wire.Errorf(wire.Invalid, "a watch has the changes of the active tasks as they happen; leave out committed, stale and atLeast")
	}
	retryFor := r.retryFor
	if q.Partitions != nil {
		retryFor = 0 // the instance that routes does the retrying
	}
	err = retry(ctx, retryFor, func() error {
		attempt := queryable.NewWatch(q.Span, s.clone)
		watching, stop := context.WithCancelCause(ctx)
		context.AfterFunc(watching, func() { attempt.End(context.Cause(watching)) })
		deadline := time.AfterFunc(r.timeout, func() { stop(context.DeadlineExceeded) })
		err := r.attach(watching, s, q, attempt)
		if !deadline.Stop() {
			err = context.DeadlineExceeded
		}
		if w = attempt; err != nil {
			stop(err)
		}
		return err
	})
	return w, err
}

// attach subscribes w to every partition that q needs, until ctx ends.
func (r *Router) attach(ctx context.Context, s *Store, q wire.Request, w *queryable.Watch) error {
	if q.Partitions != nil {
		return r.attachLocal(ctx, s, q.Partitions, w)
	}
	assignment, err := r.host.Assignment()
	if err != nil {
		return err
	}
	rr := routedRequest{Router: r, store: s, assignment: assignment, partitions: assignment.Tasks[s.stage]}
	partitions, err := rr.partitionsFor(&q)
	if err != nil {
		return err
	}
	batches := map[*job.Instance][]int{}
	for _, p := range partitions {
		active, _ := s.replicas(assignment, p, false)
		if len(active) == 0 {
			return rr.unassigned(p)
		}
		batches[active[0].Instance] = append(batches[active[0].Instance], active[0].partition)
	}
	for in, batch := range batches {
		if in.Self {
			err = r.attachLocal(ctx, s, batch, w)
		} else if err = checkAddress(in, assignment); err == nil {
			err = peerError(in, r.peers.Watch(ctx, in.URL, rr.forPeer(q, in, batch...), w))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) attachLocal(ctx context.Context, s *Store, partitions []int, w *queryable.Watch) error {
	seen := map[int]bool{}
	for _, p := range partitions {
		if seen[p] {
			continue
		}
		seen[p] = true
		attached := false
		stamp, err := r.host.Query(ctx, job.TaskID{Stage: s.stage, Partition: p}, job.Consistency{}, func(t *task.Task) {
			if attached = t.Queryable[s.Name] != nil; attached {
				t.Queryable[s.Name].Attach(w)
			}
		})
		if err != nil {
			return err
		}
		if !attached {
			return job.ErrUnavailable
		}
		go func() {
			select {
			case <-ctx.Done():
			case <-stamp.Gone:
				w.End(wire.Errorf(wire.Unavailable, "partition %d of store %q has moved or stopped, so changes could be missed; watch again, and then read the keys afresh", p, s.Name))
			}
		}()
	}
	return nil
}
