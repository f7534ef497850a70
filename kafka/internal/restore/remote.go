package restore

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
)

// A remoteCheckpoint is a task's folder under the location of shared checkpoints. The changelog has all
// that is in it, so its failures are only warnings.
type remoteCheckpoint struct {
	log     *checkpoint.Log // nil until it is claimed
	storage checkpoint.Storage
	release func() error
}

func (m *remoteCheckpoint) close() {
	if m.release != nil {
		_ = m.release()
	}
	*m = remoteCheckpoint{}
}

// remoteCheckpoints returns the location of the application's remote checkpoints.
func (s *Manager) remoteCheckpoints() string {
	return checkpoint.Within(s.Settings.Checkpoints, s.Plan.Application)
}

func (r *State) openRemote(ctx context.Context, under string) (remoteCheckpoint, error) {
	storage, release, err := r.manager.Settings.OpenStorage(ctx, checkpoint.Within(under, r.id.String()))
	return remoteCheckpoint{checkpoint.Open(storage), storage, release}, err
}

func (r *State) warnOfRemote(doing string, err error) {
	if err != nil && r.ctx.Err() == nil {
		r.manager.Logger.Warn("cannot "+doing+" a shared checkpoint, so a restore may replay more of the changelog", "task", r.id.String(), "cause", err)
	}
}

// download makes the remote checkpoint local if it is well ahead of a position.
func (r *State) download(position int64, logs app.Extent) *checkpoint.Manifest {
	if r.manager.Settings.Checkpoints == "" {
		return nil
	}
	if m := r.downloadFrom(r.manager.remoteCheckpoints(), position, logs); m != nil || position > 0 {
		return m
	}
	// The first release had no folder for the application. The changelogs' ids tell whose it is.
	return r.downloadFrom(r.manager.Settings.Checkpoints, position, logs)
}

func (r *State) downloadFrom(under string, position int64, logs app.Extent) *checkpoint.Manifest {
	shared, err := r.openRemote(r.ctx, under)
	defer shared.close()
	var m *checkpoint.Manifest
	if err == nil {
		m, err = shared.log.Latest(r.ctx)
	}
	if ahead, unusable := r.manager.assess(r.id, m, logs); err == nil && unusable == nil && (position == 0 || ahead > position+r.manager.Settings.AcceptableLag) {
		if m, err = r.log.Adopt(r.ctx, shared.log, *m); err == nil {
			return m
		}
	}
	r.warnOfRemote("read", err)
	return nil
}

// useRemote uses the remote checkpoint in the background, unless it is still in use. So a slow
// store holds up no task, and only for a while one that is closing.
func (r *State) useRemote(use func(context.Context)) (begun bool) {
	if r.manager.Settings.Checkpoints == "" || !closed(r.uploading) {
		return false
	}
	done := make(chan struct{})
	r.uploading = done
	r.manager.session.Go(func() error {
		defer close(done)
		ctx, cancel := context.WithCancel(r.manager.hard)
		defer cancel()
		defer context.AfterFunc(r.ctx, func() {
			admin.Sleep(ctx, r.manager.Settings.StopTimeout/3)
			cancel()
		})()
		use(ctx)
		return nil
	})
	return true
}

// claim fences the task's former owners from its remote checkpoints.
func (r *State) claim(ctx context.Context) {
	if r.remote.log != nil || r.ctx.Err() != nil || !r.manager.inGroup() {
		return
	}
	shared, err := r.openRemote(ctx, r.manager.remoteCheckpoints())
	if err == nil {
		_, err = shared.log.Claim(ctx)
	}
	if errors.Is(err, checkpoint.ErrDamaged) {
		err = errors.Join(err, checkpoint.Clear(ctx, shared.storage)) // The next claim starts afresh.
	}
	if r.remote = shared; err != nil {
		r.remote.close()
	}
	r.warnOfRemote("claim", err)
}

// upload shares a local checkpoint.
func (r *State) upload(ctx context.Context, m *checkpoint.Manifest) {
	if r.claim(ctx); r.remote.log == nil {
		return
	}
	_, err := r.remote.log.Adopt(ctx, r.log, *m)
	if errors.Is(err, checkpoint.ErrFenced) {
		r.remote.close() // If the task is still this one's, its next checkpoint claims it back.
	}
	r.warnOfRemote("write", err)
}
