package local_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// A killedSink leaves its hidden files behind, as a killed process does.
type killedSink struct{ local.Sink[string] }

func (s killedSink) Open(ctx context.Context, job string, task int) (local.Writer[string], error) {
	_, err := s.Sink.Open(ctx, job, task)
	return nil, errors.Join(err, errors.New("killed"))
}

func TestAFinishedJobRepeatsABackfillThatWasKilled(t *testing.T) {
	t.Parallel()
	cfg, from, to := config(t), sourceOf(1, events(4, 1)...), file.JSONLinesSink[string](t.TempDir())
	topology := millrace.NewTopology()
	millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: "counts"})
	// After two restarts, the checkpoints no longer list the first run.
	for range 2 {
		from.hook = nth("Read", 1, func(context.Context) error { return errors.New("unreadable") })
		_, err := run(t.Context(), topology, cfg, local.From(in, from))
		expectError(t, err, "unreadable")
	}
	finish(t, topology, cfg, local.From(in, from))

	topology = millrace.NewTopology()
	counts := millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: "counts"})
	millrace.MapTable(counts, func(_, n int64) string { return fmt.Sprint(n) }).Write(out)
	_, err := run(t.Context(), topology, cfg, local.From(in, from), local.To(out, killedSink{to}))
	expectError(t, err, "killed")
	if stats := finish(t, topology, cfg, local.From(in, from), local.To(out, to)); stats.Written != 1 {
		t.Errorf("%d rows were written, want 1", stats.Written)
	}
}
