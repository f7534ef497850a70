package backend

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// A compaction of level 0 rewrites the level below it, all of which the next
	// checkpoint uploads. So it waits until level 0 has this share of that
	// level's size, or is so deep that reads suffer.
	worthwhileShare = 4 // a quarter
	deepSublevels   = 16

	// Writes wait for compactions at this depth.
	maxSublevels = 32
)

// worthCompacting reports whether the compactions that Pebble wants should start.
func worthCompacting(m *pebble.Metrics) bool {
	var below, total int64
	for _, level := range m.Levels[1:] {
		if level.Score >= 1 {
			return true
		}
		if total += level.TablesSize; below == 0 {
			below = level.TablesSize
		}
	}
	garbage := int64(m.Table.Garbage.PointDeletionsBytesEstimate + m.Table.Garbage.RangeDeletionsBytesEstimate)
	top := m.Levels[0]
	return top.Sublevels >= deepSublevels || top.TablesSize*worthwhileShare >= below || garbage*worthwhileShare >= total
}

// A scheduler runs one database's compactions, one at a time and only once they
// are worth it. It decides on its own goroutine, because Pebble asks while it
// holds the lock that its metrics need.
type scheduler struct {
	poked   chan struct{}
	stopped chan struct{}
	stop    sync.Once
	done    sync.WaitGroup
	busy    atomic.Bool
}

func newScheduler() *scheduler {
	return &scheduler{poked: make(chan struct{}, 1), stopped: make(chan struct{})}
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) {
	s.done.Go(func() { s.run(db.(*pebble.DB)) })
}

func (s *scheduler) run(db *pebble.DB) {
	// Once started it goes on until Pebble wants no more, or it would hover at the limit.
	for started := false; ; {
		select {
		case <-s.stopped:
			return
		case <-s.poked:
		}
		if s.busy.Load() {
			continue
		}
		waiting, _ := db.GetWaitingCompaction()
		if started = waiting && (started || worthCompacting(db.Metrics())); !started {
			continue
		}
		s.busy.Store(true)
		if started = db.Schedule(s); !started {
			s.busy.Store(false)
		}
	}
}

func (s *scheduler) poke() {
	select {
	case s.poked <- struct{}{}:
	default:
	}
}

func (s *scheduler) Unregister() {
	s.stop.Do(func() { close(s.stopped) })
	s.done.Wait()
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.poke()
	return false, nil
}

func (s *scheduler) UpdateGetAllowedWithoutPermission() { s.poke() }

// Done and the methods below make it the handle of the compaction that is running.
func (s *scheduler) Done() {
	s.busy.Store(false)
	s.poke()
}

func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
