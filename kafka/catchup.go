package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// standByEvery is how often a standby measures its lag.
const standByEvery = time.Second

// standBy keeps the replica up with its changelogs until it is promoted.
func (r *replica) standBy() error {
	for !r.promoted() {
		began := time.Now()
		lag, err := r.catchUp(admin.LastStable)
		if err != nil {
			return err
		}
		if lag <= r.s.cfg.AcceptableLag || time.Since(began) < standByEvery {
			r.setReady()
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

// setReady and setWarming ask for the task once the replica is both.
func (r *replica) setReady() { r.askIfWarm(func(v *view) { v.ready = true }) }

func (r *replica) setWarming(warming bool) {
	r.askIfWarm(func(v *view) { v.warming = warming })
}

func (r *replica) askIfWarm(change func(*view)) {
	var warm bool
	r.updateView(func(v *view) {
		change(v)
		if warm = v.ready && v.warming; warm {
			v.warming = false
		}
	})
	if warm {
		r.s.group.rejoin()
	}
}

// catchUp returns once the replica has all that its changelogs have now, up to the
// offsets that spec names, and says how far behind it was.
func (r *replica) catchUp(spec admin.OffsetSpec) (lag int64, err error) {
	tps := r.changelogPartitions()
	began := time.Now()
	ends, err := r.s.cluster.AwaitOffsets(r.ctx, spec, tps...)
	if err != nil {
		return 0, err
	}
	// A standby does not wait for an open transaction, but lacks what lies behind it.
	logEnds := ends
	if spec != admin.LogEnd {
		if logEnds, err = r.s.cluster.AwaitOffsets(r.ctx, admin.LogEnd, tps...); err != nil {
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
		restore := host.Restore{Done: lag - left, Total: lag + unstable}
		if restore.Done > 0 {
			restore.Left = time.Duration(float64(time.Since(began)) * float64(left) / float64(restore.Done))
		}
		if r.updateView(func(v *view) { v.restore = restore }); left == 0 {
			return lag, r.caughtUpAt(began)
		}
		if time.Since(logged) > 5*time.Second {
			logged = time.Now()
			r.s.cfg.Logger.Info("restoring", "task", r.String(), "done", restore.Done, "total", lag, "left", restore.Left.Round(time.Second))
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

func (r *replica) behind(ends map[admin.TopicPartition]int64) (offsets int64) {
	for _, c := range r.changelogs {
		offsets += max(ends[c.TopicPartition]-c.next.Load(), 0)
	}
	return offsets
}

func (r *replica) skipEmptyRanges(ends map[admin.TopicPartition]int64) {
	for _, c := range r.changelogs {
		if next := c.next.Load(); next < ends[c.TopicPartition] {
			c.next.CompareAndSwap(next, r.s.cluster.SkipEmpty(r.ctx, c.TopicPartition, next))
		}
	}
}

// caughtUpAt records that the replica has all that was written before a time.
func (r *replica) caughtUpAt(at time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.startedEmpty && r.s.tooOld(r.TaskID, r.fresh) {
		return r.invalidate(errors.New("it fell behind for longer than its changelogs keep deletions"))
	}
	r.fresh, r.startedEmpty = at, false
	return r.saveIfDue()
}

// A startPoint is where a task goes on from.
type startPoint struct {
	missed          int
	committed       map[admin.TopicPartition]admin.CommittedOffset
	extent          // of its inputs
	metadata        *plan.Metadata
	guards          map[admin.TopicPartition]*tombstoneGuard
	reconciliations []*reconciliation

	otherKeys map[admin.TopicPartition]bool // its rows do not come with the keys that Topic.Key computes
}

// prepareActive brings a promoted replica up to the task's last commit.
//
// The order matters. Offsets are stable only once the former owner's last
// transaction has ended, and it can start no other that will commit. So the ends
// that are listed after them cover all that it wrote.
func (r *replica) prepareActive() (from *startPoint, err error) {
	s := r.s
	as, _ := s.group.current()
	from = &startPoint{missed: as.Missed}
	tps := s.Owns(r.TaskID)
	if r.Number == 0 {
		tps = append(tps, s.progressLog.Partition)
	}
	if from.committed, err = s.cluster.AwaitCommitted(r.ctx, tps...); err != nil {
		return nil, err
	}
	if err := s.catchUpProgress(r.ctx, admin.LogEnd); err != nil {
		return nil, err
	}
	if from.metadata, err = r.awaitMetadata(as); err != nil {
		return nil, err
	}
	if _, err := r.catchUp(admin.LogEnd); err != nil {
		return nil, err
	}
	if err := r.checkParts(); err != nil {
		return nil, err
	}
	tps = nil
	for _, stage := range r.Stages {
		tps = append(tps, s.Reads(stage, r.Partition)...)
	}
	if from.extent, err = s.listExtent(r.ctx, tps...); err != nil {
		return nil, err
	}
	if err := r.confirmIdentities(from.metadata, append(tps, r.changelogPartitions()...)); err != nil {
		return nil, err
	}
	if err := r.guardTables(from); err != nil {
		return nil, err
	}
	return from, r.sampleKeys(from)
}

// awaitMetadata returns once the application has recorded this plan, and with it
// any savepoint that it starts from.
func (r *replica) awaitMetadata(as *group.Assignment) (m *plan.Metadata, err error) {
	s := r.s
	if r.Number == 0 {
		err := s.mail.call(r.ctx, func() error {
			if r.ctx.Err() != nil {
				return nil //nolint:nilerr // Its next owner will.
			}
			return s.recordMetadata(s.ctx, as.Missed)
		})
		if err != nil {
			return nil, err
		}
	}
	waitErr := s.progressLog.Await(r.ctx, func() bool {
		m, err = progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
		return err != nil || m.Fingerprint == s.Fingerprint
	})
	return m, errors.Join(err, waitErr)
}

// soleOwner returns the commit of the instance that has the first task. It fails
// after a missed generation, in which another may have had it.
func (s *session) soleOwner(missed int) func() error {
	return func() error {
		return s.commitIf(func(as *group.Assignment) error {
			if as.Missed != missed {
				return group.ErrLost
			}
			return context.Cause(s.ctx)
		})
	}
}
