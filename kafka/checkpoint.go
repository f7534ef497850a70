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
)

// A saver keeps a replica's checkpoints. Each is the rows that a prefix of the
// changelogs gives, all of it committed, so any replica's will do for any other.
type saver struct {
	log     *checkpoint.Log
	last    *checkpoint.Manifest // the background's, while it is busy
	busy    chan struct{}        // closed when the background is done; nil if it never began
	mirror  mirror
	sharing chan struct{} // closed when the mirror is not in use

	// unshared says that the mirror was still in use when the last checkpoint was done.
	unshared bool

	unsaved int64 // bytes of changes
	savedAt time.Time

	// fresh is when the state was last known to have all of its changelogs.
	fresh       time.Time
	fromNothing bool // it has yet to, having started empty
	spoilt      bool
	damaged     atomic.Bool // spoilt, as the background has found
}

const (
	// bufferedBytes bounds the changes that the memory backend keeps for its next
	// checkpoints, over all tasks. Each may have minBuffered.
	bufferedBytes = 32 << 20
	minBuffered   = 2 << 20

	// restamp is how often a task that does not change says that it is still fresh.
	restamp = time.Hour
)

// spoil drops state that can no longer catch up, so that the next session rebuilds it.
func (r *replica) spoil(cause error) error {
	r.spoilt = true
	return passing{fmt.Errorf("the state of task %v will be rebuilt: %w", r.slot, cause)}
}

// saveIfDue starts a checkpoint if it is time. The state must all be committed.
func (r *replica) saveIfDue() error {
	s := r.s
	limit := max(bufferedBytes/int64(s.stateful()), minBuffered)
	full := s.lsm == nil && r.unsaved > limit
	switch age := time.Since(r.savedAt); {
	case len(r.changelogs) == 0 || r.spoilt:
		return nil
	case full && r.unsaved > 4*limit:
	case r.saving() || !full && (r.unsaved == 0 || age < s.cfg.CheckpointEvery) && age < restamp:
		return r.shed()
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
	if r.active && s.group.present() {
		r.fresh = began
	}
	m := &checkpoint.Manifest{Job: s.application, Time: began, Backend: s.cfg.Backend.String(), Runtime: runtimeName, Partitions: 1, Stores: r.savedStores()}
	for _, c := range r.changelogs {
		in := checkpoint.Input{
			Topic: c.store.topic, Partition: s.topics[c.store.topic].id, Position: strconv.FormatInt(c.parts.resumeAt(c.next.Load()), 10), Watermark: []int64{r.fresh.UnixMilli()},
		}
		// A row that it has committed itself is followed by a marker, before any other.
		if r.active && c.next.Load() > c.restored {
			in.Skip = 1
		}
		m.Inputs = append(m.Inputs, in)
	}
	var uploads []backend.Upload
	for _, p := range r.parts {
		if p.backend == nil {
			continue
		}
		upload, err := p.snapshot()
		if err != nil {
			return err
		}
		uploads = append(uploads, upload)
	}
	r.unsaved, r.savedAt = 0, began
	pause, mirrored := time.Since(began), r.active
	r.background(func() error {
		if err := r.store(m, uploads, pause); err != nil {
			if s.ctx.Err() != nil {
				s.cfg.Logger.Warn("a last checkpoint failed, so the next start replays more of the changelog", "task", r.String(), "cause", err)
			}
			return fmt.Errorf("checkpoint of task %v: %w", r.slot, err)
		}
		if then != nil {
			then(m)
		}
		if mirrored {
			r.unshared = !r.share(func(ctx context.Context) { r.copyOut(ctx, m) })
		}
		return nil
	})
	return nil
}

// savedStores lists the unit's stores, with a group for each stage that has any.
func (s slot) savedStores() (stores []checkpoint.Store) {
	group := -1
	for i, st := range s.stores {
		if i == 0 || st.stage != s.stores[i-1].stage {
			group++
		}
		stores = append(stores, checkpoint.Store{Name: st.Name, Kind: st.Kind, ID: st.ID, Group: group})
	}
	return stores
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
	r.s.update(func() { r.s.tally.add(taken) })
	if !closed(r.sharing) {
		return nil // An earlier checkpoint is still being read.
	}
	return r.log.Prune(ctx, 1)
}

// saveLast ends the replica's checkpoints.
func (r *replica) saveLast() (err error) {
	r.awaitSaved()
	await(r.sharing)
	r.spoilt = r.spoilt || r.damaged.Load()
	if r.parts != nil && r.unsaved > 0 && !r.spoilt && !r.ran && r.s.hard.Err() == nil {
		err = r.save(nil)
		r.awaitSaved()
		await(r.sharing)
	}
	if r.unshared && !r.spoilt && r.s.hard.Err() == nil {
		r.share(func(ctx context.Context) { r.copyOut(ctx, r.last) })
		await(r.sharing)
	}
	if r.mirror.close(); r.spoilt {
		r.last, err = nil, os.RemoveAll(r.s.checkpointDir(r.slot))
	}
	if r.log != nil {
		r.s.rest(r.slot, r.last)
	}
	return err
}
