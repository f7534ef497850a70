package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// open gives the replica the newest usable checkpoint, or else no rows.
func (r *replica) open() error {
	s := r.s
	r.savedAt = time.Now()
	if len(r.changelogs) == 0 {
		return r.load(nil)
	}
	logs, err := s.listExtent(r.ctx, r.changelogPartitions()...)
	if err == nil {
		err = r.openCheckpoint(logs)
	}
	if err != nil {
		return err
	}
	return r.alignChangelogs(logs)
}

func (r *replica) openCheckpoint(logs extent) error {
	s := r.s
	r.log = checkpoint.Open(checkpoint.Dir(s.checkpointDir(r.TaskID)))
	// A local checkpoint that proves to be damaged is dropped, and the remote one tried.
	for range 2 {
		m, own, err := r.newest(logs)
		if err == nil && m == nil {
			break
		}
		if err == nil {
			err = r.loadCheckpoint(m, own)
		}
		if err == nil || r.ctx.Err() != nil {
			return err
		}
		if _, newer := errors.AsType[*checkpoint.VersionError](err); newer {
			return err
		}
		if refusal := r.needsCheckpoint(logs, fmt.Errorf("its own cannot be used: %w", err)); refusal != nil && !errors.Is(err, checkpoint.ErrDamaged) {
			return refusal
		}
		s.cfg.Logger.Warn("a checkpoint cannot be used, so more of the changelog will be replayed", "task", r.String(), "cause", err)
		if err := os.RemoveAll(s.checkpointDir(r.TaskID)); err != nil {
			return err
		}
		r.log = checkpoint.Open(checkpoint.Dir(s.checkpointDir(r.TaskID)))
	}
	if err := r.needsCheckpoint(logs, errNoCheckpoint); err != nil {
		return err
	}
	return r.load(nil)
}

// verifyAfter lets a task catch up first.
const verifyAfter = 2 * time.Second

// loadCheckpoint is load that starts on this instance's own lsm tables unread,
// since Pebble checks each block that it uses, and verifies them meanwhile.
func (r *replica) loadCheckpoint(m *checkpoint.Manifest, own bool) error {
	trusted := own && r.s.backends.OnDisk()
	r.log.TrustLinks(trusted)
	defer r.log.TrustLinks(false)
	if err := r.load(m); err != nil || !trusted {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.background(func() error {
		admin.Sleep(r.ctx, verifyAfter)
		for b := range m.Blobs() {
			if err := r.log.CopyBlob(r.s.hard, io.Discard, b); errors.Is(err, checkpoint.ErrDamaged) {
				r.damaged.Store(true)
				r.s.damage.Store(new(admin.Retriable(fmt.Errorf("the state of task %v will be rebuilt: %w", r.TaskID, err))))
				return *r.s.damage.Load()
			}
		}
		return nil
	})
	return nil
}

// newest returns the best checkpoint, which it has made local, or nil. It says
// whether that was local before.
func (r *replica) newest(logs extent) (_ *checkpoint.Manifest, own bool, _ error) {
	local, err := r.log.Latest(r.ctx)
	if err != nil {
		return nil, false, err
	}
	position, unusable := r.s.assess(r.TaskID, local, logs)
	if copied := r.download(position, logs); copied != nil {
		return copied, false, nil
	}
	if local != nil && unusable != nil {
		return nil, false, unusable
	}
	return local, true, nil
}

// assess returns how far a checkpoint had come in a task's changelogs, or why the
// rest of them cannot follow it. Their extent is zero if it is not known.
func (s *session) assess(id plan.TaskID, m *checkpoint.Manifest, logs extent) (position int64, _ error) {
	switch {
	case m == nil:
		return 0, errNoCheckpoint
	case m.Runtime != runtimeName || m.Backend != s.cfg.Backend.String() || !slices.Equal(m.Stores, id.SavedStores()) || len(m.Inputs) != len(id.Stores):
		return 0, errors.New("it is of another backend, or of other stores")
	}
	for i, in := range m.Inputs {
		offset, err := strconv.ParseInt(in.Position, 10, 64)
		switch topic := id.Stores[i].Changelog; {
		case err != nil || len(in.Watermark) == 0 || in.Topic != topic || in.Partition != s.Topics[topic].ID:
			return 0, fmt.Errorf("topic %s is not the one that it was taken from", topic)
		case offset+int64(in.Skip) < logs.deleted[admin.TopicPartition{Topic: topic, Partition: int32(id.Partition)}]:
			return 0, fmt.Errorf("it ends at offset %d of topic %s, and the records after that have been deleted", offset, topic)
		case s.tooOld(id, time.UnixMilli(in.Watermark[0])) && !isComplete(id, m, logs):
			return 0, errors.New("it is older than its changelogs keep deletions, so deleted keys could come back")
		}
		position += offset
	}
	return position, nil
}

// isComplete reports whether no row follows a checkpoint in its changelogs.
func isComplete(id plan.TaskID, m *checkpoint.Manifest, logs extent) bool {
	return !slices.ContainsFunc(m.Inputs, func(in checkpoint.Input) bool {
		offset, _ := strconv.ParseInt(in.Position, 10, 64)
		end, known := logs.ends[admin.TopicPartition{Topic: in.Topic, Partition: int32(id.Partition)}]
		return !known || offset+int64(in.Skip) < end
	})
}

// tooOld reports whether compaction may have purged a tombstone written since a
// time. A tenth is kept in hand for clocks that differ.
func (s *session) tooOld(id plan.TaskID, fresh time.Time) bool {
	return slices.ContainsFunc(id.Stores, func(st plan.Store) bool {
		return time.Since(fresh) > s.Topics[st.Changelog].Duration("delete.retention.ms", 24*time.Hour)/10*9
	})
}

// load builds the stage tasks with the rows of a checkpoint, which may be nil.
func (r *replica) load(m *checkpoint.Manifest) (err error) {
	var tasks []*stageTask
	group := 0
	for _, stage := range r.Stages {
		t := r.newTask(stage)
		if tasks = append(tasks, t); len(t.State.Stores()) == 0 || err != nil {
			continue
		}
		var blobs []checkpoint.Blob
		if m != nil {
			blobs = m.Groups[group][0]
		}
		group++
		err = t.openBackend(r.ctx, blobs)
	}
	if err != nil {
		for _, t := range tasks {
			if t.backend != nil {
				err = errors.Join(err, t.backend.Close())
			}
		}
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks, r.last, r.fresh, r.startedEmpty = tasks, new(checkpoint.Manifest), time.Now(), m == nil
	if m != nil {
		r.last, r.fresh = m, time.UnixMilli(m.Inputs[0].Watermark[0])
		for i, c := range r.changelogs {
			offset, _ := strconv.ParseInt(m.Inputs[i].Position, 10, 64)
			c.next.Store(offset)
		}
	}
	r.updateView(func(v *view) { v.open = true })
	return nil
}

func (t *stageTask) openBackend(ctx context.Context, blobs []checkpoint.Blob) (err error) {
	backends := t.r.s.backends
	if t.backend, err = backends.Open(ctx, t.State, t.r.log, blobs); err != nil {
		return err
	}
	if !backends.OnDisk() {
		t.backend = &memoryLog{Instance: t.backend}
	}
	return t.attach(len(blobs) > 0)
}
