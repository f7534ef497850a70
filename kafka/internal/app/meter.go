package app

import (
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// Totals are the counts of one run.
type Totals struct {
	Counts                                          task.Counts
	Commits, Aborts, Checkpoints, Replayed, Skipped int64
	UploadedBytes                                   int64
	Recent                                          []job.Checkpoint
	Finished                                        bool
}

// recentCheckpoints is how many a report lists.
const recentCheckpoints = 60

// AddCheckpoint counts a checkpoint, and numbers it.
func (t *Totals) AddCheckpoint(c job.Checkpoint) {
	t.Checkpoints++
	c.ID, t.UploadedBytes = t.Checkpoints, t.UploadedBytes+c.UploadedBytes
	t.Recent = append(slices.Clone(t.Recent[max(len(t.Recent)+1-recentCheckpoints, 0):]), c)
}

// A Meter keeps totals for any goroutine.
type Meter struct {
	mu     sync.Mutex
	totals Totals
}

// Update changes the totals.
func (m *Meter) Update(change func(*Totals)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.totals)
}

// Read returns the totals.
func (m *Meter) Read() (totals Totals) {
	m.Update(func(t *Totals) { totals = *t })
	return totals
}
