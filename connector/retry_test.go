package connector_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/runenv"
)

var errRefused = errors.New("refused")

func inRun(ctx context.Context) (context.Context, *runenv.Outages, *strings.Builder) {
	outages, log := new(runenv.Outages), new(strings.Builder)
	return runenv.WithEnv(ctx, &runenv.Env{Logger: slog.New(slog.NewTextHandler(log, nil)), Outages: outages}), outages, log
}

func TestRetryReturnsOtherResultsAtOnce(t *testing.T) {
	ctx, _, log := inRun(t.Context())
	for _, want := range []error{nil, errRefused, connector.Unavailable(nil)} {
		calls := 0
		if err := connector.Retry(ctx, "db", func() error { calls++; return want }); !errors.Is(err, want) || calls != 1 || log.Len() > 0 {
			t.Errorf("for %v it returned %v after %d calls, and logged %q", want, err, calls, log)
		}
	}
}

func TestRetryBacksOffAndShowsTheOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, outages, log := inRun(t.Context())
		var pauses []time.Duration
		began, last := time.Now(), time.Now()
		err := connector.Retry(ctx, "db", func() error {
			pauses, last = append(pauses, time.Since(last)), time.Now()
			if now := outages.Current(); len(pauses) > 1 && (len(now) != 1 || !now[0].Since.Equal(began) || now[0].Cause != fmt.Sprint("try ", len(pauses)-1, ": refused")) {
				t.Errorf("at try %d the outages are %+v", len(pauses), now)
			}
			if len(pauses) == 20 {
				return nil
			}
			return fmt.Errorf("try %d: %w", len(pauses), connector.Unavailable(errRefused))
		})
		if err != nil || len(outages.Current()) > 0 {
			t.Errorf("it ended with %v, and the outages %+v", err, outages.Current())
		}
		if pauses[1] > 50*time.Millisecond || pauses[19] < 2500*time.Millisecond || slices.Max(pauses) > 5*time.Second {
			t.Errorf("the pauses are %v", pauses)
		}
		if strings.Count(log.String(), "is unavailable") != 1 || strings.Count(log.String(), "available again") != 1 {
			t.Errorf("it logged %s", log)
		}
	})
}

func TestAnOutageLastsUntilItsLastCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, outages, log := inRun(t.Context())
		results := make(chan error)
		for _, patience := range []time.Duration{time.Second, time.Minute} {
			go func() {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				results <- connector.Retry(ctx, "db", func() error { return connector.Unavailable(errRefused) })
			}()
		}
		for left := 1; left >= 0; left-- {
			err := <-results
			if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errRefused) || !strings.Contains(err.Error(), "db") || len(outages.Current()) != left {
				t.Errorf("it returned %v, and left the outages %+v", err, outages.Current())
			}
		}
		if strings.Count(log.String(), "is unavailable") != 1 || strings.Contains(log.String(), "available again") {
			t.Errorf("it logged %s", log)
		}
	})
}
