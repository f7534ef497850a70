package local

import (
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
)

// finished reports whether the job has read all its input, and no edit has given
// it more to do.
func (r *run) finished() bool {
	if !r.last.Finished {
		return false
	}
	backfill, err := r.plan.Upgrade(job.Saved(r.last, r.cfg.DropUnclaimedState))
	return backfill == nil && err == nil
}

// backfill fills the operators that an edit has added, before any task runs. What
// it writes is committed with the first checkpoint.
func (r *run) backfill() error {
	// It counts as one worker, whichever task it is in.
	r.runners[0].acquireWorker()
	err := r.job.Backfill(time.Now())
	r.runners[0].releaseWorker()
	if err != nil {
		for _, runner := range r.runners {
			err = errors.Join(err, runner.close())
		}
	}
	return err
}
