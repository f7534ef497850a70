package local_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// start runs the job in the background, and returns once it has read 160 events.
func (j *tally) start(t *testing.T) (app *local.App, done <-chan error) {
	t.Helper()
	app, err := local.New(j.topology, j.cfg, j.bindings()...)
	if err != nil {
		t.Fatal(err)
	}
	result := make(chan error, 1)
	go func() { result <- app.Run(t.Context()) }()
	time.Sleep(4500 * time.Millisecond)
	return app, result
}

// stopWithSavepoint leaves the job set up to start afresh from a savepoint.
func (j *tally) stopWithSavepoint(t *testing.T) {
	t.Helper()
	app, done := j.start(t)
	dir := filepath.Join(t.TempDir(), "savepoint")
	if err := app.StopWithSavepoint(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if err := <-done; err != nil || app.Stats().Finished {
		t.Fatalf("the job did not just stop: %v", err)
	}
	j.cfg.StateDir, j.cfg.FromSavepoint = t.TempDir(), dir
}

func TestSavepoints(t *testing.T) {
	t.Parallel()
	inBubble(t, "stopping fires nothing, and anything may change", func(t *testing.T) {
		j := newTally(t)
		j.stopWithSavepoint(t)
		expectRows(t, j.to, tallied(160, 1))
		j.topology, j.cfg.Backend, j.cfg.Partitions = tallyTopology("counts", false), millrace.LSM, 2
		j.topology.NoBackfill("counts", "windows") // They get the same records either way.
		j.stopWithSavepoint(t)
		j.cfg.Backend, j.cfg.Partitions = millrace.Memory, 5
		if !j.finish(t).Resumed {
			t.Error("the job does not say that it resumed")
		}
	})
	inBubble(t, "taken while running", func(t *testing.T) {
		j, dir := newTally(t), t.TempDir()
		app, done := j.start(t)
		if err := app.Savepoint(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
		expectRows(t, j.to, tallied(160, 1))
		before := j.to.rows()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		expectRows(t, j.to, tallied(600, 6))

		j.cfg.StateDir, j.cfg.FromSavepoint, j.to.committed = t.TempDir(), dir, before
		j.finish(t)
	})
	inBubble(t, "a bad location leaves the job running", func(t *testing.T) {
		j := newTally(t)
		app, done := j.start(t)
		expectError(t, app.StopWithSavepoint(t.Context(), filepath.Join(j.cfg.StateDir, "checkpoints")), "choose a new location")
		if err := <-done; err != nil || !app.Stats().Finished {
			t.Fatalf("the job did not finish: %v", err)
		}
	})
	inBubble(t, "a job that fails during one", func(t *testing.T) {
		j := newTally(t)
		j.cfg.CheckpointEvery, j.to.hook = time.Hour, nth("Prepare", 1, inject)
		app, done := j.start(t)
		expectError(t, app.Savepoint(t.Context(), t.TempDir()), "the job failed")
		expectError(t, <-done, errInjected.Error())
		expectError(t, app.Savepoint(t.Context(), t.TempDir()), "no checkpoint yet")
	})
	inBubble(t, "the caller may give up on a job that is held up", func(t *testing.T) {
		j := newTally(t)
		j.cfg.CheckpointEvery, j.to.hook = time.Hour, nth("Prepare", 1, func(context.Context) error { time.Sleep(time.Minute); return nil })
		app, done := j.start(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if err := app.Savepoint(ctx, t.TempDir()); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("after %v the savepoint gives %v", time.Since(start), err)
		}
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		expectRows(t, j.to, tallied(600, 6))
	})
	inBubble(t, "a job remembers its savepoint until it has a checkpoint", func(t *testing.T) {
		j := newTally(t)
		j.stopWithSavepoint(t)
		j.from.hook = nth("Read", 1, inject)
		expectError(t, j.run(t.Context()), errInjected.Error())
		savepoint := j.cfg.FromSavepoint
		j.cfg.FromSavepoint = ""
		j.advance(t)
		if err := os.RemoveAll(savepoint); err != nil {
			t.Fatal(err)
		}
		j.cfg.FromSavepoint = savepoint
		j.finish(t)
	})
	inBubble(t, "mixed-up locations", func(t *testing.T) {
		j, ctx := newTally(t), context.Background()
		old := j.cfg.StateDir
		j.stopWithSavepoint(t)
		savepoint := j.cfg.FromSavepoint

		j.cfg.StateDir = old
		expectError(t, j.run(ctx), "already holds a job", "new state directory")
		j.cfg.StateDir, j.cfg.FromSavepoint = t.TempDir(), filepath.Join(old, "checkpoints")
		expectError(t, j.run(ctx), "not a savepoint")
		j.cfg.FromSavepoint = filepath.Join(old, "nowhere")
		expectError(t, j.run(ctx), "there is no savepoint in")
		j.cfg.FromSavepoint, j.cfg.Checkpoints = "", savepoint
		expectError(t, j.run(ctx), "holds a savepoint")

		j.cfg.FromSavepoint, j.cfg.Checkpoints = savepoint, ""
		j.finish(t)
	})
	inBubble(t, "unclaimed state", func(t *testing.T) {
		j := newTally(t)
		j.stopWithSavepoint(t)
		j.topology = tallyTopology("renamed", true)
		expectError(t, j.run(t.Context()), "savepoint", `store "counts"`, "DropUnclaimedState")

		j.cfg.DropUnclaimedState = true
		j.advance(t)
		j.cfg.DropUnclaimedState = false
		finish(t, j.topology, j.cfg, j.bindings()...)
		expectRows(t, j.to, append(tallied(160, 0), tallied(440, 6)...))
	})
}
