package restore

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
)

const (
	// bufferedBytes bounds the changes that the memory backend keeps for its next
	// checkpoints, over all tasks. Each may have minBuffered.
	bufferedBytes = 32 << 20
	minBuffered   = 2 << 20

	// idleCheckpointEvery is how often a task that does not change says that it is still fresh.
	idleCheckpointEvery = time.Hour
)

// invalidate drops state that can no longer catch up, so that the next session rebuilds it.
func (r *State) invalidate(cause error) error {
	r.invalid = true
	return admin.Retriable(fmt.Errorf("the state of task %v will be rebuilt: %w", r.id, cause))
}

// SaveIfDue starts a checkpoint if it is time. The state must all be committed.
func (r *State) SaveIfDue() error {
	s := r.manager
	limit := max(bufferedBytes/int64(s.Plan.StatefulTasks()), minBuffered)
	full := !s.backends.OnDisk() && r.unsaved > limit
	switch age := time.Since(r.savedAt); {
	case len(r.changelogs) == 0 || r.invalid:
		return nil
	case full && r.unsaved > 4*limit:
	case r.saving() || !full && (r.unsaved == 0 || age < s.Settings.CheckpointEvery) && age < idleCheckpointEvery:
		return r.dropMemoryLogs()
	}
	return r.Save(nil)
}

func (r *State) saving() bool { return !closed(r.busy) }

func (r *State) awaitSaved() { await(r.busy) }

// closed and await take a nil channel for work that never began.
func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return done == nil
	}
}

func await(done <-chan struct{}) {
	if done != nil {
		<-done
	}
}

// background runs f once what went before it is done.
func (r *State) background(f func() error) {
	r.awaitSaved()
	busy := make(chan struct{})
	r.busy = busy
	r.manager.session.Go(func() error {
		defer close(busy)
		return f()
	})
}

// Save fixes the state, and stores it in the background. then, if not nil, follows
// there, while the checkpoint is sure to stay.
func (r *State) Save(then func(*checkpoint.Log, *checkpoint.Manifest)) (err error) {
	defer state.Recover(&err)
	r.awaitSaved()
	if r.damaged.Load() {
		return r.manager.Damage()
	}
	began, s := time.Now(), r.manager
	if r.active && s.inGroup() {
		r.fresh = began
	}
	m := &checkpoint.Manifest{Job: s.Plan.Application, Time: began, Backend: s.Settings.Backend.String(), Runtime: app.RuntimeName, Partitions: 1, Stores: r.id.SavedStores()}
	for _, c := range r.changelogs {
		in := checkpoint.Input{
			Topic: c.Changelog, Partition: s.Plan.Topics[c.Changelog].ID, Position: strconv.FormatInt(c.rows.ResumeAt(c.next.Load()), 10), Watermark: []int64{r.fresh.UnixMilli()},
		}
		// A row that it has committed itself is followed by a marker, before any other.
		if r.active && c.next.Load() > c.restored {
			in.Skip = 1
		}
		m.Inputs = append(m.Inputs, in)
	}
	var uploads []backend.Upload
	for _, t := range r.stages {
		if t.backend == nil {
			continue
		}
		upload, err := r.snapshot(t)
		if err != nil {
			return err
		}
		uploads = append(uploads, upload)
	}
	r.unsaved, r.savedAt = 0, began
	pause, remote := time.Since(began), r.active
	r.background(func() error {
		if err := r.store(m, uploads, pause); err != nil {
			if s.session.Context().Err() != nil {
				s.Logger.Warn("a last checkpoint failed, so the next start replays more of the changelog", "task", r.id.String(), "cause", err)
			}
			return fmt.Errorf("checkpoint of task %v: %w", r.id, err)
		}
		if then != nil {
			then(r.log, m)
		}
		if remote {
			r.uploadSkipped = !r.useRemote(func(ctx context.Context) { r.upload(ctx, m) })
		}
		return nil
	})
	return nil
}

func (r *State) store(m *checkpoint.Manifest, uploads []backend.Upload, pause time.Duration) error {
	ctx := r.manager.hard
	for _, upload := range uploads {
		blobs, err := upload(ctx, r.log)
		if err != nil {
			return err
		}
		m.Groups = append(m.Groups, [][]checkpoint.Blob{blobs})
	}
	m.ID = r.last.ID + 1
	if err := r.log.Publish(ctx, m); err != nil {
		return err
	}
	taken := host.Checkpoint{Time: m.Time, Duration: time.Since(m.Time), Pause: pause}
	taken.Bytes, taken.UploadedBytes = m.Size(r.last)
	r.last = m
	r.manager.Meter.Update(func(t *app.Totals) { t.AddCheckpoint(taken) })
	if !closed(r.uploading) {
		return nil // An earlier checkpoint is still being read.
	}
	return r.log.Prune(ctx, 1)
}

// SaveLast ends the checkpoints. It takes one more, unless the task has changes that were not committed.
func (r *State) SaveLast(uncommitted bool) (err error) {
	r.awaitSaved()
	await(r.uploading)
	r.invalid = r.invalid || r.damaged.Load()
	if r.IsOpen() && r.unsaved > 0 && !r.invalid && !uncommitted && r.manager.hard.Err() == nil {
		err = r.Save(nil)
		r.awaitSaved()
		await(r.uploading)
	}
	if r.uploadSkipped && !r.invalid && r.manager.hard.Err() == nil {
		r.useRemote(func(ctx context.Context) { r.upload(ctx, r.last) })
		await(r.uploading)
	}
	if r.remote.close(); r.invalid {
		r.last, err = nil, os.RemoveAll(r.manager.checkpointDir(r.id))
	}
	if r.log != nil {
		r.manager.retain(r.id, r.last)
	}
	return err
}
