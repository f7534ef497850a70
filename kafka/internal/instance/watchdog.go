package instance

import "github.com/millrace-streams/millrace/internal/task"

// watch ends the run without a goroutine that is blocked.
func (s *session) watch() error {
	if cause := s.watchdog.Run(s, s.cfg.Client.TransactionTimeout, s.over); cause != nil {
		s.Logger.Error("giving up this instance's tasks", "cause", cause)
		s.run.forceLeave.Store(true)
		s.instance.Abandon(cause)
		s.disconnect(true)
		s.run.stuck <- cause
	}
	return nil
}

// Tasks implements [watchdog.Session].
func (s *session) Tasks() (groups [][]*task.Task) {
	for _, r := range s.every() {
		groups = append(groups, r.Tasks())
	}
	return groups
}

// Buffered implements [watchdog.Session].
func (s *session) Buffered() int64 { return s.producer.Buffered() }

// StillBusy implements [watchdog.Session].
func (s *session) StillBusy() {
	if s.run.hard.Err() != nil {
		s.disconnect(true) // The loop cannot.
	}
}
