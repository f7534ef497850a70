package job

import (
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/state"
)

// errGoexit is the failure of a goroutine that neither returned nor panicked.
var errGoexit = errors.New("a function, source or sink ended its goroutine with runtime.Goexit, as a test's Fatal does; have it panic or return an error instead")

// Try calls f and returns its panic as an error, so that a user's code cannot end
// the process.
func Try(f func() error) (err error) {
	defer state.Recover(&err)
	return f()
}

// Guard calls f, and then done with how f ended: its result, its panic as an
// error, or the error for a call of runtime.Goexit.
func Guard(f func() error, done func(error)) {
	err := errGoexit
	defer func() { done(err) }()
	err = Try(f)
}

// RunError words the result of a run for the user. A [millrace.RecordError] already
// names the library.
func RunError(err error) error {
	if _, worded := errors.AsType[*millrace.RecordError](err); err == nil || worded {
		return err
	}
	return fmt.Errorf("millrace: %w", err)
}
