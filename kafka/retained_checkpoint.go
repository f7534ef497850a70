package kafka

import (
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A retainedCheckpoint is that of a task which this instance has no replica of.
// It draws the task back here, for a while.
type retainedCheckpoint struct {
	position int64
	since    time.Time
}

// retainFor is how long the checkpoint of a task that has moved away stays on disk.
const retainFor = time.Hour

func (s *session) checkpointDir(id plan.TaskID) string {
	return filepath.Join(s.cfg.StateDir, "checkpoints", id.String())
}

func (s *session) findRetained() {
	for _, id := range s.TaskIDs {
		if _, err := os.Stat(s.checkpointDir(id)); err == nil {
			m, _ := checkpoint.Open(checkpoint.Dir(s.checkpointDir(id))).Latest(s.ctx)
			s.retain(id, m)
		}
	}
}

// retain records a task's last checkpoint, which may be nil.
func (s *session) retain(id plan.TaskID, m *checkpoint.Manifest) {
	position, _ := s.assess(id, m, extent{})
	s.shared.Lock()
	defer s.shared.Unlock()
	s.retained[id.Number] = retainedCheckpoint{position, time.Now()}
}

// deleteExpired deletes the checkpoints that have been retained for long. It runs on the loop.
func (s *session) deleteExpired() {
	s.shared.Lock()
	defer s.shared.Unlock()
	for task, d := range s.retained {
		if r := s.replicas[task]; time.Since(d.since) > retainFor && (r == nil || closed(r.closed)) {
			delete(s.retained, task)
			if err := os.RemoveAll(s.checkpointDir(s.TaskIDs[task])); err != nil {
				s.cfg.Logger.Warn("cannot delete the checkpoint of a task that has moved", "cause", err)
			}
		}
	}
}

// copies returns how far this instance's state has come in each task, and which keep up.
func (s *session) copies() (positions map[int]int64, ready []int) {
	s.shared.Lock()
	defer s.shared.Unlock()
	positions = map[int]int64{}
	for task, d := range s.retained {
		if d.position > 0 {
			positions[task] = d.position
		}
	}
	for task, r := range s.replicas {
		v := r.currentView()
		if !v.open || closed(r.closed) || len(r.changelogs) == 0 {
			continue
		}
		positions[task] = 0
		for _, c := range r.changelogs {
			positions[task] += c.next.Load()
		}
		if v.ready && r.ctx.Err() == nil {
			ready = append(ready, task)
		}
	}
	return positions, ready
}
