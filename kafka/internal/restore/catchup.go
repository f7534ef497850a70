package restore

import (
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// standByEvery is how often a standby measures its lag.
const standByEvery = time.Second

// StandBy keeps the state up with its changelogs until it is promoted. It calls ready
// each time that the state is close enough behind to take the task over.
func (r *State) StandBy(ready func()) error {
	for !r.Promoted() {
		began := time.Now()
		lag, err := r.catchUp(admin.LastStable)
		if err != nil {
			return err
		}
		if lag <= r.manager.Settings.AcceptableLag || time.Since(began) < standByEvery {
			ready()
		}
		select {
		case <-r.ctx.Done():
			return r.ctx.Err()
		case <-r.promotion:
		case <-time.After(standByEvery):
		}
	}
	return nil
}

// Complete returns once the state has all that its changelogs have now.
func (r *State) Complete() error {
	if _, err := r.catchUp(admin.LogEnd); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.changelogs {
		if err := c.rows.End(c.TopicPartition); err != nil {
			return err
		}
	}
	return nil
}

// catchUp returns once the state has all that its changelogs have now, up to the
// offsets that spec names, and says how far behind it was.
func (r *State) catchUp(spec admin.OffsetSpec) (lag int64, err error) {
	tps := r.ChangelogPartitions()
	began := time.Now()
	ends, err := r.manager.Cluster.AwaitOffsets(r.ctx, spec, tps...)
	if err != nil {
		return 0, err
	}
	// A standby does not wait for an open transaction, but lacks what lies behind it.
	logEnds := ends
	if spec != admin.LogEnd {
		if logEnds, err = r.manager.Cluster.AwaitOffsets(r.ctx, admin.LogEnd, tps...); err != nil {
			return 0, err
		}
	}
	var unstable int64
	for tp, end := range logEnds {
		unstable += end - ends[tp]
	}
	lag = r.behind(ends)
	probe, logged := time.NewTimer(admin.StallProbe), began
	defer probe.Stop()
	for left := lag; ; left = r.behind(ends) {
		progress := host.Restore{Done: lag - left, Total: lag + unstable}
		if progress.Done > 0 {
			progress.Left = time.Duration(float64(time.Since(began)) * float64(left) / float64(progress.Done))
		}
		if r.progress.Store(&progress); left == 0 {
			return lag, r.caughtUpAt(began)
		}
		if time.Since(logged) > 5*time.Second {
			logged = time.Now()
			r.manager.Logger.Info("restoring", "task", r.id.String(), "done", progress.Done, "total", lag, "left", progress.Left.Round(time.Second))
		}
		select {
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		case <-r.moved:
		case <-probe.C:
			r.skipEmptyRanges(ends)
		}
		probe.Reset(admin.StallProbe)
	}
}

func (r *State) behind(ends map[admin.TopicPartition]int64) (offsets int64) {
	for _, c := range r.changelogs {
		offsets += max(ends[c.TopicPartition]-c.next.Load(), 0)
	}
	return offsets
}

func (r *State) skipEmptyRanges(ends map[admin.TopicPartition]int64) {
	for _, c := range r.changelogs {
		if next := c.next.Load(); next < ends[c.TopicPartition] {
			c.next.CompareAndSwap(next, r.manager.Cluster.SkipEmpty(r.ctx, c.TopicPartition, next))
		}
	}
}

// caughtUpAt records that the state has all that was written before a time.
func (r *State) caughtUpAt(at time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.startedEmpty && r.manager.tooOld(r.id, r.fresh) {
		return r.invalidate(errors.New("it fell behind for longer than its changelogs keep deletions"))
	}
	r.fresh, r.startedEmpty = at, false
	return r.SaveIfDue()
}
