package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

const (
	keys   = 10
	events = 300
)

// numbers is a source of the numbers below events, which waits at a limit.
type numbers struct{ next, limit int64 }

func (*numbers) Partitions(context.Context) ([]string, error) { return []string{"0"}, nil }

func (s *numbers) Open(_ context.Context, _, position string) (local.Reader[int64], error) {
	s.next, _ = strconv.ParseInt(position, 10, 64) // empty at the start
	return s, nil
}

func (s *numbers) Read(ctx context.Context, rows []local.Row[int64]) (int, error) {
	switch s.next {
	case events:
		return 0, io.EOF
	case s.limit:
		<-ctx.Done()
		return 0, ctx.Err()
	}
	rows[0] = local.Row[int64]{Value: s.next}
	s.next++
	return 1, nil
}

func (s *numbers) Position() string { return strconv.FormatInt(s.next, 10) }

func (*numbers) Close() error { return nil }

// start runs a job that counts numbers, with a new state directory, and returns
// once it has committed those below limit.
func start(t *testing.T, cfg local.Config, out string, limit int64) (app *local.App, wait func() error) {
	in := millrace.Topic[int64, int64]{Name: "in", Key: func(n int64) int64 { return n % keys }}
	lines := millrace.Topic[int64, string]{Name: "out"}
	topology := millrace.NewTopology()
	counts := millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: "counts"})
	millrace.Map(counts.Updates(), func(k, n int64) string { return fmt.Sprint(k, "=", n) }).Write(lines)

	cfg.StateDir, cfg.OpenBucket, cfg.NoCache, cfg.CheckpointEvery = t.TempDir(), Open, true, 50*time.Millisecond
	app, err := local.New(topology, cfg, local.From(in, &numbers{limit: limit}), local.To(lines, file.JSONLinesSink[string](out)))
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- app.Run(t.Context()) }()
	for len(output(t, out)) < int(limit) {
		if len(done) > 0 && len(output(t, out)) < int(limit) {
			t.Fatalf("the job ended early: %v", <-done)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return app, func() error { return <-done }
}

func output(t *testing.T, dir string) (rows []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		rows = append(rows, strings.Fields(string(text))...)
	}
	slices.Sort(rows)
	return rows
}

func TestJobMovesBetweenMachinesOnS3(t *testing.T) {
	at, out := onS3(t), t.TempDir()
	cfg := local.Config{Checkpoints: at("job"), Backend: millrace.LSM, Partitions: 2}
	_, waitOlder := start(t, cfg, out, 100)
	newer, waitNewer := start(t, cfg, out, 200)
	if err := waitOlder(); !errors.Is(err, local.ErrFenced) {
		t.Fatalf("the older run ended with %v", err)
	}
	must(t, newer.StopWithSavepoint(t.Context(), at("job/savepoint")))
	must(t, waitNewer())

	_, wait := start(t, local.Config{Checkpoints: at("next"), FromSavepoint: at("job/savepoint"), Partitions: 3}, out, events)
	must(t, wait())
	var want []string
	for n := range events {
		want = append(want, fmt.Sprintf(`"%d=%d"`, n%keys, n/keys+1))
	}
	if slices.Sort(want); !slices.Equal(output(t, out), want) {
		t.Errorf("the output is %v", output(t, out))
	}
}
