package apitest_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// Each folder of testdata/formats holds snapshots that one version of the formats
// took halfway through a job with every kind of state. Every later release must
// go on from them, so they, the input and archiveTopology never change.
const formatsDir = "../../testdata/formats"

var writeFormats = flag.String("write-formats", "", "add a folder of this name to testdata/formats")

const archiveHalf = 30 // rows

type textRecord = millrace.Record[string, string]

// archived is a value in the default codec for structs.
type archived struct {
	List  []string
	Count int32
	Last  time.Time
}

// archiveTopology writes each operator's results under keys that start with its
// name. The last value of each key is the same in every run.
func archiveTopology() *millrace.Topology {
	t := millrace.NewTopology()
	all := millrace.Read(t, topic{Name: "in", Watermark: millrace.MaxDelay(ms(8))})
	left, right := all.Branch(func(_, v string) bool { return v < "n" })
	concat := func(_, a, b string) string { return a + b }
	label := func(name string, s textStream) {
		millrace.Rekey(s, func(k, _ string) string { return name + " " + k }).Write(out)
	}
	each := func(name string, s textStream) {
		millrace.Rekey(s, func(k, v string) string { return name + " " + k + " " + v }).Write(out)
	}

	lefts := millrace.Reduce(left, millrace.Store[string, string]{Name: "lefts"}, concat)
	rights := millrace.ToTable(right, millrace.VersionedStore[string, string]{Name: "rights", History: ms(40)})
	label("reduce", lefts.Updates())
	label("suppress", millrace.Suppress(lefts, millrace.Suppression{For: ms(25)}).Updates())
	label("foreign key", millrace.JoinForeignKey(lefts, rights,
		func(_, v string) millrace.Optional[string] { return millrace.Some(string(rune('a' + len(v)%3))) }, concat).Updates())
	each("waiting", millrace.LeftJoinTable(left, rights, pair, millrace.Waiting()))
	joined, _, _ := millrace.LeftJoinStreams(left, right, millrace.Within{Before: ms(6), After: ms(6)}, pair, millrace.Named("pairs"))
	each("streams", joined)

	for name, w := range map[string]struct {
		windows millrace.Windows
		merge   func(k, a, b string) string
		options []millrace.WindowOption
	}{
		"tumbling": {windows: millrace.Tumbling{Size: ms(25)}},
		"hopping":  {windows: millrace.Hopping{Size: ms(30), Advance: ms(10)}},
		"sliced":   {windows: millrace.Hopping{Size: ms(30), Advance: ms(10)}, merge: concat},
		"sliding":  {windows: millrace.Sliding{Difference: ms(12)}},
		"sessions": {windows: millrace.Sessions{Gap: ms(9)}},
		"batches":  {windows: millrace.Batches{Size: 4}},
		"updating": {windows: millrace.Hopping{Size: ms(30), Advance: ms(10)}, options: []millrace.WindowOption{millrace.EveryUpdate()}},
		"panes":    {windows: millrace.Tumbling{Size: ms(25)}, options: []millrace.WindowOption{millrace.FireEarly(millrace.Trigger{Count: 2})}},
	} {
		results, _ := millrace.ReduceWindows(all, w.windows, millrace.WindowStore[string, string]{Name: name, Merge: w.merge}, concat, w.options...)
		millrace.Rekey(results.Updates(), func(w window, _ string) string { return name + " " + keyText(w) }).Write(out)
	}

	p := millrace.NewProcessor[string](t)
	value := millrace.UseValueState(p, millrace.State[archived]{Name: "value"})
	list := millrace.UseListState(p, millrace.State[string]{Name: "list", TTL: ms(30)})
	entries := millrace.UseMapState[string](p, millrace.State[string]{Name: "entries"})
	timers := millrace.UseTimers(p, "timers", millrace.EventTime)
	results := millrace.NewOutput[string, string](p)
	millrace.OnRecord(p, all, func(c millrace.Context, k, v string) error {
		old := value.Get(c).Value
		value.Set(c, archived{append(old.List, v), old.Count + 1, c.Time()})
		list.Append(c, v)
		entries.Put(c, v, k)
		timers.Set(c, c.Time().Add(ms(15)))
		results.Emit(c, "processor "+k+" "+v, fmt.Sprint(old.List, old.Count, old.Last.UnixMilli(), slices.Collect(list.All(c)), maps.Collect(entries.All(c))))
		return nil
	})
	timers.OnFire(func(c millrace.Context, k string, at time.Time) error {
		results.Emit(c, fmt.Sprint("timer ", k, " ", at.UnixMilli()), "")
		return nil
	})
	results.Stream().Write(out)

	// The first ten rows are stored and never touched again, and come out near the end.
	early := func(_, v string) bool { return len(v) == 2 }
	updates, _ := millrace.ReduceWindows(all.Filter(early), millrace.Tumbling{Size: ms(100)}, millrace.WindowStore[string, string]{Name: "updates"}, concat, millrace.EveryUpdate())
	millrace.Rekey(millrace.SuppressUntilClose(updates).Updates(), func(w window, _ string) string { return "kept closing " + keyText(w) }).Write(out)

	keeper := millrace.NewProcessor[string](t)
	spans := millrace.UseWindowStore(keeper, millrace.WindowStore[string, string]{Name: "spans", Retention: time.Hour})
	split := millrace.UseSplitState(keeper, millrace.State[string]{Name: "split"})
	union := millrace.UseUnionState(keeper, millrace.State[string]{Name: "union"})
	kept := millrace.NewOutput[string, string](keeper)
	nearEnd := func(c millrace.Context) bool { return c.Time().UnixMilli()%1000 >= 100 }
	millrace.OnRecord(keeper, all, func(c millrace.Context, k, v string) error {
		if early(k, v) {
			spans.Put(c, window{Key: k, Start: c.Time(), End: c.Time().Add(ms(7))}, v)
		} else if nearEnd(c) {
			for w, v := range spans.Find(c, k, time.Time{}, time.Time{}) {
				kept.Emit(c, "kept span "+v, fmt.Sprint(w.Key, " ", w.Start.UnixMilli(), " ", w.End.UnixMilli()))
			}
		}
		return nil
	})
	millrace.OnBroadcast(keeper, all, func(c millrace.Context, k, v string) error {
		for name, list := range map[string]millrace.ListState[string]{"split": split, "union": union} {
			if early(k, v) {
				list.Append(c, v)
			} else if nearEnd(c) {
				for v := range list.All(c) {
					kept.Emit(c, "kept "+name+" "+v, "")
				}
			}
		}
		return nil
	})
	kept.Stream().Write(out)
	return t
}

// A halfway source stops serving its file, without ending it, after the first half.
type halfway struct{ local.Source[textRecord] }

func (h halfway) Open(ctx context.Context, partition, position string) (local.Reader[textRecord], error) {
	r, err := h.Source.Open(ctx, partition, position)
	return &halfReader{r, archiveHalf}, err
}

type halfReader struct {
	local.Reader[textRecord]
	left int
}

func (r *halfReader) Read(ctx context.Context, rows []local.Row[textRecord]) (n int, err error) {
	if r.left > 0 {
		n, err = r.Reader.Read(ctx, rows[:r.left])
	}
	r.left -= n
	return n, err
}

// lastValues is a sink of each key's last value, for runs that do not crash.
type lastValues struct {
	mu   sync.Mutex
	rows map[string]string
}

func (l *lastValues) Open(context.Context, string, int) (local.Writer[textRecord], error) {
	return l, nil
}
func (*lastValues) Commit(context.Context, []string) error         { return nil }
func (*lastValues) Discard(context.Context, string) error          { return nil }
func (*lastValues) Prepare(context.Context, int64) (string, error) { return "", nil }
func (*lastValues) Close() error                                   { return nil }

func (l *lastValues) Write(_ context.Context, rows []textRecord) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range rows {
		l.rows[r.Key] = r.Value.Value
	}
	return len(rows), nil
}

// runArchive runs the job to its end, or stops it halfway, and adds to results.
func runArchive(t *testing.T, cfg local.Config, half bool, results map[string]string) *local.App {
	t.Helper()
	source := file.JSONLines[textRecord](formatsDir + "/input.jsonl")
	if half {
		source = halfway{source}
	}
	cfg.NoCache, cfg.Logger = true, slog.New(slog.DiscardHandler)
	app, err := local.New(archiveTopology(), cfg, local.FromRecords(topic{Name: "in"}, source), local.ToRecords(out, &lastValues{rows: results}))
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ; half && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if app.Stats().Read == archiveHalf {
				stop()
			}
		}
	}()
	if err := app.Run(ctx); err != nil {
		t.Fatal(err)
	}
	return app
}

func writeArchive(t *testing.T, dir string) {
	t.Helper()
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		cfg := local.Config{StateDir: t.TempDir(), Checkpoints: filepath.Join(dir, backend.String()), Backend: backend, Partitions: 2}
		app := runArchive(t, cfg, true, map[string]string{})
		if backend == millrace.LSM {
			if err := app.Savepoint(t.Context(), filepath.Join(dir, "savepoint")); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestEveryVersionOfTheFormatsStillOpens(t *testing.T) {
	t.Parallel()
	if *writeFormats != "" {
		writeArchive(t, filepath.Join(formatsDir, *writeFormats))
	}
	want, firstHalf := map[string]string{}, map[string]string{}
	runArchive(t, local.Config{StateDir: t.TempDir()}, false, want)
	runArchive(t, local.Config{StateDir: t.TempDir()}, true, firstHalf)
	for prefix, n := range map[string]int{"kept closing ": 3, "kept span ": 10, "kept split ": 10, "kept union ": 10} {
		for key := range want {
			if _, known := firstHalf[key]; !known && strings.HasPrefix(key, prefix) {
				n--
			}
		}
		if n != 0 {
			t.Errorf("the second half lacks %d of the results %q, which show that their rows are read", n, prefix)
		}
	}

	snapshots, err := filepath.Glob(formatsDir + "/v*/*")
	if err != nil || len(snapshots) < 3 {
		t.Fatalf("found the snapshots %q, %v", snapshots, err)
	}
	for _, snapshot := range snapshots {
		for _, backend := range []millrace.Backend{millrace.Auto, millrace.Memory, millrace.LSM} {
			t.Run(fmt.Sprint(strings.TrimPrefix(filepath.ToSlash(snapshot), formatsDir+"/"), " on ", backend), func(t *testing.T) {
				cfg := local.Config{StateDir: t.TempDir(), Backend: backend}
				if backend == millrace.Auto {
					cfg.MemoryBytes = 1 // so that it spills
				}
				if filepath.Base(snapshot) == "savepoint" {
					cfg.FromSavepoint, cfg.Partitions = snapshot, 3
				} else if err := os.CopyFS(filepath.Join(cfg.StateDir, "checkpoints"), os.DirFS(snapshot)); err != nil {
					t.Fatal(err)
				}
				got := maps.Clone(firstHalf)
				if stats := runArchive(t, cfg, false, got).Stats(); stats.Read != archiveHalf {
					t.Errorf("it read %d rows, want the second half's %d", stats.Read, archiveHalf)
				}
				for key, value := range want {
					if v, ok := got[key]; !ok || v != value {
						t.Errorf("%s is %q (%v), want %q", key, v, ok, value)
					}
				}
				if len(got) != len(want) {
					t.Errorf("got %d results, want %d", len(got), len(want))
				}
			})
		}
	}
}
