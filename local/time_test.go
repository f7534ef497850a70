package local_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// perSecond counts each key's events by the second.
func perSecond(topic millrace.Topic[int64, event]) *millrace.Topology {
	topology := millrace.NewTopology()
	writeCounts(millrace.Read(topology, topic), millrace.Tumbling{Size: time.Second})
	return topology
}

// A wire is a live source whose partitions are channels.
type wire map[string]chan event

func newWire(partitions int) wire {
	w := wire{}
	for p := range partitions {
		w[fmt.Sprint(p)] = make(chan event, 16)
	}
	return w
}

func (w wire) Partitions(context.Context) (names []string, _ error) {
	for p := range len(w) {
		names = append(names, fmt.Sprint(p))
	}
	return names, nil
}

func (w wire) Open(_ context.Context, partition, _ string) (local.Reader[event], error) {
	return wireReader(w[partition]), nil
}

type wireReader chan event

func (r wireReader) Read(_ context.Context, rows []local.Row[event]) (n int, _ error) {
	for ; n < len(rows) && len(r) > 0; n++ {
		rows[n].Value = <-r
	}
	return n, nil
}

func (wireReader) Position() string { return "" }
func (wireReader) Close() error     { return nil }

// A journal keeps what is logged.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) expectOne(t *testing.T, texts ...string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, text := range texts {
		if log := j.text.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, text) {
			t.Fatalf("the log is\n%swant one line, with %q", log, text)
		}
	}
}

func timeConfig(t *testing.T) (local.Config, *journal) {
	cfg, log := config(t), new(journal)
	cfg.CheckpointEvery, cfg.StallAfter, cfg.Logger = time.Hour, 4*time.Second, slog.New(slog.NewTextHandler(log, nil))
	return cfg, log
}

func lastStage(app *local.App) (stage millrace.StageStatus, root millrace.Cause) {
	stages := app.Status().Stages
	stage = stages[len(stages)-1]
	return stage, stage.HeldBy[len(stage.HeldBy)-1]
}

func expectWritten(t *testing.T, app *local.App, after time.Duration, want int64) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	if got := app.Stats().Written; got != want {
		t.Fatalf("%d records are written, want %d\n%v", got, want, app.Status())
	}
}

func stopCleanly(t *testing.T, stop func() error) {
	t.Helper()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
}

func TestQuietInputClosesItsLastWindowByTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic, inbox, to := in, new(local.Inbox[event]), newSink[string]()
		topic.IdleAfter, topic.FollowClock = 200*time.Millisecond, true
		cfg, _ := timeConfig(t)
		app, stop := launch(t, perSecond(topic), cfg, local.From(topic, inbox), local.To(out, to))
		mustSend(t, inbox, event{At: 100}, event{At: 200}, event{At: 300}, event{At: 400})
		expectWritten(t, app, 599*time.Millisecond, 0)
		expectWritten(t, app, 101*time.Millisecond, 1)
		expectWritten(t, app, 3*time.Second, 1)
		stopCleanly(t, stop)
		expectRows(t, to, []string{"0@0=4"})
	})
}

func TestQuietInputIsNamedAsWhatHoldsTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, log := timeConfig(t)
		inbox := new(local.Inbox[event])
		app, _ := launch(t, perSecond(in), cfg, local.From(in, inbox), local.To(out, newSink[string]()))
		mustSend(t, inbox, event{At: 100}, event{At: 200}, event{At: 300}, event{At: 400})
		start := time.Now()
		expectWritten(t, app, time.Minute, 0)
		stage, root := lastStage(app)
		if root.Topic != "in" || root.State != millrace.PartitionQuiet || !root.Since.Equal(start) || !stage.ProcessingTime.Equal(time.Now()) {
			t.Fatalf("the status does not blame the quiet input alone:\n%v", app.Status())
		}
		log.expectOne(t, "stalled", "partition inbox", "FollowClock")
	})
}

func TestIdlePartitionLeavesAndRejoins(t *testing.T) {
	for _, tasks := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			topic, from, to := in, newWire(3), newSink[string]()
			topic.IdleAfter = time.Second
			cfg, _ := timeConfig(t)
			cfg.Partitions, cfg.Workers = tasks, tasks
			app, stop := launch(t, perSecond(topic), cfg, local.From(topic, from), local.To(out, to))
			for _, at := range []int64{500, 1500} {
				from["0"] <- event{Key: 1, At: at}
				from["1"] <- event{Key: 2, At: at}
				expectWritten(t, app, 400*time.Millisecond, 0)
			}
			expectWritten(t, app, 200*time.Millisecond, 2)

			from["2"] <- event{Key: 1, At: 700}
			from["0"] <- event{Key: 1, At: 1600}
			expectWritten(t, app, 100*time.Millisecond, 3)
			from["0"] <- event{Key: 1, At: 2500}
			from["1"] <- event{Key: 2, At: 2500}
			expectWritten(t, app, 100*time.Millisecond, 3)
			if stage, root := lastStage(app); stage.Output.Time.UnixMilli() != 1500 || root.Partition != "2" || app.Stats().Late != 1 {
				t.Fatalf("the third partition does not hold the watermark where it was:\n%v", app.Status())
			}
			from["2"] <- event{Key: 1, At: 2000}
			expectWritten(t, app, 100*time.Millisecond, 5)
			stopCleanly(t, stop)
			expectRows(t, to, []string{"1@0=1", "2@0=1", "late@700", "1@1000=2", "2@1000=1"})
		})
	}
}

func TestBacklogIsNeverIdle(t *testing.T) {
	topic := in
	topic.IdleAfter = time.Second
	results := func(t *testing.T, blocked, slow time.Duration) []string {
		from, to := sourceOf(2, events(60_001, 3)...), newSink[string]()
		from.live = true
		from.hook = nth("Read", 5, func(context.Context) error { time.Sleep(slow); return nil })
		to.hook = nth("Write", 1, func(context.Context) error { time.Sleep(blocked); return nil })
		cfg, _ := timeConfig(t)
		cfg.MaxLead, cfg.CheckpointEvery = 2048, 3*time.Second
		stopAfter(t, 8*time.Second, perSecond(topic), cfg, local.From(topic, from), local.To(out, to))
		return to.texts()
	}
	synctest.Test(t, func(t *testing.T) {
		want := results(t, 0, 0)
		if len(want) != 3*60 {
			t.Fatalf("an unblocked run has %d results", len(want))
		}
		for _, got := range [][]string{results(t, 5*time.Second, 0), results(t, 0, 5*time.Second)} {
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("a run that was held up has\n%v, want\n%v", got, want)
			}
		}
	})
}

// The rows come while the task is stuck in a sink, having last been caught up.
func TestRowsThatComeDuringABlockRuleOutIdleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic, from, to, tap := in, newWire(2), newSink[string](), newSink[event]()
		topic.IdleAfter = time.Second
		topology, copies := millrace.NewTopology(), millrace.Topic[int64, event]{Name: "copies"}
		stream := millrace.Read(topology, topic)
		stream.Write(copies)
		_, late := millrace.CountWindows(stream, millrace.Tumbling{Size: time.Second}, millrace.WindowStore[int64, int64]{Name: "counts"})
		millrace.Map(late, func(_ int64, e event) string { return fmt.Sprint(e.At) }).Write(out)
		tap.hook = nth("Prepare", 1, func(context.Context) error { time.Sleep(5 * time.Second); return nil })
		cfg, _ := timeConfig(t)
		cfg.CheckpointEvery = 500 * time.Millisecond
		from["0"] <- event{At: 100}
		app, _ := launch(t, topology, cfg, local.From(topic, from), local.To(out, to), local.To(copies, tap))
		time.Sleep(600 * time.Millisecond)
		from["0"] <- event{At: 200}
		from["1"] <- event{At: 9000}
		expectWritten(t, app, 7*time.Second, 3)
		if late := app.Stats().Late; late != 0 {
			t.Fatalf("%d records are late", late)
		}
	})
}

func TestStatusTellsAStuckTaskFromOldData(t *testing.T) {
	for _, kind := range []millrace.CauseKind{millrace.CauseStuck, millrace.CauseSink} {
		synctest.Test(t, func(t *testing.T) {
			open, to := make(chan struct{}), newSink[int64]()
			defer close(open)
			to.hook = nth("Write", 1, func(context.Context) error { <-open; return nil })
			topology := counted(func(int64, int64) {
				if kind == millrace.CauseStuck {
					<-open
				}
			})
			cfg, log := timeConfig(t)
			cfg.Partitions = 1
			start := time.Now()
			app, _ := launch(t, topology, cfg, local.From(in, sourceOf(1, events(20_000, 3)...)), local.To(numbers, to))
			time.Sleep(time.Minute)
			stage, root := lastStage(app)
			source := app.Status().Stages[0].HeldBy
			if root.Kind != kind || !stage.ProcessingTime.Equal(start) || len(source) != 2 || source[0].Kind != millrace.CauseBackPressure || source[1] != root {
				t.Fatalf("the status does not lead to %q:\n%v", kind, app.Status())
			}
			log.expectOne(t, "task 0 of stage 1", root.Remedy()[:14])
		})
	}
}

// backfill runs a dense input that is slow to read against a sparse one that is
// not, and returns the most records that were in open windows at once.
func backfill(t *testing.T, cfg local.Config, sparseRows int64) (peak int64) {
	var dense, sparse []event
	for i := range sparseRows {
		sparse = append(sparse, event{Key: 1, At: 1000 * i})
	}
	for i := range int64(10) {
		dense = append(dense, event{At: i})
	}
	other, topology := eventTopic("other"), millrace.NewTopology()
	var held, most atomic.Int64
	all := millrace.Read(topology, in).Merge(millrace.Read(topology, other))
	counts, _ := millrace.AggregateWindows(all, millrace.Tumbling{Size: time.Second}, millrace.WindowStore[int64, int64]{Name: "counts"},
		func(_, n int64, _ event) int64 {
			most.Store(max(most.Load(), held.Add(1)))
			return n + 1
		})
	counts.Updates().Peek(func(_ millrace.Windowed[int64], n int64) { held.Add(-n) })
	slow := sourceOf(1, dense...)
	slow.batch, slow.pace = 1, time.Second
	cfg.Partitions, cfg.CheckpointEvery = 1, 4*time.Second
	stats := finish(t, topology, cfg, local.From(in, slow), local.From(other, sourceOf(1, sparse...)))
	if stats.Read != sparseRows+10 || held.Load() != 0 || stats.Checkpoints < 3 {
		t.Fatalf("%d records are in no result; %+v", held.Load(), stats)
	}
	return most.Load()
}

func TestAlignmentBoundsTheStateOfABackfill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t)
		cfg.MaxLead = 4096
		if peak := backfill(t, cfg, 20_000); peak > 2*cfg.MaxLead {
			t.Errorf("%d records were held at once with a lead of %d", peak, cfg.MaxLead)
		}
		cfg.StateDir, cfg.NoAlignment = t.TempDir(), true
		if peak := backfill(t, cfg, 20_000); peak < 20_000 {
			t.Errorf("only %d records were held without alignment, so the test shows nothing", peak)
		}
	})
}

func TestAlignmentWaitsOnlyForABacklogThatItMeets(t *testing.T) {
	const rows = 150_000
	for _, c := range []struct {
		name                  string
		meets, backlog, pause bool
	}{{"a backlog that it meets", true, true, true}, {"a quiet input", true, false, false}, {"a backlog elsewhere", false, true, false}} {
		synctest.Test(t, func(t *testing.T) {
			other, topology := eventTopic("other"), millrace.NewTopology()
			a, b := millrace.Read(topology, in), millrace.Read(topology, other)
			if c.meets {
				a = a.Merge(b)
			}
			millrace.CountWindows(a, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[int64, int64]{Name: "a"})
			millrace.CountWindows(b, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[int64, int64]{Name: "b"})
			slow := sourceOf[event](1)
			if slow.live = true; c.backlog {
				slow.pace = time.Hour
			}
			app, stop := launch(t, topology, config(t), local.From(in, sourceOf(1, events(rows, 3)...)), local.From(other, slow))
			paused := app.Status().Stages[0].Partitions[0].State == millrace.PartitionPaused
			if read := app.Stats().Read; paused != c.pause || (read < rows) != c.pause {
				t.Errorf("with %s, %d records were read:\n%v", c.name, read, app.Status())
			}
			stopCleanly(t, stop)
		})
	}
}
