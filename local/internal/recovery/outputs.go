package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// Commit makes the output of the last checkpoint visible, while its writers may go on.
func (s *Session) Commit(ctx context.Context) error {
	return s.complete(func(to *sink.Sink, receipts []string) error { return to.Commit(ctx, receipts) })
}

// recover is Commit once those writers are gone, or fenced.
func (s *Session) recover(ctx context.Context) error {
	return s.complete(func(to *sink.Sink, receipts []string) error { return to.Recover(ctx, receipts) })
}

// CommitAll makes all the output up to the last checkpoint visible, without taking the job over.
func (s *Session) CommitAll(ctx context.Context) error {
	i := slices.IndexFunc(s.Last.Outputs, func(out checkpoint.Output) bool { return out.Unflushed })
	switch {
	case i < 0:
		return s.Commit(ctx)
	case s.Checkpoints == "": // The lock on the state directory shows that no run is alive.
		return s.recover(ctx)
	}
	return fmt.Errorf("the sink of %q keeps rows of the last checkpoint back, and the run that wrote them may be alive on another machine; take the savepoint while the job runs, or after a run that has been stopped",
		s.Last.Outputs[i].Topic)
}

func (s *Session) complete(commit func(to *sink.Sink, receipts []string) error) error {
	for _, out := range s.Last.Outputs {
		to := s.Sinks[out.Topic]
		if to == nil {
			s.Logger.Warn("the topology no longer writes a topic, whose last rows stay uncommitted if the previous run crashed", "topic", out.Topic)
			continue
		}
		if err := commit(to, out.Receipts); err != nil {
			return fmt.Errorf("output %q: %w; the next run will commit these rows", out.Topic, err)
		}
	}
	return nil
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
			if err := s.Sinks[out.Topic].Discard(ctx, sink.RunID(s.Last.Job, run)); err != nil {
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
	id := sink.RunID(s.Last.Job, s.Last.Run) + "-check" + strings.ToLower(rand.Text()[:6])
	for _, out := range s.Plan.Outputs {
		w, openErr := s.Sinks[out.Topic].Open(ctx, id, 0)
		if openErr != nil {
			return fmt.Errorf("output %q: %w", out.Topic, openErr)
		}
		defer func() { err = errors.Join(err, w.Close()) }()
	}
	return nil
}
