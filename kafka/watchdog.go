package kafka

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/retrying"
	"github.com/millrace-streams/millrace/internal/task"
)

// watching is what a session's watchdog has found.
type watching struct {
	over chan struct{} // closed when the loop has returned

	blocked atomic.Pointer[error]  // a call that has outlasted a transaction
	overran atomic.Pointer[string] // where a turn since the last commit has taken too long

	filling atomic.Pointer[[]*task.Task] // those of a backfill that is running, upstream first
}

// A heartbeat is that of a task, and for how long it has been the same.
type heartbeat struct {
	beat  uint64
	still time.Duration
}

// watch ends the run if a task stays at one record. The group's client would
// otherwise keep the tasks for an instance that does nothing.
//
// It counts its own ticks, so a pause of the whole process is no fault of a task.
func (s *session) watch() error {
	timeout := s.cfg.TransactionTimeout
	tick := min(max(timeout/16, 10*time.Millisecond), time.Second)
	var (
		beats          map[*task.Task]heartbeat
		turn, buffered int64
		took           time.Duration // of that turn
	)
	for {
		select {
		case <-s.over:
			return nil
		case <-time.After(tick):
		}
		sameTurn, wasBuffered := s.turns.Load() == turn && turn%2 == 1, buffered
		turn, buffered = s.turns.Load(), s.producer.Buffered()
		if sameTurn && s.hard.Err() != nil {
			s.disconnect(true) // The loop cannot.
		}
		// A task may be waiting for the brokers to take records, or for a registry.
		if !sameTurn || buffered > 0 && buffered == wasBuffered || retrying.Any() {
			beats, took = nil, 0
			s.blocked.Store(nil)
			continue
		}
		var slowest *task.Task
		if beats, slowest = s.heartbeats(beats, tick); slowest == nil {
			continue
		}
		if took += tick; took < timeout/4 {
			continue
		}
		operator, record := slowest.Locate(beats[slowest].beat)
		if s.filling.Load() == nil { // A backfill commits during its turn.
			s.overran.Store(new(record + ", in " + operator))
		}
		still := beats[slowest].still
		if still < timeout {
			s.blocked.Store(nil)
			continue
		}
		err := fmt.Errorf("%s: a function has not returned for %v\n\tin %s; nothing committed is lost: mend the function or the record and run again, or raise TransactionTimeout if a call may take so long",
			record, still.Round(time.Second), operator)
		if s.blocked.Store(&err); still >= timeout+timeout/2 {
			s.giveUpTasks(err)
			return nil
		}
	}
}

// heartbeats follows those of a tick ago, and returns the busy task whose has been
// still for longest, if any. Of tasks that call each other, that is the innermost.
func (s *session) heartbeats(before map[*task.Task]heartbeat, tick time.Duration) (now map[*task.Task]heartbeat, slowest *task.Task) {
	now = map[*task.Task]heartbeat{}
	for _, tasks := range s.busyTasks() {
		for _, t := range slices.Backward(tasks) {
			beat, busy := t.Heartbeat()
			if !busy {
				continue
			}
			h := heartbeat{beat: beat}
			if last, ok := before[t]; ok && last.beat == beat {
				h.still = last.still + tick
			}
			if now[t] = h; slowest == nil || h.still > now[slowest].still {
				slowest = t
			}
			break
		}
	}
	return now, slowest
}

// busyTasks returns the tasks that may be at work, grouped by the goroutine that runs them.
func (s *session) busyTasks() (groups [][]*task.Task) {
	if filling := s.filling.Load(); filling != nil {
		return [][]*task.Task{*filling}
	}
	s.shared.Lock()
	replicas := slices.Collect(maps.Values(s.replicas))
	s.shared.Unlock()
	for _, r := range replicas {
		var tasks []*task.Task
		for _, t := range r.currentView().tasks {
			tasks = append(tasks, t.task)
		}
		groups = append(groups, tasks)
	}
	return groups
}

// giveUpTasks ends the run without the goroutine that is blocked.
func (s *session) giveUpTasks(cause error) {
	s.cfg.Logger.Error("giving up this instance's tasks", "cause", cause)
	s.forceLeave.Store(true)
	s.abandon(cause)
	s.disconnect(true)
	s.stuck <- cause
}
