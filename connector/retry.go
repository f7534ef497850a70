package connector

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/millrace-streams/millrace/internal/runenv"
)

const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second

type unavailable struct{ error }

func (e unavailable) Unwrap() error { return e.error }

// Unavailable marks an error as one that waiting may cure, such as a refused
// connection, so that [Retry] tries again. It returns nil for nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailable{err}
}

// Retry calls try until it returns anything but an [Unavailable] error, with pauses
// that grow to 5 seconds, or until ctx ends. If ctx comes from a runtime, the wait is
// logged and shows in the job's status, health and console. So neither the errors nor
// server, which is a name such as "PostgreSQL at db:5432", may hold a secret.
func Retry(ctx context.Context, server string, try func() error) error {
	err := try()
	if !errors.As(err, new(unavailable)) {
		return err
	}
	outage := runenv.BeginOutage(ctx, server, err)
	for pause := firstPause; errors.As(err, new(unavailable)); pause = min(2*pause, longestPause) {
		outage.Failed(err)
		select {
		case <-ctx.Done():
			outage.End(false)
			return fmt.Errorf("%w while waiting for %s: %w", ctx.Err(), server, err)
		case <-time.After(pause/2 + rand.N(pause/2)): // so that tasks do not all come back at once
			err = try()
		}
	}
	outage.End(err == nil)
	return err
}
