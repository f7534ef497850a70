package kafka

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A checkpointer keeps a replica's checkpoints. Each is the rows that a prefix of the
// changelogs gives, all of it committed, so any replica's will do for any other.
type checkpointer struct {
	log       *checkpoint.Log
	last      *checkpoint.Manifest // the background's, while it is busy
	busy      chan struct{}        // closed when the background is done; nil if it never began
	remote    remoteCheckpoint
	uploading chan struct{} // closed when the remote checkpoint is not in use

	// uploadSkipped says that the remote checkpoint was still in use when the last checkpoint was done.
	uploadSkipped bool

	unsaved int64 // bytes of changes
	savedAt time.Time

	// fresh is when the state was last known to have all of its changelogs.
	fresh        time.Time
	startedEmpty bool // it has yet to, having started empty
	invalid      bool
	damaged      atomic.Bool // invalid, as the background has found
}

const (
	// bufferedBytes bounds the changes that the memory backend keeps for its next
	// checkpoints, over all tasks. Each may have minBuffered.
	bufferedBytes = 32 << 20
	minBuffered   = 2 << 20

	// idleCheckpointEvery is how often a task that does not change says that it is still fresh.
	idleCheckpointEvery = time.Hour
)

// invalidate drops state that can no longer catch up, so that the next session rebuilds it.
func (r *replica) invalidate(cause error) error {
	r.invalid = true
	return admin.Retriable(fmt.Errorf("the state of task %v will be rebuilt: %w", r.TaskID, cause))
}

// saveIfDue starts a checkpoint if it is time. The state must all be committed.
func (r *replica) saveIfDue() error {
	s := r.s
	limit := max(bufferedBytes/int64(s.stateful()), minBuffered)
	full := !s.backends.OnDisk() && r.unsaved > limit
	switch age := time.Since(r.savedAt); {
	case len(r.changelogs) == 0 || r.invalid:
		return nil
	case full && r.unsaved > 4*limit:
	case r.saving() || !full && (r.unsaved == 0 || age < s.cfg.CheckpointEvery) && age < idleCheckpointEvery:
		return r.dropMemoryLogs()
	}
	return r.save(nil)
}

func (r *replica) saving() bool { return !closed(r.busy) }

func (r *replica) awaitSaved() { await(r.busy) }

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
func (r *replica) background(f func() error) {
	r.awaitSaved()
	busy := make(chan struct{})
	r.busy = busy
	r.s.spawn(func() error {
		defer close(busy)
		return f()
	})
}

// save fixes the state, and stores it in the background. then, if not nil, follows
// there, while the checkpoint is sure to stay.
func (r *replica) save(then func(*checkpoint.Manifest)) (err error) {
	defer state.Recover(&err)
	r.awaitSaved()
	if r.damaged.Load() {
		return *r.s.damage.Load()
	}
	began, s := time.Now(), r.s
	if r.active && s.group.inGroup() {
		r.fresh = began
	}
	m := &checkpoint.Manifest{Job: s.Application, Time: began, Backend: s.cfg.Backend.String(), Runtime: runtimeName, Partitions: 1, Stores: r.SavedStores()}
	for _, c := range r.changelogs {
		in := checkpoint.Input{
			Topic: c.Changelog, Partition: s.Topics[c.Changelog].ID, Position: strconv.FormatInt(c.parts.ResumeAt(c.next.Load()), 10), Watermark: []int64{r.fresh.UnixMilli()},
		}
		// A row that it has committed itself is followed by a marker, before any other.
		if r.active && c.next.Load() > c.restored {
			in.Skip = 1
		}
		m.Inputs = append(m.Inputs, in)
	}
	var uploads []backend.Upload
	for _, t := range r.tasks {
		if t.backend == nil {
			continue
		}
		upload, err := t.snapshot()
		if err != nil {
			return err
		}
		uploads = append(uploads, upload)
	}
	r.unsaved, r.savedAt = 0, began
	pause, remote := time.Since(began), r.active
	r.background(func() error {
		if err := r.store(m, uploads, pause); err != nil {
			if s.ctx.Err() != nil {
				s.cfg.Logger.Warn("a last checkpoint failed, so the next start replays more of the changelog", "task", r.String(), "cause", err)
			}
			return fmt.Errorf("checkpoint of task %v: %w", r.TaskID, err)
		}
		if then != nil {
			then(m)
		}
		if remote {
			r.uploadSkipped = !r.useRemote(func(ctx context.Context) { r.upload(ctx, m) })
		}
		return nil
	})
	return nil
}

func (r *replica) store(m *checkpoint.Manifest, uploads []backend.Upload, pause time.Duration) error {
	ctx := r.s.hard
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
	r.s.update(func() { r.s.totals.add(taken) })
	if !closed(r.uploading) {
		return nil // An earlier checkpoint is still being read.
	}
	return r.log.Prune(ctx, 1)
}

// saveLast ends the replica's checkpoints.
func (r *replica) saveLast() (err error) {
	r.awaitSaved()
	await(r.uploading)
	r.invalid = r.invalid || r.damaged.Load()
	if r.tasks != nil && r.unsaved > 0 && !r.invalid && !r.ran && r.s.hard.Err() == nil {
		err = r.save(nil)
		r.awaitSaved()
		await(r.uploading)
	}
	if r.uploadSkipped && !r.invalid && r.s.hard.Err() == nil {
		r.useRemote(func(ctx context.Context) { r.upload(ctx, r.last) })
		await(r.uploading)
	}
	if r.remote.close(); r.invalid {
		r.last, err = nil, os.RemoveAll(r.s.checkpointDir(r.TaskID))
	}
	if r.log != nil {
		r.s.retain(r.TaskID, r.last)
	}
	return err
}
