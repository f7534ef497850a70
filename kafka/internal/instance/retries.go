package instance

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

// How often in a row a session may fail without progress. A transaction that the
// tasks have made time out gets fewer tries, since each is long.
const (
	maxFailures = 10
	maxOverruns = 3

	// After so many the health check fails, until none has come for unhealthyFor.
	unhealthyFailures = 5
	unhealthyFor      = 15 * time.Second
)

// retries are the failures of a run's sessions that no progress has followed.
type retries struct {
	byTask map[int]int // the times that its work has been dropped since it last committed any

	// A failure may also come before any work. It then repeats word for word, and soon.
	last    string
	repeats int

	// oneAtATime says that the last session's tasks took too long, so that the next
	// one's take a record at a time.
	oneAtATime bool
}

// noteProgress follows a commit.
func (s *session) noteProgress(committed []*worker.Replica) {
	s.watchdog.Committed()
	for _, r := range committed {
		if r.Worked() {
			r.ResetWorked()
			delete(s.run.retries.byTask, r.Number)
			// A task that has yet to start may be the one that keeps failing.
			if s.applied != nil && len(s.working) == len(s.applied.Own.Active) {
				s.run.retries.repeats = 0
			}
		}
	}
}

// checkRetry returns the retriable error that has ended a session of some length, or a final
// one if trying again has proved useless.
func (s *session) checkRetry(err error, lasted time.Duration) error {
	failed, overran := &s.run.retries, s.watchdog.Overran()
	if failed.oneAtATime = overran != nil; overran == nil && isOutage(err) {
		return err
	}
	if err.Error() != failed.last || lasted > time.Minute {
		failed.last, failed.repeats = err.Error(), 0
	}
	failed.repeats++
	dropped := 0
	for _, r := range s.working {
		if r.Worked() {
			if failed.byTask == nil {
				failed.byTask = map[int]int{}
			}
			failed.byTask[r.Number]++
			dropped = max(dropped, failed.byTask[r.Number])
		}
	}
	// The error is given as text, so that the result is not retriable.
	switch times := max(dropped, failed.repeats); {
	case overran != nil && dropped >= maxOverruns:
		return fmt.Errorf("%s: its work does not fit in a transaction, which has failed %d times with no progress: %s; nothing committed is lost: raise TransactionTimeout from %v, or do less for one record",
			*overran, dropped, err.Error(), s.cfg.Client.TransactionTimeout)
	case errors.Is(err, errLongTransaction) && dropped >= maxOverruns:
		return fmt.Errorf("%s, %d times with no progress; nothing committed is lost: raise TransactionTimeout from %v, and the brokers' transaction.max.timeout.ms with it",
			err.Error(), dropped, s.cfg.Client.TransactionTimeout)
	case times >= maxFailures:
		return fmt.Errorf("the application has failed %d times with no progress: %s; nothing committed is lost: mend that, with the brokers' logs if they have refused something, and run again", times, err.Error())
	case times >= unhealthyFailures:
		s.instance.update(func() {
			s.instance.health.repeatedFailure, s.instance.health.repeatedFailureAt = fmt.Sprintf("it has failed %d times with no progress: %v", times, err), time.Now()
		})
	}
	return err
}

// isOutage reports whether an error says only that a server was away or not ready,
// or that the group has changed. That is waited out for as long as it takes.
func isOutage(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable || code == kerr.ConcurrentTransactions
	}
	_, asked := errors.AsType[admin.RequestError](err)
	return asked || errors.Is(err, group.ErrLost) || errors.Is(err, barrier.ErrRebalanced) || errors.Is(err, errSourceAway)
}
