package local_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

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

func TestAFinishedJobStaysFinishedWhenADerivedStoreIsRenamed(t *testing.T) {
	t.Parallel()
	cfg, first, second, to := config(t), eventTopic("first"), eventTopic("second"), newSink[string]()
	// The join's stores are named after the first input of the Merge.
	joining := func(a, b millrace.Topic[int64, event]) local.Stats {
		topology := millrace.NewTopology()
		merged := millrace.Read(topology, a).Merge(millrace.Read(topology, b))
		pairs, _, _ := millrace.JoinStreams(merged, millrace.Read(topology, in), millrace.Within{After: time.Hour}, func(_ int64, l, r event) string { return fmt.Sprint(l, r) })
		pairs.Write(out)
		from := sourceOf(1, events(4, 2)...)
		return finish(t, topology, cfg, local.From(first, from), local.From(second, from), local.From(in, from), local.To(out, to))
	}
	joining(first, second)
	if stats := joining(second, first); stats.Checkpoints != 0 {
		t.Errorf("it ran again, and took %d checkpoints", stats.Checkpoints)
	}
}
