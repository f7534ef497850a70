package restore

import (
	"context"
	"errors"
	"math"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// A memoryLog is the memory backend, whose log of changes can be dropped. Every
// commit writes to it, so between two checkpoints that can grow to many times
// the state. The next checkpoint then has all the rows instead.
type memoryLog struct {
	backend.Instance

	dropped  bool
	renewing bool // the stores may be partway through a renewal
}

func (m *memoryLog) Set(key, value []byte) error {
	if m.dropped {
		return nil
	}
	return m.Instance.Set(key, value)
}

func (m *memoryLog) Delete(key []byte) error {
	if m.dropped {
		return nil
	}
	return m.Instance.Delete(key)
}

func (m *memoryLog) DeletePrefix(prefix []byte) error {
	if m.dropped {
		return nil
	}
	return m.Instance.DeletePrefix(prefix)
}

// drop must not be called during an upload.
func (m *memoryLog) drop() error {
	if m.dropped {
		return nil
	}
	m.dropped = true
	return m.Close()
}

// flush is [state.Set.Flush], which starts the log anew if it was dropped.
func (m *memoryLog) flush(ctx context.Context, log *checkpoint.Log, set *state.Set) (renewed bool, err error) {
	if !m.dropped {
		renewed = set.Flush()
		m.renewing = !renewed
		return renewed, nil
	}
	renewAll := func() bool {
		set.Replayed(math.MaxInt / 2)
		return set.Flush()
	}
	if m.renewing {
		renewAll() // What that renewal had covered is in the old log.
	}
	fresh, err := backend.OpenMemory(ctx, log, nil, nil)
	if err != nil {
		return false, err
	}
	if *m = (memoryLog{Instance: fresh}); !renewAll() {
		return false, errors.New("the stores did not write all their rows")
	}
	return true, nil
}

// snapshot fixes the rows of a stage task that has stores.
func (s *State) snapshot(t *stage) (backend.Upload, error) {
	m, ok := t.backend.(*memoryLog)
	if !ok {
		return t.backend.Snapshot(t.stores.Flush())
	}
	renewed, err := m.flush(s.manager.hard, s.log, t.stores)
	if err != nil {
		return nil, err
	}
	return m.Snapshot(renewed)
}

// dropMemoryLogs drops the memory backend's logs once they are larger than the last checkpoint.
func (s *State) dropMemoryLogs() (err error) {
	if s.manager.backends.OnDisk() || s.unsaved == 0 || s.saving() {
		return nil
	}
	if size, _ := s.last.Size(s.last); s.unsaved <= size {
		return nil
	}
	for _, t := range s.stages {
		if m, ok := t.backend.(*memoryLog); ok {
			err = errors.Join(err, m.drop())
		}
	}
	return err
}
