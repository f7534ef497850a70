package kafka

import (
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// A dormant checkpoint is that of a task which this instance has no replica of.
// It draws the task back here, for a while.
type dormant struct {
	position int64
	since    time.Time
}

// keepDormant is how long the checkpoint of a task that has moved away stays on disk.
const keepDormant = time.Hour

func (s *session) checkpointDir(at slot) string {
	return filepath.Join(s.cfg.StateDir, "checkpoints", at.String())
}

func (s *session) findDormant() {
	for _, at := range s.slots {
		if _, err := os.Stat(s.checkpointDir(at)); err == nil {
			m, _ := checkpoint.Open(checkpoint.Dir(s.checkpointDir(at))).Latest(s.ctx)
			s.rest(at, m)
		}
	}
}

// rest records a task's last checkpoint, which may be nil.
func (s *session) rest(at slot, m *checkpoint.Manifest) {
	position, _ := s.assess(at, m, extent{})
	s.shared.Lock()
	defer s.shared.Unlock()
	s.dormant[at.number] = dormant{position, time.Now()}
}

// sweep deletes the checkpoints that have been dormant for long. It runs on the loop.
func (s *session) sweep() {
	s.shared.Lock()
	defer s.shared.Unlock()
	for task, d := range s.dormant {
		if r := s.replicas[task]; time.Since(d.since) > keepDormant && (r == nil || closed(r.closed)) {
			delete(s.dormant, task)
			if err := os.RemoveAll(s.checkpointDir(s.slots[task])); err != nil {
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
	for task, d := range s.dormant {
		if d.position > 0 {
			positions[task] = d.position
		}
	}
	for task, r := range s.replicas {
		v := r.look()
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
