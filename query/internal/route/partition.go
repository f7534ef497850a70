package route

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A read blocks its task, so it looks at only so many keys and rows before it
// lets the task go on. A committed one may do more, since the next has to wait
// for another commit.
const (
	maxSteps          = 2048
	maxCommittedSteps = 1 << 20
)

// readLocal answers q from a partition of this instance.
func (r *Router) readLocal(ctx context.Context, s *Store, partition int, q *wire.Request) (*wire.Page, error) {
	var p *wire.Page
	var watermark int64
	var failed error
	want := job.Consistency{Committed: q.Committed, Stale: q.TakesStandby(), AtLeast: q.AtLeast}
	stamp, err := r.host.Query(ctx, job.TaskID{Stage: s.stage, Partition: partition}, want, func(t *task.Task) {
		pr := pageReader{Store: s, q: q, tap: t.Queryable[s.Name], page: new(wire.Page)}
		if s.Placement != queryable.Replicated {
			pr.partition = partition
		}
		if pr.tap == nil {
			failed = job.ErrUnavailable
			return
		}
		if err := pr.tap.Read(func() { failed = pr.read() }); err != nil {
			failed = wire.Errorf(wire.Internal, "store %q, partition %d: %v", s.Name, partition, err)
		}
		p, watermark = pr.page, pr.tap.Watermark()
	})
	if err != nil {
		return nil, err
	}
	if failed != nil {
		return nil, failed
	}
	p.Stamp.Position, p.Stamp.Stale, p.Stamp.Lag = stamp.Position, stamp.Stale, stamp.Lag
	if p.Stamp.Watermark.Time = wire.TimeOf(watermark); stamp.Ended || watermark == state.End {
		p.Stamp.Watermark = millrace.Instant{Ended: true}
	}
	if q.Keys == nil {
		p.Resume = s.sortKeyOf
	}
	return p, nil
}

// A pageReader reads one page of a partition, between the batches of a task.
type pageReader struct {
	*Store
	q         *wire.Request
	tap       *queryable.Partition
	partition int
	page      *wire.Page
}

func (pr *pageReader) read() error {
	filter := queryable.Filter{From: pr.q.From, To: pr.q.To, Reverse: pr.q.Reverse, Now: time.Now().UnixMilli()}
	expired := false
	if pr.tap.Cutoff != nil {
		cutoff := pr.tap.Cutoff()
		pr.page.Stamp.HistoryFrom, expired = wire.TimeOf(cutoff), pr.q.AsOf && pr.q.From < cutoff
	}
	if pr.q.Keys == nil {
		pr.page.Expired = expired
		return pr.scan(filter)
	}
	for _, key := range pr.q.Keys {
		for r := range pr.tap.Rows(key, &filter) {
			pr.keep(r)
			break
		}
	}
	pr.page.Expired = expired && len(pr.page.Rows) < len(pr.q.Keys)
	return nil
}

func (pr *pageReader) keep(r queryable.Row) {
	r.Value = pr.clone(r.Value)
	pr.page.Rows = append(pr.page.Rows, wire.Row{Row: r, Partition: pr.partition})
}

func (pr *pageReader) scan(all queryable.Filter) error {
	q, p := pr.q, pr.page
	span, firstKey, rest, err := pr.resume(q, all)
	if err != nil {
		return err
	}
	keys := pr.tap.Keys(span, q.Reverse)
	if isOneKey(span) {
		keys = slices.Values([][]byte{span.Low}) // which needs no index of the keys
	}
	steps := maxSteps
	if q.Committed {
		steps = maxCommittedSteps
	}
	var last wire.Row
	for key := range keys {
		if steps--; steps < 0 {
			p.Next = sortKeyBefore(key, q.Reverse)
			return nil
		}
		filter, resumed := &all, q.After != nil && bytes.Equal(key, firstKey)
		if resumed {
			filter = &rest
		}
		for found := range pr.tap.Rows(key, filter) {
			r := wire.Row{Row: found, Partition: pr.partition}
			if resumed && q.Compare(pr.sortKeyOf(&r), q.After) <= 0 {
				continue
			}
			if steps--; p.Count > 0 && (steps < 0 || !q.Count && len(p.Rows) >= q.Limit) {
				p.Next = pr.sortKeyOf(&last)
				return nil
			}
			if last, p.Count = r, p.Count+1; !q.Count {
				pr.keep(found)
			}
		}
	}
	return nil
}
