package local_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// The log grows in pieces that end anywhere, and is rotated, while the job runs
// and while it is down. Each run ends by a failure at some step of a checkpoint.
func TestFollowedRowsCountOnceAcrossFailuresAndRotations(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		random, path, to, cfg := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "log.csv"), newSink[string](), config(t)
		cfg.CheckpointEvery = 70 * time.Millisecond
		var want []string
		rest := "key,at,n\n"
		grow := func(whole bool) {
			for range random.IntN(40) {
				rest += fmt.Sprintf("0,%d,1\n", len(want)+1)
				want = append(want, fmt.Sprint(len(want)+1))
			}
			n, rotate := random.IntN(len(rest)+1), random.IntN(4) == 0
			if rotate || whole {
				n = len(rest)
			}
			log, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			if err == nil {
				_, err = log.WriteString(rest[:n])
				err, rest = errors.Join(err, log.Close()), rest[n:]
			}
			if rotate && err == nil {
				err, rest = os.Rename(path, fmt.Sprint(path, ".", len(want), "-", random.Int32())), "key,at,n\n"
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		bindings := func() []local.Binding {
			return []local.Binding{local.From(in, file.CSV[event](path+"*", file.Options{Follow: true})), local.To(out, to)}
		}
		for _, call := range []string{"Write", "Prepare", "after Prepare", "Commit", "after Commit", "Write", "after Prepare"} {
			grow(false)
			failed := make(chan struct{})
			to.hook = nth(call, 3, func(context.Context) error { close(failed); return errInjected })
			_, stop := launch(t, echoed(), cfg, bindings()...)
			for running := true; running; {
				select {
				case <-failed:
					running = false
				case <-time.After(30 * time.Millisecond):
					grow(false)
				}
			}
			expectError(t, stop(), "injected")
		}
		grow(true)
		to.hook = nil
		stopAfter(t, time.Second, echoed(), cfg, bindings()...)
		expectRows(t, to, want)
	})
}
