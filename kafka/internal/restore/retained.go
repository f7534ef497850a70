package restore

import (
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/kafka/internal/app"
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

func (s *Manager) checkpointDir(id plan.TaskID) string {
	return filepath.Join(s.Settings.StateDir, "checkpoints", id.String())
}

func (s *Manager) findRetained() {
	for _, id := range s.Plan.TaskIDs {
		if _, err := os.Stat(s.checkpointDir(id)); err == nil {
			m, _ := checkpoint.Open(checkpoint.Dir(s.checkpointDir(id))).Latest(s.session.Context())
			s.retain(id, m)
		}
	}
}

// retain records a task's last checkpoint, which may be nil.
func (s *Manager) retain(id plan.TaskID, m *checkpoint.Manifest) {
	position, _ := s.assess(id, m, app.Extent{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retained[id.Number] = retainedCheckpoint{position, time.Now()}
}

// DeleteExpired deletes the checkpoints that have been retained for long, of tasks that are unused.
func (s *Manager) DeleteExpired(unused func(task int) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for task, d := range s.retained {
		if time.Since(d.since) > retainFor && unused(task) {
			delete(s.retained, task)
			if err := os.RemoveAll(s.checkpointDir(s.Plan.TaskIDs[task])); err != nil {
				s.Logger.Warn("cannot delete the checkpoint of a task that has moved", "cause", err)
			}
		}
	}
}

// AddRetained adds how far each retained checkpoint has come, for the tasks that positions lacks.
func (s *Manager) AddRetained(positions map[int]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for task, d := range s.retained {
		if _, open := positions[task]; !open && d.position > 0 {
			positions[task] = d.position
		}
	}
}
