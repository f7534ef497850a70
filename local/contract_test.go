package local_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/binding/bindingtest"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local"
)

type change = bindingtest.Row

func changeTopic(name string) millrace.Topic[string, change] {
	return millrace.Topic[string, change]{
		Name: name, Watermark: millrace.InOrder(),
		Key: func(c change) string { return c.Key }, Time: func(c change) time.Time { return time.UnixMilli(c.At) },
	}
}

var (
	debits, credits = changeTopic("debits"), changeTopic("credits")
	copies          = millrace.Topic[string, change]{Name: "copies"}
)

func copying(from millrace.Topic[string, change]) *millrace.Topology {
	t := millrace.NewTopology()
	millrace.Read(t, from).Write(copies)
	return t
}

// windowCounts has the number of records in each window of 10 ms, with its start as At.
func windowCounts(s millrace.Stream[string, change]) millrace.Stream[string, change] {
	windows, _ := millrace.CountWindows(s, millrace.Tumbling{Size: 10 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: "counts"})
	rows := millrace.Map(windows.Updates(), func(w millrace.Windowed[string], n int64) change {
		return change{Key: w.Key, At: w.Start.UnixMilli(), N: n}
	})
	return millrace.Rekey(rows, func(_ millrace.Windowed[string], c change) string { return c.Key })
}

// A started is a job that runs in a bubble.
type started struct {
	*local.App
	t      *testing.T
	cancel context.CancelFunc
	result chan error
}

func startJob(t *testing.T, topology *millrace.Topology, cfg local.Config, bindings ...local.Binding) *started {
	t.Helper()
	app, err := local.New(topology, cfg, bindings...)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	s := &started{app, t, cancel, make(chan error, 1)}
	go func() { s.result <- app.Run(ctx) }()
	synctest.Wait()
	return s
}

func (s *started) stop() {
	s.t.Helper()
	s.cancel()
	if err := <-s.result; err != nil {
		s.t.Fatal(err)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func slowly(from local.Source[change], most int, pace time.Duration) local.Source[change] {
	return local.WrapSource(from, func(ctx context.Context, r local.Reader[change], rows []local.Row[change]) (int, error) {
		time.Sleep(pace)
		return r.Read(ctx, rows[:min(most, len(rows))])
	})
}

func TestNoCommitSplitsATransaction(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(a, b millrace.Stream[string, change]){
		"in two tasks": func(a, b millrace.Stream[string, change]) { a.Merge(b).Write(copies) },
		"aligned": func(a, b millrace.Stream[string, change]) {
			windowCounts(a.Merge(b))
			a.Merge(b).Write(copies)
		},
		"in time order": func(a, b millrace.Stream[string, change]) {
			table := millrace.Reduce(b, millrace.Store[string, change]{Name: "last"}, func(_ string, _, c change) change { return c })
			millrace.LeftJoinTable(a, table, func(_ string, c change, _ millrace.Optional[change]) change { return c }).Merge(b).Write(copies)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const txns, size = 30, 150
				log, to, cfg := new(bindingtest.Log), new(bindingtest.Sink), config(t)
				for txn := range int64(txns) {
					// The debits are far ahead in time, so that they are paused.
					rows := slices.Repeat([]change{{Partition: "debits", Key: "k", At: 1e6 + txn}}, size-10)
					log.Commit(append(rows, slices.Repeat([]change{{Partition: "credits", Key: "k", At: txn}}, 10)...)...)
				}
				log.End()
				cfg.CheckpointEvery, cfg.MaxLead = 23*time.Millisecond, 1
				calls := 0
				to.Hook = func(_ context.Context, call string) error {
					if call == "Commit" {
						if calls++; calls%4 == 3 {
							return errors.New("crash")
						}
					}
					return nil
				}
				for runs, finished := 0, false; !finished; runs++ {
					topology, c := millrace.NewTopology(), log.Connect()
					build(millrace.Read(topology, debits), millrace.Read(topology, credits))
					ctx, cancel := context.WithTimeout(t.Context(), 70*time.Millisecond)
					stats, err := run(ctx, topology, cfg, local.From(debits, slowly(c.Source("debits"), 17, time.Millisecond)),
						local.From(credits, slowly(c.Source("credits"), 7, time.Millisecond)), local.To(copies, to))
					if cancel(); err != nil && !strings.Contains(err.Error(), "crash") || runs > 100 {
						t.Fatalf("run %d: %v", runs, err)
					}
					finished = stats.Finished
				}
				for _, commit := range to.Commits() {
					rows := map[int]int{}
					for _, c := range commit {
						rows[c.Txn]++
					}
					expectEqual(t, "the rows of each transaction in a commit", slices.Compact(slices.Collect(maps.Values(rows))), []int{size})
				}
				if len(to.Rows()) != txns*size || len(to.Commits()) < 5 {
					t.Errorf("%d rows came in %d commits", len(to.Rows()), len(to.Commits()))
				}
			})
		})
	}
}

func TestABoundaryIsNotHeldUpForEverByTimeOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		log, to, topology := new(bindingtest.Log), new(bindingtest.Sink), millrace.NewTopology()
		log.Commit(change{Partition: "credits", Key: "k", At: 1, N: 1}, change{Partition: "credits", Key: "k", At: 1e9, N: 2})
		stream := sourceOf(1, slices.Repeat([]change{{Key: "k", At: 5}}, 1000)...)
		stream.batch, stream.pace = 1, time.Second
		millrace.JoinTable(millrace.Read(topology, debits), millrace.ReadTable(topology, credits, millrace.Store[string, change]{Name: "credits"}),
			func(_ string, _, row change) change { return row }).Write(copies)
		app := startJob(t, topology, config(t), local.From(debits, stream), local.From(credits, log.Connect().Source("credits")), local.To(copies, to))
		pass(3500 * time.Millisecond)
		expectEqual(t, "commits within the transaction", len(to.Commits()), 0)
		app.stop()
		expectEqual(t, "unreleased rows", log.Unreleased(), 0)
		// The order holds for half of StopTimeout.
		if rows := to.Commits()[0]; len(rows) < 15 || len(rows) > 17 || slices.ContainsFunc(rows, func(c change) bool { return c.N != 1 }) {
			t.Errorf("the stream was joined with %+v", rows)
		}
	})
}

func TestALogIsReleasedOnlyAfterCommitsAndAlsoWhenQuiet(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		log, to, cfg := new(bindingtest.Log), new(bindingtest.Sink), config(t)
		cfg.CheckpointEvery = time.Second
		bindings := []local.Binding{local.From(debits, log.Connect().Source("debits")), local.To(copies, to)}
		log.Commit(change{Partition: "debits", Key: "k"})
		app := startJob(t, copying(debits), cfg, bindings...)
		expectEqual(t, "unreleased before a commit", log.Unreleased(), 1)
		saved := filepath.Join(t.TempDir(), "savepoint")
		expectEqual(t, "the savepoint", app.Savepoint(t.Context(), saved), nil)
		expectEqual(t, "unreleased after it", log.Unreleased(), 0)

		log.Commit(change{Partition: "other"})
		pass(2 * time.Second)
		expectEqual(t, "unreleased rows of another table", log.Unreleased(), 0)

		log.SetDown(true)
		pass(3 * time.Second)
		if outages := app.Status().Outages; len(outages) != 1 || outages[0].Server != "the database" || len(job.HostOf(app.App).Report().Outages) != 1 {
			t.Errorf("the outages are %+v", outages)
		}
		began := time.Now()
		app.stop()
		expectEqual(t, "the time to stop during an outage", time.Since(began), 0*time.Second)
		log.SetDown(false)

		cfg = config(t)
		cfg.FromSavepoint = saved
		_, err := run(t.Context(), copying(debits), cfg, bindings...)
		if expectError(t, err, `input "debits"`, "released up to row 2"); !errors.Is(err, local.ErrInputChanged) {
			t.Error(err)
		}
	})
}

func TestAFallBackToAReleasedPositionIsRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shards, cfg, topology := new(bindingtest.Shards), config(t), millrace.NewTopology()
		cfg.KeepCheckpoints, cfg.CheckpointEvery, cfg.Partitions = 3, time.Second, 1
		millrace.Count(millrace.Read(topology, debits), millrace.Store[string, int64]{Name: "counts"})
		blobs := func() []string {
			names, _ := filepath.Glob(filepath.Join(cfg.StateDir, "checkpoints", "blob-*"))
			return names
		}
		shards.Add("0", change{Key: "a"})
		app := startJob(t, topology, cfg, local.From(debits, shards))
		pass(time.Second)
		old := blobs()
		shards.Add("0", change{Key: "b"})
		synctest.Wait()
		app.stop()
		for _, name := range blobs() {
			if !slices.Contains(old, name) {
				expectEqual(t, "damaging", os.Remove(name), nil)
			}
		}
		for range 2 {
			_, err := run(t.Context(), topology, cfg, local.From(debits, shards))
			if expectError(t, err, "cannot go back", "released up to row 2"); !errors.Is(err, local.ErrDamaged) || !errors.Is(err, local.ErrInputChanged) {
				t.Error(err)
			}
		}
	})
}

func TestAStartIsResolvedOnce(t *testing.T) {
	t.Parallel()
	for _, old := range []int{0, 2} {
		synctest.Test(t, func(t *testing.T) {
			shards, to, cfg := &bindingtest.Shards{Latest: true, Every: time.Second}, new(bindingtest.Sink), config(t)
			cfg.CheckpointEvery = time.Hour
			for range old {
				shards.Add("0", change{Key: "old"})
			}
			to.Hook = func(_ context.Context, call string) error {
				return map[string]error{"Write": errors.New("crash")}[call]
			}
			app := startJob(t, copying(debits), cfg, local.From(debits, shards), local.To(copies, to))
			shards.Add("0", change{Key: "new"})
			expectError(t, <-app.result, "crash")
			app.cancel()

			to.Hook = nil
			shards.Add("1", change{Key: "newer"})
			startJob(t, copying(debits), cfg, local.From(debits, shards), local.To(copies, to)).stop()
			expectEqual(t, "rows", len(to.Rows()), 2)
		})
	}
}

func TestPartitionsComeAndGo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shards, to, topology, cfg := &bindingtest.Shards{Every: time.Minute}, new(bindingtest.Sink), millrace.NewTopology(), config(t)
		windowCounts(millrace.Read(topology, debits)).Write(copies)
		at := func(times ...int64) (rows []change) {
			for _, time := range times {
				rows = append(rows, change{Key: "k", At: time})
			}
			return rows
		}
		expect := func(when string, want string) {
			t.Helper()
			pass(time.Second)
			var got []string
			for _, c := range to.Rows() {
				got = append(got, fmt.Sprint(c.At, "=", c.N))
			}
			expectEqual(t, when, strings.Join(got, " "), want)
		}
		bindings := []local.Binding{local.From(debits, shards), local.To(copies, to)}
		app := startJob(t, topology, cfg, bindings...)
		shards.Add("a", at(1, 12)...)
		shards.Add("b", at(2, 55)...)
		pass(time.Minute)
		expect("once they have appeared", "0=2")

		// The successor is far behind b, and is found long before the next interval.
		shards.End("a", "a2", at(13, 21)...)
		expect("after a successor", "0=2 10=2")
		stamp, err := job.HostOf(app.App).Query(t.Context(), job.TaskID{Stage: 1}, job.Consistency{AtLeast: []job.Position{{Topic: "debits", Partition: "a2", Offset: 2}}}, func(*task.Task) {})
		expectEqual(t, fmt.Sprint("a query after ", stamp.Position), err, nil)
		expectEqual(t, "acknowledged rows of the one that ended", shards.Acknowledged("a"), 2)

		shards.Delete("a")
		shards.End("a2", "")
		shards.End("b", "")
		expect("with none left", "0=2 10=2 20=1")
		pass(2 * time.Minute)
		var names []string
		for _, p := range app.Status().Stages[0].Partitions {
			names = append(names, p.Partition)
		}
		expectEqual(t, "the partitions in the status", slices.Sorted(slices.Values(names)), []string{"a2", "b"})
		shards.Add("c", at(56, 61)...)
		pass(time.Minute)
		expect("in the place of one that is forgotten", "0=2 10=2 20=1 50=2")

		// One that vanishes holds nothing back, but is not forgotten.
		shards.Add("d", at(62, 75)...)
		shards.Delete("c")
		pass(time.Minute)
		expect("after one has vanished", "0=2 10=2 20=1 50=2 60=2")
		app.stop()
		expectEqual(t, "late records and the end", fmt.Sprint(app.Stats().Late, app.Stats().Finished), "0 false")
		_, err = run(t.Context(), topology, cfg, bindings...)
		expectError(t, err, "partition c has gone", "there is no shard c", "DropUnclaimedState")

		cfg.DropUnclaimedState = true
		app = startJob(t, topology, cfg, bindings...)
		shards.End("d", "e", at(76)...)
		shards.End("e", "")
		shards.Seal()
		expectEqual(t, "the last run", <-app.result, nil)
		app.cancel()
		expect("once no more can appear", "0=2 10=2 20=1 50=2 60=2 70=2")
		finish(t, topology, cfg, bindings...)
	})
}

func TestAPositionMovesWithNoRowsAndLagShows(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shards, to, topic := new(bindingtest.Shards), new(bindingtest.Sink), debits
		topic.IdleAfter = 3 * time.Second
		shards.Add("0", change{Key: "k"})
		app := startJob(t, copying(topic), config(t), local.From(topic, slowly(shards, 2, 0)), local.To(copies, to))
		for range 4 {
			shards.Add("0", change{})
			pass(time.Second)
		}
		expectEqual(t, "its state", app.Status().Stages[0].Partitions[0].State, millrace.PartitionIdle)
		pass(time.Second)
		expectEqual(t, "acknowledged", shards.Acknowledged("0"), 5)

		lag := func() int64 { return job.HostOf(app.App).Report().Tasks[0].Inputs[0].Lag }
		to.SetDown(true)
		shards.Add("0", slices.Repeat([]change{{Key: "k"}}, 1000)...)
		pass(time.Second)
		if lag() < 1000-257 {
			t.Errorf("the lag is %d", lag())
		}
		to.SetDown(false)
		pass(10 * time.Second)
		expectEqual(t, "the lag, rows and outages afterwards", fmt.Sprint(lag(), len(to.Rows()), len(app.Status().Outages)), "0 1001 0")
		app.stop()
	})
}

func TestAStopDoesNotWaitForAServerAtTheStart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shards := new(bindingtest.Shards)
		shards.SetDown(true)
		app := startJob(t, copying(debits), config(t), local.From(debits, shards), local.To(copies, new(bindingtest.Sink)))
		expectEqual(t, "outages", len(app.Status().Outages), 1)
		app.stop()
	})
}

func TestRowsThatASinkKeepsBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shards, to, cfg := new(bindingtest.Shards), new(bindingtest.Sink), config(t)
		to.Hook = func(context.Context, string) error { return nil }
		start := func() *started {
			return startJob(t, copying(debits), cfg, local.From(debits, shards), local.To(copies, to.KeepingBack()))
		}
		add := func() {
			shards.Add("0", change{Key: "k"})
			pass(time.Second)
		}
		crash := func(app *started) {
			to.Hook = func(context.Context, string) error { return errors.New("crash") }
			add()
			expectError(t, <-app.result, "crash")
			app.cancel()
			to.Hook = nil
		}
		add()
		app := start()
		add()
		expectEqual(t, "rows after checkpoints", len(to.Rows()), 0)
		expectEqual(t, "a savepoint", app.Savepoint(t.Context(), t.TempDir()), nil)
		expectEqual(t, "rows after it", len(to.Rows()), 2)
		add()
		crash(app)
		app = start()
		expectEqual(t, "rows after a restart", len(to.Rows()), 3)
		pass(time.Second)
		crash(app)
		expectEqual(t, "a savepoint of the job that crashed", app.Savepoint(t.Context(), t.TempDir()), nil)
		expectEqual(t, "rows after it", len(to.Rows()), 4)
		start().stop()
		expectEqual(t, "rows after a stop", len(to.Rows()), 5)
	})
}

func TestValuesReadsAnySource(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		keys := func(from local.Source[change]) (keys []string) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for c, err := range local.Values(ctx, slowly(from, 1, 0)) {
				if keys = append(keys, c.Key); err != nil {
					keys[len(keys)-1] = err.Error()
				}
			}
			return slices.Sorted(slices.Values(keys))
		}
		log := new(bindingtest.Log)
		log.Commit(change{Partition: "b", Key: "1"}, change{Partition: "a", Key: "2"}, change{Partition: "b", Key: "3"})
		log.End()
		expectEqual(t, "a connection", keys(log.Connect().Source("a", "b")), []string{"1", "2", "3"})

		shards := &bindingtest.Shards{Latest: true, Every: time.Second}
		shards.Add("0", change{Key: "old"})
		time.AfterFunc(time.Second, func() {
			shards.Add("0", change{Key: "1"})
			shards.Add("1", change{Key: "2"})
		})
		expectEqual(t, "a live source", keys(shards), []string{"1", "2", context.DeadlineExceeded.Error()})
		expectEqual(t, "acknowledged", shards.Acknowledged("0"), 0)
	})
}
