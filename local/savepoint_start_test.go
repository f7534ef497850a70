package local_test

import (
	"context"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace/local"
)

func TestSavepointJustAsRunStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cfg local.Config
		for i := range 16 {
			// Every other run is of a new job.
			if i%2 == 0 {
				cfg = config(t)
			}
			app, err := local.New(echoed(), cfg, local.From(in, new(local.Inbox[event])), local.To(out, newSink[string]()))
			if err != nil {
				t.Fatal(err)
			}
			ctx, stop := context.WithCancel(t.Context())
			done := make(chan error)
			go func() {
				for range i * i * 20 {
					runtime.Gosched()
				}
				done <- app.Run(ctx)
			}()
			saved := app.Savepoint(t.Context(), filepath.Join(t.TempDir(), "savepoint"))
			synctest.Wait()
			stop()
			if err := <-done; err != nil || saved != nil {
				t.Fatalf("round %d: Run returned %v, and Savepoint %v", i, err, saved)
			}
		}
	})
}

func TestRunWaitsForASavepointThatHasTheStateDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := sourceOf(1, events(10, 1)...), newSink[string]()
		app, err := local.New(echoed(), config(t), local.From(in, from), local.To(out, to))
		if err == nil {
			err = app.Run(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		open, results := make(chan struct{}), make(chan error)
		to.hook = nth("Commit", 1, func(context.Context) error { <-open; return nil })
		for _, call := range []func() error{
			func() error { return app.Savepoint(t.Context(), filepath.Join(t.TempDir(), "first")) },
			func() error { return app.Run(t.Context()) },
			func() error { return app.Savepoint(t.Context(), filepath.Join(t.TempDir(), "second")) },
		} {
			go func() { results <- call() }()
			synctest.Wait()
		}
		close(open)
		for range 3 {
			if err := <-results; err != nil {
				t.Error(err)
			}
		}
	})
}
