package kafka

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// A mirror is a task's place under [Config.Checkpoints]. The changelog has all
// that is in it, so its failures are only warnings.
type mirror struct {
	log     *checkpoint.Log // nil until it is claimed
	release func() error
}

func (m *mirror) close() {
	if m.release != nil {
		_ = m.release()
	}
	*m = mirror{}
}

func (r *replica) reachMirror(ctx context.Context) (mirror, error) {
	storage, release, err := checkpoint.Reach(ctx, checkpoint.Within(r.s.cfg.Checkpoints, r.slot.String()), r.s.cfg.OpenBucket)
	return mirror{checkpoint.Open(storage), release}, err
}

func (r *replica) warnOfMirror(doing string, err error) {
	if err != nil && r.ctx.Err() == nil {
		r.s.cfg.Logger.Warn("cannot "+doing+" a shared checkpoint, so a restore may replay more of the changelog", "task", r.slot.String(), "cause", err)
	}
}

// copyIn makes the shared checkpoint local if it is well ahead of a position.
func (r *replica) copyIn(position int64) *checkpoint.Manifest {
	if r.s.cfg.Checkpoints == "" {
		return nil
	}
	shared, err := r.reachMirror(r.ctx)
	defer shared.close()
	var m *checkpoint.Manifest
	if err == nil {
		m, err = shared.log.Latest(r.ctx)
	}
	if ahead, unusable := r.s.assess(r.slot, m); err == nil && unusable == nil && (position == 0 || ahead > position+r.s.cfg.AcceptableLag) {
		if m, err = r.log.Adopt(r.ctx, shared.log, *m); err == nil {
			return m
		}
	}
	r.warnOfMirror("read", err)
	return nil
}

// claim fences the task's former owners from its shared checkpoints.
func (r *replica) claim() {
	if r.s.cfg.Checkpoints == "" || r.mirror.log != nil || r.ctx.Err() != nil || !r.s.group.present() {
		return
	}
	shared, err := r.reachMirror(r.ctx)
	if err == nil {
		_, err = shared.log.Claim(r.ctx)
	}
	if r.mirror = shared; err != nil {
		r.mirror.close()
	}
	r.warnOfMirror("claim", err)
}

// copyOut shares a local checkpoint.
func (r *replica) copyOut(m *checkpoint.Manifest) {
	if r.claim(); r.mirror.log == nil {
		return
	}
	_, err := r.mirror.log.Adopt(r.s.hard, r.log, *m)
	if errors.Is(err, checkpoint.ErrFenced) {
		r.mirror.close() // If the task is still this one's, its next checkpoint claims it back.
	}
	r.warnOfMirror("write", err)
}
