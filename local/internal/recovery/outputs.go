package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
)

// Commit makes the output of the last checkpoint visible.
func (s *Session) Commit(ctx context.Context) error {
	for _, out := range s.Last.Outputs {
		sink := s.Sinks[out.Topic]
		if sink == nil {
			s.Logger.Warn("the topology no longer writes a topic, whose last rows stay uncommitted if the previous run crashed", "topic", out.Topic)
			continue
		}
		if err := sink.Commit(ctx, out.Receipts); err != nil {
			return fmt.Errorf("output %q: %w; the next run will commit these rows", out.Topic, err)
		}
	}
	return nil
}

// runID returns the id under which a run stages its output.
func runID(job string, run int64) string {
	if run <= 1 {
		return job
	}
	return fmt.Sprintf("%s-r%06d", job, run)
}

// discard removes the output that earlier runs have staged. It never names a
// later run, so it is harmless even if one has taken over meanwhile.
func (s *Session) discard(ctx context.Context, finished bool) error {
	runs := s.Log.Runs()
	if s.Log.Run() == 0 && !finished {
		runs = append(runs, 0) // Backfills of a finished job take no number, and so share an id.
	}
	for _, run := range runs {
		for _, out := range s.Plan.Outputs {
			if err := s.Sinks[out.Topic].Discard(ctx, runID(s.Last.Job, run)); err != nil {
				return fmt.Errorf("output %q: %w", out.Topic, err)
			}
		}
	}
	return nil
}

// trySinks has a writer of each sink open at once, under an id that no run has.
func (s *Session) trySinks(ctx context.Context) (err error) {
	if err := s.Commit(ctx); err != nil {
		return err
	}
	id := runID(s.Last.Job, s.Last.Run) + "-check" + strings.ToLower(rand.Text()[:6])
	for _, out := range s.Plan.Outputs {
		w, openErr := s.Sinks[out.Topic].Open(ctx, id, 0)
		if openErr != nil {
			return fmt.Errorf("output %q: %w", out.Topic, openErr)
		}
		defer func() { err = errors.Join(err, w.Close()) }()
	}
	return nil
}
