package local_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// Tests in a synctest bubble fail if they deadlock or leave a goroutine behind.

// A tally is a job that writes running counts and window counts of 600 events,
// read over 15 seconds. Every other Read races with a checkpoint.
type tally struct {
	topology *millrace.Topology
	cfg      local.Config
	from     *source[event]
	to       *sink[string]
}

func tallyTopology(store string, apart bool) *millrace.Topology {
	topology := millrace.NewTopology()
	stream := millrace.Read(topology, in)
	if !apart {
		// What follows a stateful operator shares its stage.
		stream = millrace.ToTable(stream, millrace.Store[int64, event]{Name: "last"}).Updates()
	} else {
		millrace.ToTable(stream, millrace.Store[int64, event]{Name: "last"})
	}
	counts := millrace.Count(stream, millrace.Store[int64, int64]{Name: store})
	millrace.Map(counts.Updates(), func(k, n int64) string { return fmt.Sprint(k, "=", n) }).Write(out)
	windows, _ := millrace.CountWindows(stream, millrace.Tumbling{Size: 100 * time.Millisecond}, millrace.WindowStore[int64, int64]{Name: "windows"})
	text := millrace.Map(windows.Updates(), func(w millrace.Windowed[int64], n int64) string {
		return fmt.Sprint(w.Key, "@", w.Start.UnixMilli(), "=", n)
	})
	millrace.Rekey(text, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)
	return topology
}

func newTally(t *testing.T) *tally {
	j := &tally{tallyTopology("counts", true), config(t), sourceOf(2, events(600, 5)...), newSink[string]()}
	j.from.batch, j.from.pace, j.cfg.CheckpointEvery = 20, time.Second, 2*time.Second
	return j
}

// tallied returns the output for the first events and the first windows.
func tallied(events, windows int) (want []string) {
	for k := range 5 {
		for n := range events / 5 {
			want = append(want, fmt.Sprint(k, "=", n+1))
		}
		for w := range windows {
			want = append(want, fmt.Sprint(k, "@", w*100, "=20"))
		}
	}
	return want
}

func (j *tally) bindings() []local.Binding {
	return []local.Binding{local.From(in, j.from), local.To(out, j.to)}
}

func (j *tally) run(ctx context.Context) error {
	_, err := run(ctx, j.topology, j.cfg, j.bindings()...)
	return err
}

// advance runs the job for four Reads, which are 160 events.
func (j *tally) advance(t *testing.T) local.Stats {
	t.Helper()
	return stopAfter(t, 4500*time.Millisecond, j.topology, j.cfg, j.bindings()...)
}

func (j *tally) finish(t *testing.T) local.Stats {
	t.Helper()
	stats := finish(t, j.topology, j.cfg, j.bindings()...)
	expectRows(t, j.to, tallied(600, 6))
	return stats
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

var errInjected = errors.New("injected")

func inject(context.Context) error { return errInjected }

func TestEachRecordCountsOnceWhateverFails(t *testing.T) {
	t.Parallel()
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		for call, counts := range map[string][]int{
			"Source.Open": {2}, "Read": {1, 8, 9}, "Sink.Open": {1, 2}, "Write": {1, 20}, "Discard": {1},
			"Prepare": {1, 7}, "after Prepare": {1, 7}, "Commit": {2, 1, 7}, "after Commit": {1, 1, 3},
		} {
			inBubble(t, fmt.Sprint(backend, "/", call), func(t *testing.T) {
				j := newTally(t)
				j.cfg.Backend = backend
				for _, n := range counts {
					j.from.hook = nth(call, n, inject)
					j.to.hook = j.from.hook
					if err := j.run(t.Context()); !errors.Is(err, errInjected) {
						t.Fatalf("failing call %d gives %v", n, err)
					}
				}
				j.from.hook, j.to.hook = nil, nil
				j.finish(t)
			})
		}
	}
}

func TestRowsOfACheckpointThatCannotBeStoredAreWrittenAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.advance(t)
		dir := filepath.Join(j.cfg.StateDir, "checkpoints")
		j.to.hook = nth("after Prepare", 1, func(context.Context) error {
			return errors.Join(os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o600))
		})
		expectError(t, j.run(t.Context()), "checkpoint")
		expectRows(t, j.to, tallied(160, 1))
		if err := errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)); err != nil {
			t.Fatal(err)
		}
		j.finish(t)
	})
}

func TestLastCommitIsCompletedByTheNextRun(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.cfg.CheckpointEvery, j.to.hook = time.Hour, nth("Commit", 2, inject)
		expectError(t, j.run(t.Context()), "injected", "the next run will commit")
		if stats := j.finish(t); stats.Read != 0 {
			t.Errorf("%d records were read again", stats.Read)
		}
	})
}

func TestStopCommitsAllAndFiresNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.cfg.CheckpointEvery = time.Hour
		if stats := j.advance(t); stats.Resumed || stats.Checkpoints != 1 || stats.Read != 160 || stats.Written != 165 {
			t.Errorf("the first run gives %+v", stats)
		}
		expectRows(t, j.to, tallied(160, 1))

		stopAfter(t, 0, j.topology, j.cfg, j.bindings()...)
		j.from.batch, j.cfg.Workers = 7, 1
		if stats := j.finish(t); !stats.Resumed || stats.Read != 440 || stats.Late != 0 {
			t.Errorf("the last run gives %+v", stats)
		}
	})
}

func TestStopGivesUpOnABlockedSink(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"Sink.Open", "Write", "Prepare", "Commit"} {
		inBubble(t, call, func(t *testing.T) {
			j := newTally(t)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var stopped time.Time
			j.cfg.StopTimeout, j.cfg.Workers = time.Minute, 1
			j.to.hook = nth(call, 2, func(ctx context.Context) error {
				stopped = time.Now()
				stop()
				<-ctx.Done()
				return ctx.Err()
			})
			expectError(t, j.run(ctx), "did not stop within 1m0s")
			if waited := time.Since(stopped); waited != time.Minute {
				t.Errorf("it waited %v", waited)
			}
			j.finish(t)
		})
	}
}

func TestRunDoesNotWaitForEverForWhatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"Discard", "Read", "Write", "Commit"} {
		inBubble(t, call, func(t *testing.T) {
			j := newTally(t)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			j.to.hook = nth(call, 1, func(context.Context) error {
				stop()
				time.Sleep(time.Hour)
				return nil
			})
			j.from.hook = j.to.hook
			start := time.Now()
			expectError(t, j.run(ctx), "ignores its context")
			if waited := time.Since(start); waited > 62*time.Second {
				t.Errorf("it waited %v", waited)
			}
			expectError(t, j.run(t.Context()), "in use by another run")
			time.Sleep(time.Hour)
			j.finish(t)
		})
	}
}

func TestPositionsThatNothingClaimsAreRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j, renamed, topology := newTally(t), eventTopic("renamed"), millrace.NewTopology()
		stopAfter(t, 4500*time.Millisecond, perSecond(in), j.cfg, j.bindings()...)
		writeCounts(millrace.Read(topology, renamed), millrace.Tumbling{Size: time.Second})
		bindings := []local.Binding{local.From(renamed, j.from), local.To(out, j.to)}
		_, err := run(t.Context(), topology, j.cfg, bindings...)
		expectError(t, err, `topic "in"`, "DropUnclaimedState")
		j.cfg.DropUnclaimedState = true
		if stats := finish(t, topology, j.cfg, bindings...); stats.Read != 600 {
			t.Errorf("%d records of the new topic were read", stats.Read)
		}
	})
}

func TestStateDirectoryServesOneRunAtATime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		var second error
		j.to.hook = nth("Commit", 1, func(ctx context.Context) error {
			second = j.run(ctx)
			return nil
		})
		j.finish(t)
		expectError(t, second, j.cfg.StateDir, "in use by another run")
		j.finish(t)
	})
}

func TestStateDirectoryMayHoldTheUsersOwnFiles(t *testing.T) {
	t.Parallel()
	cfg := config(t)
	notes := filepath.Join(cfg.StateDir, "work", "notes")
	if err := os.MkdirAll(notes, 0o750); err != nil {
		t.Fatal(err)
	}
	finish(t, echoed(), cfg, local.From(in, sourceOf[event](1)), local.To(out, newSink[string]()))
	if _, err := os.Stat(notes); err != nil {
		t.Error(err)
	}
}

func TestInputMayNotChangeBeneathTheJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		finished bool
		change   func(rows map[string][]local.Row[event])
		want     string
	}{
		"grown":         {true, func(rows map[string][]local.Row[event]) { rows["1"] = append(rows["1"], rows["1"][0]) }, "1 has grown"},
		"new partition": {true, func(rows map[string][]local.Row[event]) { rows["2"] = nil }, "2 is new"},
		"gone":          {false, func(rows map[string][]local.Row[event]) { delete(rows, "0") }, "the job was reading 0, and is now given 1"},
	} {
		inBubble(t, name, func(t *testing.T) {
			j := newTally(t)
			if j.advance(t); c.finished {
				j.finish(t)
			}
			c.change(j.from.rows)
			err := j.run(t.Context())
			if expectError(t, err, `input "in"`, c.want); !errors.Is(err, local.ErrInputChanged) {
				t.Errorf("%v is not ErrInputChanged", err)
			}
			j.from = newTally(t).from
			j.finish(t)
		})
	}
}

func TestSourceMayGainPartitionsBeforeItEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.advance(t)
		rows := j.from.rows["1"]
		j.from.rows["1"], j.from.rows["2"] = rows[:200], rows[200:]
		j.finish(t)
	})
}

func TestPartitionCountIsKeptWithTheState(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.advance(t)
		j.cfg.Partitions = 4
		expectError(t, j.run(t.Context()), "has 3 partitions, not 4", j.cfg.StateDir)
		j.cfg.Partitions = 0
		j.finish(t)
	})
}

func TestStateFollowsItsStoreThroughEditsAndBackends(t *testing.T) {
	t.Parallel()
	const memory, lsm = millrace.Memory, millrace.LSM
	for _, backends := range [][]millrace.Backend{{memory, memory, memory}, {lsm, lsm, lsm}, {memory, lsm, memory}} {
		for _, apart := range [][]bool{{true, true, true}, {true, false, true}} {
			inBubble(t, fmt.Sprint(backends, apart), func(t *testing.T) {
				j := newTally(t)
				for i, backend := range backends {
					j.cfg.Backend, j.topology = backend, tallyTopology("counts", apart[i])
					j.topology.NoBackfill("counts", "windows") // They get the same records either way.
					j.advance(t)
				}
				j.finish(t)
			})
		}
	}
}

func TestRenamedStoreIsRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := newTally(t)
		j.advance(t)
		_, err := run(t.Context(), tallyTopology("totals", true), j.cfg, j.bindings()...)
		expectError(t, err, `a store "counts" that the topology does not`, "old name")
		j.finish(t)
	})
}

// The table holds each key's price at every millisecond, which is that time.
type backlog struct {
	topology       *millrace.Topology
	prices, orders *source[event]
	to             *sink[string]
	want           []string
}

func newBacklog(store millrace.TableStore[int64, event]) *backlog {
	b := &backlog{topology: millrace.NewTopology(), prices: sourceOf(2, events(3000, 3)...), to: newSink[string]()}
	orders := slices.DeleteFunc(events(3000, 3), func(e event) bool { return e.At < 500 || e.At%50 != 0 })
	for _, o := range orders {
		b.want = append(b.want, fmt.Sprint(o.At, " at ", o.At))
	}
	b.orders = sourceOf(1, orders...)
	prices := millrace.ReadTable(b.topology, eventTopic("prices"), store)
	millrace.JoinTable(millrace.Read(b.topology, in), prices, func(_ int64, o, p event) string { return fmt.Sprint(o.At, " at ", p.At) }).Write(out)
	return b
}

func (b *backlog) bindings() []local.Binding {
	return []local.Binding{local.From(in, b.orders), local.From(eventTopic("prices"), b.prices), local.To(out, b.to)}
}

func TestJoinOnBacklogMeetsTheRowOfItsTime(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]millrace.TableStore[int64, event]{
		"plain":     millrace.Store[int64, event]{Name: "prices"},
		"versioned": millrace.VersionedStore[int64, event]{Name: "prices", History: time.Millisecond},
	} {
		for _, slow := range []string{"table", "stream"} {
			inBubble(t, name+"/slow "+slow, func(t *testing.T) {
				b, cfg := newBacklog(store), config(t)
				if cfg.CheckpointEvery = 2 * time.Second; slow == "table" {
					b.prices.batch, b.prices.pace = 110, time.Second
				} else {
					b.orders.batch, b.orders.pace = 4, time.Second
				}
				stopAfter(t, 4*time.Second, b.topology, cfg, b.bindings()...)
				b.to.hook = nth("after Prepare", 2, inject)
				_, err := run(t.Context(), b.topology, cfg, b.bindings()...)
				expectError(t, err, "injected")
				finish(t, b.topology, cfg, b.bindings()...)
				expectRows(t, b.to, b.want)
			})
		}
	}
}

func TestRowFromTheFutureDoesNotUpsetTheOrderOfAJoin(t *testing.T) {
	t.Parallel()
	for _, input := range []string{"table", "stream"} {
		t.Run(input, func(t *testing.T) {
			b := newBacklog(millrace.Store[int64, event]{Name: "prices"})
			from := map[string]*source[event]{"table": b.prices, "stream": b.orders}[input]
			outlier := event{Key: 99, At: time.Now().Add(24 * time.Hour).UnixMilli()}
			from.rows["0"] = slices.Insert(from.rows["0"], 3, local.Row[event]{Value: outlier})
			if stats := finish(t, b.topology, config(t), b.bindings()...); stats.Ahead != 1 {
				t.Errorf("%d records are counted as ahead", stats.Ahead)
			}
			expectRows(t, b.to, b.want)
		})
	}
}

func TestLiveSourceThatIsCaughtUpHoldsNoJoinBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, cfg := newBacklog(millrace.Store[int64, event]{Name: "prices"}), config(t)
		b.prices.live, b.orders.live, b.prices.rows["idle"] = true, true, nil
		cfg.CheckpointEvery = time.Second
		b.to.hook = nth("after Commit", 1, inject)
		_, err := run(t.Context(), b.topology, cfg, b.bindings()...)
		expectError(t, err, "injected")
		expectRows(t, b.to, b.want)

		b.orders.rows["0"] = append(b.orders.rows["0"], local.Row[event]{Value: event{Key: 2, At: 5000}})
		stopAfter(t, time.Second, b.topology, cfg, b.bindings()...)
		expectRows(t, b.to, append(b.want, "5000 at 2999"))
	})
}
