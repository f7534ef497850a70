package route

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/millrace-streams/millrace/query/internal/wire"
)

// retry calls attempt until it succeeds, fails for good, or has been failing for
// retryFor.
func retry(ctx context.Context, retryFor time.Duration, attempt func() error) error {
	var giveUp time.Time
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil || !wire.Classify(err).Retryable {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if time.Until(giveUp) < pause {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}
