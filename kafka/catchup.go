package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
)

// standByEvery is how often a standby measures its lag.
const standByEvery = time.Second

// standBy keeps the replica up with its changelogs until it is promoted.
func (r *replica) standBy() error {
	for !r.promoted() {
		began := time.Now()
		lag, err := r.catchUp(stableEnd)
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
	r.note(func(v *view) {
		change(v)
		if warm = v.ready && v.warming; warm {
			v.warming = false
		}
	})
	if warm {
		r.s.group.rejoin()
	}
}

// catchUp returns once the replica has all that its changelogs have now, up to an
// edge, and says how far behind it was.
func (r *replica) catchUp(e edge) (lag int64, err error) {
	places := r.changelogPlaces()
	began := time.Now()
	ends, err := r.s.cluster.mustList(r.ctx, e, places...)
	if err != nil {
		return 0, err
	}
	// A standby does not wait for an open transaction, but lacks what lies behind it.
	logEnds := ends
	if e != logEnd {
		if logEnds, err = r.s.cluster.mustList(r.ctx, logEnd, places...); err != nil {
			return 0, err
		}
	}
	var unstable int64
	for at, end := range logEnds {
		unstable += end - ends[at]
	}
	lag = r.behind(ends)
	probe, logged := time.NewTimer(stallProbe), began
	defer probe.Stop()
	for left := lag; ; left = r.behind(ends) {
		progress := host.Restore{Done: lag - left, Total: lag + unstable}
		if progress.Done > 0 {
			progress.Left = time.Duration(float64(time.Since(began)) * float64(left) / float64(progress.Done))
		}
		if r.note(func(v *view) { v.restore = progress }); left == 0 {
			return lag, r.caughtUpAt(began)
		}
		if time.Since(logged) > 5*time.Second {
			logged = time.Now()
			r.s.cfg.Logger.Info("restoring", "task", r.String(), "done", progress.Done, "total", lag, "left", progress.Left.Round(time.Second))
		}
		select {
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		case <-r.moved:
		case <-probe.C:
			r.skipVoids(ends)
		}
		probe.Reset(stallProbe)
	}
}

func (r *replica) behind(ends map[place]int64) (offsets int64) {
	for _, c := range r.changelogs {
		offsets += max(ends[c.place]-c.next.Load(), 0)
	}
	return offsets
}

func (r *replica) skipVoids(ends map[place]int64) {
	for _, c := range r.changelogs {
		if next := c.next.Load(); next < ends[c.place] {
			c.next.CompareAndSwap(next, r.s.cluster.skipVoid(r.ctx, c.place, next))
		}
	}
}

// caughtUpAt records that the replica has all that was written before a time.
func (r *replica) caughtUpAt(at time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.fromNothing && r.s.tooOld(r.slot, r.fresh) {
		return r.spoil(errors.New("it fell behind for longer than its changelogs keep deletions"))
	}
	r.fresh, r.fromNothing = at, false
	return r.saveIfDue()
}

// A start is where a task goes on from.
type start struct {
	gaps    int
	marks   map[place]mark
	extent  // of its inputs
	catalog *catalog
	guards  map[place]*tombstoneGuard
	sweeps  []*sweep

	otherKeys map[place]bool // its rows do not come with the keys that Topic.Key computes
}

// takeOver brings a promoted replica up to the task's last commit.
//
// The order matters. Offsets are stable only once the former owner's last
// transaction has ended, and it can start no other that will commit. So the ends
// that are listed after them cover all that it wrote.
func (r *replica) takeOver() (from *start, err error) {
	s := r.s
	as, _ := s.group.current()
	from = &start{gaps: as.gaps}
	places := s.owns(r.slot)
	if r.number == 0 {
		places = append(places, s.ledger.at)
	}
	if from.marks, err = s.cluster.mustFetchMarks(r.ctx, places...); err != nil {
		return nil, err
	}
	if err := s.ledger.catchUp(r.ctx, s.cluster, logEnd); err != nil {
		return nil, err
	}
	if from.catalog, err = r.awaitCatalog(as); err != nil {
		return nil, err
	}
	if _, err := r.catchUp(logEnd); err != nil {
		return nil, err
	}
	if err := r.checkParts(); err != nil {
		return nil, err
	}
	places = nil
	for _, stage := range r.stages {
		places = append(places, s.reads(stage, r.partition)...)
	}
	if from.extent, err = s.listExtent(r.ctx, places...); err != nil {
		return nil, err
	}
	if err := r.confirmIdentities(from.catalog, append(places, r.changelogPlaces()...)); err != nil {
		return nil, err
	}
	if err := r.guardTables(from); err != nil {
		return nil, err
	}
	return from, r.sampleKeys(from)
}

// awaitCatalog returns once the application has recorded this layout, and with it
// any savepoint that it starts from.
func (r *replica) awaitCatalog(as *assignment) (c *catalog, err error) {
	s := r.s
	if r.number == 0 {
		err := s.mail.call(r.ctx, func() error {
			if r.ctx.Err() != nil {
				return nil //nolint:nilerr // Its next owner will.
			}
			return s.establish(s.ctx, as.gaps)
		})
		if err != nil {
			return nil, err
		}
	}
	waitErr := s.ledger.await(r.ctx, func() bool {
		c, err = document[catalog](s.ledger, catalogKey)
		return err != nil || c.Shape == s.shape
	})
	return c, errors.Join(err, waitErr)
}

// soleOwner returns the commit of the instance that has the first task. It fails
// after a missed generation, in which another may have had it.
func (s *session) soleOwner(gaps int) func() error {
	return func() error {
		return s.commitIf(func(as *assignment) error {
			if as.gaps != gaps {
				return errLost
			}
			return context.Cause(s.ctx)
		})
	}
}
