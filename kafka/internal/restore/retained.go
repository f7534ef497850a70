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

func (mgr *Manager) checkpointDir(id plan.TaskID) string {
	return filepath.Join(mgr.Settings.StateDir, "checkpoints", id.String())
}

func (mgr *Manager) findRetained() {
	for _, id := range mgr.Plan.TaskIDs {
		if _, err := os.Stat(mgr.checkpointDir(id)); err == nil {
			m, _ := checkpoint.Open(checkpoint.Dir(mgr.checkpointDir(id))).Latest(mgr.session.Context())
			mgr.retain(id, m)
		}
	}
}

// retain records a task's last checkpoint, which may be nil.
func (mgr *Manager) retain(id plan.TaskID, m *checkpoint.Manifest) {
	position, _ := mgr.assess(id, m, app.Extent{})
	mgr.mu.Lock()
	defer mgr.mu.Unlock()
	mgr.retained[id.Number] = retainedCheckpoint{position, time.Now()}
}

// DeleteExpired deletes the checkpoints that have been retained for long, of tasks that are unused.
func (mgr *Manager) DeleteExpired(unused func(task int) bool) {
	mgr.mu.Lock()
	defer mgr.mu.Unlock()
	for task, d := range mgr.retained {
		if time.Since(d.since) > retainFor && unused(task) {
			delete(mgr.retained, task)
			if err := os.RemoveAll(mgr.checkpointDir(mgr.Plan.TaskIDs[task])); err != nil {
				mgr.Logger.Warn("cannot delete the checkpoint of a task that has moved", "cause", err)
			}
		}
	}
}

// AddRetained adds how far each retained checkpoint has come, for the tasks that positions lacks.
func (mgr *Manager) AddRetained(positions map[int]int64) {
	mgr.mu.Lock()
	defer mgr.mu.Unlock()
	for task, d := range mgr.retained {
		if _, open := positions[task]; !open && d.position > 0 {
			positions[task] = d.position
		}
	}
}
