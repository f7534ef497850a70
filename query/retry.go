package query

import (
	"context"
	"math/rand/v2"
	"time"
)

// retry calls attempt until it succeeds, fails for good, or has been failing for
// so long.
func retry(ctx context.Context, patience time.Duration, attempt func() error) error {
	var giveUp time.Time
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil || !classify(err).Retryable {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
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
