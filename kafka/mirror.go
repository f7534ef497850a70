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
	storage checkpoint.Storage
	release func() error
}

func (m *mirror) close() {
	if m.release != nil {
		_ = m.release()
	}
	*m = mirror{}
}

// mirrors returns the location of the application's mirrors.
func (c *Config) mirrors() string { return checkpoint.Within(c.Checkpoints, c.Application) }

func (r *replica) reachMirror(ctx context.Context, under string) (mirror, error) {
	storage, release, err := checkpoint.OpenStorage(ctx, checkpoint.Within(under, r.String()), r.s.cfg.OpenBucket)
	return mirror{checkpoint.Open(storage), storage, release}, err
}

func (r *replica) warnOfMirror(doing string, err error) {
	if err != nil && r.ctx.Err() == nil {
		r.s.cfg.Logger.Warn("cannot "+doing+" a shared checkpoint, so a restore may replay more of the changelog", "task", r.String(), "cause", err)
	}
}

// copyIn makes the shared checkpoint local if it is well ahead of a position.
func (r *replica) copyIn(position int64, logs extent) *checkpoint.Manifest {
	if r.s.cfg.Checkpoints == "" {
		return nil
	}
	if m := r.copyFrom(r.s.cfg.mirrors(), position, logs); m != nil || position > 0 {
		return m
	}
	// The first release had no folder for the application. The changelogs' ids tell whose it is.
	return r.copyFrom(r.s.cfg.Checkpoints, position, logs)
}

func (r *replica) copyFrom(under string, position int64, logs extent) *checkpoint.Manifest {
	shared, err := r.reachMirror(r.ctx, under)
	defer shared.close()
	var m *checkpoint.Manifest
	if err == nil {
		m, err = shared.log.Latest(r.ctx)
	}
	if ahead, unusable := r.s.assess(r.slot, m, logs); err == nil && unusable == nil && (position == 0 || ahead > position+r.s.cfg.AcceptableLag) {
		if m, err = r.log.Adopt(r.ctx, shared.log, *m); err == nil {
			return m
		}
	}
	r.warnOfMirror("read", err)
	return nil
}

// share uses the mirror in the background, unless it is still in use. So a slow
// store holds up no task, and only for a while one that is closing.
func (r *replica) share(use func(context.Context)) (begun bool) {
	if r.s.cfg.Checkpoints == "" || !closed(r.sharing) {
		return false
	}
	done := make(chan struct{})
	r.sharing = done
	r.s.spawn(func() error {
		defer close(done)
		ctx, cancel := context.WithCancel(r.s.hard)
		defer cancel()
		defer context.AfterFunc(r.ctx, func() {
			sleep(ctx, r.s.cfg.StopTimeout/3)
			cancel()
		})()
		use(ctx)
		return nil
	})
	return true
}

// claim fences the task's former owners from its shared checkpoints.
func (r *replica) claim(ctx context.Context) {
	if r.mirror.log != nil || r.ctx.Err() != nil || !r.s.group.present() {
		return
	}
	shared, err := r.reachMirror(ctx, r.s.cfg.mirrors())
	if err == nil {
		_, err = shared.log.Claim(ctx)
	}
	if errors.Is(err, checkpoint.ErrDamaged) {
		err = errors.Join(err, checkpoint.Clear(ctx, shared.storage)) // The next claim starts afresh.
	}
	if r.mirror = shared; err != nil {
		r.mirror.close()
	}
	r.warnOfMirror("claim", err)
}

// copyOut shares a local checkpoint.
func (r *replica) copyOut(ctx context.Context, m *checkpoint.Manifest) {
	if r.claim(ctx); r.mirror.log == nil {
		return
	}
	_, err := r.mirror.log.Adopt(ctx, r.log, *m)
	if errors.Is(err, checkpoint.ErrFenced) {
		r.mirror.close() // If the task is still this one's, its next checkpoint claims it back.
	}
	r.warnOfMirror("write", err)
}
