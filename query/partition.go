package query

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
	"github.com/millrace-streams/millrace/internal/task"
)

// A visit holds up its task, so it looks at only so many keys and rows before it
// lets the task go on. A committed one may do more, since the next has to wait
// for another commit.
const (
	visitSteps     = 2048
	committedSteps = 1 << 20
)

// readHere answers q from a partition of this instance.
func (r *router) readHere(ctx context.Context, s *store, partition int, q *request) (*page, error) {
	var p *page
	var watermark int64
	var failed error
	want := host.Consistency{Committed: q.Committed, Stale: q.takesStandby(), AtLeast: q.AtLeast}
	stamp, err := r.host.Query(ctx, host.TaskID{Stage: s.stage, Partition: partition}, want, func(t *task.Task) {
		v := visit{store: s, q: q, tap: t.Taps[s.Name], page: new(page)}
		if s.Placement != tap.Replicated {
			v.partition = partition
		}
		if v.tap == nil {
			failed = host.ErrUnavailable
			return
		}
		if err := v.tap.Read(func() { failed = v.read() }); err != nil {
			failed = fail(internal, "store %q, partition %d: %v", s.Name, partition, err)
		}
		p, watermark = v.page, v.tap.Watermark()
	})
	if err != nil {
		return nil, err
	}
	if failed != nil {
		return nil, failed
	}
	p.Stamp.Position, p.Stamp.Stale, p.Stamp.Lag = stamp.Position, stamp.Stale, stamp.Lag
	if p.Stamp.Watermark.Time = timeOf(watermark); stamp.Ended || watermark == state.End {
		p.Stamp.Watermark = millrace.Instant{Ended: true}
	}
	p.resume = func(last *row) []byte { return s.placeOf(last) }
	if q.Keys != nil {
		p.resume = nil
	}
	return p, nil
}

// A visit is the reading of one page, between the batches of a task.
type visit struct {
	*store
	q         *request
	tap       *tap.Tap
	partition int
	page      *page
}

func (v *visit) read() error {
	filter := tap.Filter{From: v.q.From, To: v.q.To, Reverse: v.q.Reverse, Now: time.Now().UnixMilli()}
	expired := false
	if v.tap.Cutoff != nil {
		cutoff := v.tap.Cutoff()
		v.page.Stamp.HistoryFrom, expired = timeOf(cutoff), v.q.AsOf && v.q.From < cutoff
	}
	if v.q.Keys == nil {
		v.page.Expired = expired
		return v.scan(filter)
	}
	for _, key := range v.q.Keys {
		for r := range v.tap.Rows(key, &filter) {
			v.keep(rowOf(r))
			break
		}
	}
	v.page.Expired = expired && len(v.page.Rows) < len(v.q.Keys)
	return nil
}

func (v *visit) keep(r row) {
	r.Value, r.Partition = v.clone(r.Value), v.partition
	v.page.Rows = append(v.page.Rows, r)
}

func (v *visit) scan(all tap.Filter) error {
	q, p := v.q, v.page
	span, begun, rest, err := v.resume(q, all)
	if err != nil {
		return err
	}
	keys := v.tap.Keys(span, q.Reverse)
	if single(span) {
		keys = slices.Values([][]byte{span.Low}) // which needs no index of the keys
	}
	steps := visitSteps
	if q.Committed {
		steps = committedSteps
	}
	var last row
	for key := range keys {
		if steps--; steps < 0 {
			p.Next = threshold(key, q.Reverse)
			return nil
		}
		filter, resumed := &all, q.After != nil && bytes.Equal(key, begun)
		if resumed {
			filter = &rest
		}
		for found := range v.tap.Rows(key, filter) {
			r := rowOf(found)
			if r.Partition = v.partition; resumed && q.order(v.placeOf(&r), q.After) <= 0 {
				continue
			}
			if steps--; p.Count > 0 && (steps < 0 || !q.Count && len(p.Rows) >= q.Limit) {
				p.Next = v.placeOf(&last)
				return nil
			}
			if last, p.Count = r, p.Count+1; !q.Count {
				v.keep(r)
			}
		}
	}
	return nil
}
