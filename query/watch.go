package query

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
	"github.com/millrace-streams/millrace/internal/task"
)

func (r *router) watch(ctx context.Context, q request) (w *tap.Watch, err error) {
	s, err := r.prepare(&q)
	if err != nil {
		return nil, err
	}
	if q.Committed || q.Stale || q.AtLeast != nil {
		return nil, fail(invalid, "a watch has the changes of the active tasks as they happen; leave out committed, stale and atLeast")
	}
	patience := r.retryFor
	if q.Partitions != nil {
		patience = 0 // the instance that routes does the retrying
	}
	err = retry(ctx, patience, func() error {
		attempt := tap.NewWatch(q.Span, s.clone)
		watching, stop := context.WithCancelCause(ctx)
		context.AfterFunc(watching, func() { attempt.End(context.Cause(watching)) })
		late := time.AfterFunc(r.timeout, func() { stop(context.DeadlineExceeded) })
		err := r.attach(watching, s, q, attempt)
		if !late.Stop() {
			err = context.DeadlineExceeded
		}
		if w = attempt; err != nil {
			stop(err)
		}
		return err
	})
	return w, err
}

// attach has w hear from every partition that q needs, until ctx ends.
func (r *router) attach(ctx context.Context, s *store, q request, w *tap.Watch) error {
	if q.Partitions != nil {
		return r.attachHere(ctx, s, q.Partitions, w)
	}
	layout, err := r.host.Assignment()
	if err != nil {
		return err
	}
	e := errand{router: r, store: s, layout: layout, partitions: layout.Tasks[s.stage]}
	partitions, err := e.scope(&q)
	if err != nil {
		return err
	}
	shares := map[*host.Instance][]int{}
	for _, p := range partitions {
		active, _ := s.holders(layout, p, false)
		if len(active) == 0 {
			return e.homeless(p)
		}
		shares[active[0].Instance] = append(shares[active[0].Instance], active[0].partition)
	}
	for in, share := range shares {
		if in.Self {
			err = r.attachHere(ctx, s, share, w)
		} else if err = reachable(in, layout); err == nil {
			err = fromPeer(in, r.peers.watch(ctx, in.URL, e.forPeer(q, in, share...), w))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *router) attachHere(ctx context.Context, s *store, partitions []int, w *tap.Watch) error {
	seen := map[int]bool{}
	for _, p := range partitions {
		if seen[p] {
			continue
		}
		seen[p] = true
		attached := false
		stamp, err := r.host.Query(ctx, host.TaskID{Stage: s.stage, Partition: p}, host.Consistency{}, func(t *task.Task) {
			if attached = t.Taps[s.Name] != nil; attached {
				t.Taps[s.Name].Attach(w)
			}
		})
		if err != nil {
			return err
		}
		if !attached {
			return host.ErrUnavailable
		}
		go func() {
			select {
			case <-ctx.Done():
			case <-stamp.Gone:
				w.End(fail(unavailable, "partition %d of store %q has moved or stopped, so changes could be missed; watch again, and then read the keys afresh", p, s.Name))
			}
		}()
	}
	return nil
}
