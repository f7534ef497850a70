package local_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/binding/bindingtest"
	"github.com/millrace-streams/millrace/local"
)

// summingChanges has its results in the record cache until a checkpoint.
func summingChanges() *millrace.Topology {
	t := millrace.NewTopology()
	millrace.Reduce(millrace.Read(t, debits), millrace.Store[string, change]{Name: "sums"}, func(_ string, sum, c change) change {
		c.N += sum.N
		return c
	}).Updates().Write(copies)
	return t
}

func TestALiveJobShowsItsResultsSoonAndThenRests(t *testing.T) {
	t.Parallel()
	for every, within := range map[time.Duration]time.Duration{0: 200 * time.Millisecond, 5 * time.Second: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			shards, to := new(bindingtest.Shards), new(bindingtest.Sink)
			shards.Add("0")
			app := startJob(t, summingChanges(), local.Config{StateDir: t.TempDir(), CheckpointEvery: every}, local.From(debits, shards), local.To(copies, to))
			for i := range 3 {
				shards.Add("0", change{Key: "k", N: 1})
				pass(within - time.Millisecond)
				expectEqual(t, "results before their time", len(to.Rows()), i)
				pass(time.Millisecond)
				expectEqual(t, "results", len(to.Rows()), i+1)
			}
			pass(4 * time.Second)
			expectEqual(t, "checkpoints", app.Stats().Checkpoints, 3)
			app.stop()
		})
	}
}

func TestEarlyCheckpointsSpareBacklogsAndSlowSinks(t *testing.T) {
	t.Parallel()
	checkpoints := func(rowsPerRead int, commit time.Duration) (n int64) {
		synctest.Test(t, func(t *testing.T) {
			to := &bindingtest.Sink{Hook: func(_ context.Context, call string) error {
				if call == "Commit" {
					time.Sleep(commit)
				}
				return nil
			}}
			from := sourceOf(1, slices.Repeat([]change{{Key: "k"}}, 50*rowsPerRead)...)
			from.batch, from.pace = rowsPerRead, 90*time.Millisecond
			n = finish(t, summingChanges(), local.Config{StateDir: t.TempDir()}, local.From(debits, from), local.To(copies, to)).Checkpoints
		})
		return n
	}
	if trickle, backlog, slow := checkpoints(1, 0), checkpoints(1024, 0), checkpoints(1, 400*time.Millisecond); trickle < 20 || backlog != 1 || slow > 4 {
		t.Errorf("in 4.5 s, a trickle took %d checkpoints, a backlog %d, and a trickle to a slow sink %d", trickle, backlog, slow)
	}
}

func TestARecordThatIsSentAgainCountsOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, to, cfg := t.Context(), new(bindingtest.Sink), config(t)
		var inbox *local.Inbox[change]
		start := func() *started {
			inbox = new(local.Inbox[change])
			return startJob(t, copying(debits), cfg, local.From(debits, inbox), local.To(copies, to))
		}
		send := func(sender string, from, until int64) (local.Ack, error) {
			var values []change
			for n := from; n < until; n++ {
				values = append(values, change{Key: sender, N: n})
			}
			return inbox.SendFrom(ctx, sender, from, values...)
		}
		mustSend := func(sender string, from, until int64) {
			t.Helper()
			began := time.Now()
			ack, err := send(sender, from, until)
			if err = errors.Join(err, ack.Wait(ctx)); err != nil || time.Since(began) > 100*time.Millisecond {
				t.Fatalf("after %v: %v", time.Since(began), err)
			}
		}
		app := start()
		mustSend("a", 1, 4)
		mustSend("b", 1, 10_000)
		mustSend("a", 2, 6)
		to.Hook = func(context.Context, string) error { return errors.New("crash") }
		_, _ = send("a", 6, 8)
		expectError(t, <-app.result, "crash")
		app.cancel()

		to.Hook = nil
		app = start()
		_, err := send("a", 8, 9)
		expectError(t, err, `"a"`, "send again from record 6")
		mustSend("a", 1, 9)
		saved := t.TempDir()
		expectEqual(t, "the savepoint", errors.Join(app.StopWithSavepoint(ctx, saved), <-app.result), nil)
		app.cancel()

		cfg = config(t)
		cfg.FromSavepoint = saved
		app = start()
		next, err := inbox.NextFrom(ctx, "b")
		expectEqual(t, "the next number", fmt.Sprint(next, err), "10000 <nil>")
		mustSend("b", 9_000, 10_001)
		mustSend("a", 3, 4)
		seen := map[string]int64{}
		for _, c := range to.Rows() {
			seen[c.Key]++
			expectEqual(t, "the record of "+c.Key, c.N, seen[c.Key])
		}
		expectEqual(t, "records", seen, map[string]int64{"a": 8, "b": 10_000})

		for sender, words := range map[string]string{"": "1 to 256 bytes", strings.Repeat("x", 257): "1 to 256 bytes", "\xff": "UTF-8"} {
			_, err = send(sender, 1, 2)
			expectError(t, err, words)
		}
		_, err = send("a", 0, 1)
		expectError(t, err, "count from 1")
		for i := range 9_998 {
			_, err = send(fmt.Sprint(i), 1, 2)
			expectEqual(t, "a sender within the limit", err, nil)
		}
		_, err = send("one more", 1, 2)
		expectError(t, err, "10000 that a job remembers")
		app.stop()
	})
}
