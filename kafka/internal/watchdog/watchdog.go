// Package watchdog finds a task that stays at one record. The group's client would
// otherwise keep the tasks for an instance that does nothing.
package watchdog

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/retrying"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Watchdog follows the turns in which a session runs the user's functions.
type Watchdog struct {
	turns   atomic.Int64                 // counts their beginnings and ends, so it is odd during one
	blocked atomic.Pointer[error]        // a call that has outlasted a transaction
	overran atomic.Pointer[string]       // where a turn since the last commit has taken too long
	filling atomic.Pointer[[]*task.Task] // those of a backfill that is running, upstream first
}

// A Session is what a watchdog watches.
type Session interface {
	// Tasks returns those that may be at work, grouped by the goroutine that runs them.
	Tasks() [][]*task.Task
	// Buffered counts the records that await their acknowledgement.
	Buffered() int64
	// Outage reports whether any source or sink waits for a server.
	Outage() bool
	// StillBusy is called at each tick that finds the same turn under way.
	StillBusy()
}

// Turn calls run as one turn of the session's tasks.
func (w *Watchdog) Turn(run func() error) error {
	w.turns.Add(1)
	defer w.turns.Add(1)
	return run()
}

// Backfill calls run as a turn of other tasks.
func (w *Watchdog) Backfill(tasks []*task.Task, run func() error) error {
	w.filling.Store(&tasks)
	defer w.filling.Store(nil)
	return w.Turn(run)
}

// Committed follows each commit of the tasks.
func (w *Watchdog) Committed() { w.overran.Store(nil) }

// Overran returns where a turn since the last commit has taken too long, or nil.
func (w *Watchdog) Overran() *string { return w.overran.Load() }

// Blocked describes a call that has outlasted a transaction, or returns nil.
func (w *Watchdog) Blocked() error {
	if err := w.blocked.Load(); err != nil {
		return *err
	}
	return nil
}

// A heartbeat is that of a task, and for how long it has been the same.
type heartbeat struct {
	beat  uint64
	still time.Duration
}

// Run returns nil once over is closed, or an error if a call takes half as long again as
// the time-out of a transaction.
//
// It counts its own ticks, so a pause of the whole process is no fault of a task.
func (w *Watchdog) Run(s Session, timeout time.Duration, over <-chan struct{}) error {
	tick := min(max(timeout/16, 10*time.Millisecond), time.Second)
	var (
		beats          map[*task.Task]heartbeat
		turn, buffered int64
		took           time.Duration // of that turn
	)
	for {
		select {
		case <-over:
			return nil
		case <-time.After(tick):
		}
		sameTurn, wasBuffered := w.turns.Load() == turn && turn%2 == 1, buffered
		turn, buffered = w.turns.Load(), s.Buffered()
		if sameTurn {
			s.StillBusy()
		}
		// A task may be waiting for the brokers to take records, or for a registry or a sink's server.
		if !sameTurn || buffered > 0 && buffered == wasBuffered || retrying.Any() || s.Outage() && w.inSink(s) {
			beats, took = nil, 0
			w.blocked.Store(nil)
			continue
		}
		var slowest *task.Task
		if beats, slowest = w.heartbeats(s, beats, tick); slowest == nil {
			continue
		}
		if took += tick; took < timeout/4 {
			continue
		}
		operator, record := slowest.Locate(beats[slowest].beat)
		if output := slowest.View().Wait.Output; output != "" {
			operator, record = fmt.Sprintf("the sink of %q", output), "some rows of output"
		}
		if w.filling.Load() == nil { // A backfill commits during its turn.
			w.overran.Store(new(record + ", in " + operator))
		}
		still := beats[slowest].still
		if still < timeout {
			w.blocked.Store(nil)
			continue
		}
		err := fmt.Errorf("%s: a function has not returned for %v\n\tin %s; nothing committed is lost: mend the function or the record and run again, or raise TransactionTimeout if a call may take so long",
			record, still.Round(time.Second), operator)
		if w.blocked.Store(&err); still >= timeout+timeout/2 {
			return err
		}
	}
}

// heartbeats follows those of a tick ago, and returns the busy task whose has been
// still for longest, if any. Of tasks that call each other, that is the innermost.
func (w *Watchdog) heartbeats(s Session, before map[*task.Task]heartbeat, tick time.Duration) (now map[*task.Task]heartbeat, slowest *task.Task) {
	now = map[*task.Task]heartbeat{}
	for _, tasks := range w.groups(s) {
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

func (w *Watchdog) groups(s Session) [][]*task.Task {
	if filling := w.filling.Load(); filling != nil {
		return [][]*task.Task{*filling}
	}
	return s.Tasks()
}

// inSink reports whether any task is in a call of a sink.
func (w *Watchdog) inSink(s Session) bool {
	return slices.ContainsFunc(slices.Concat(w.groups(s)...), func(t *task.Task) bool { return t.View().Wait.Output != "" })
}
