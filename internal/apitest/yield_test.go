package apitest_test

import (
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// loggedRows are a task's rows, as its changelog has them or as a Disk.
type loggedRows map[string]string

func (l loggedRows) Set(key, value []byte) error {
	l[string(key)] = string(value)
	return nil
}

func (l loggedRows) Delete(key []byte) error {
	delete(l, string(key))
	return nil
}

func (l loggedRows) DeletePrefix(prefix []byte) error {
	maps.DeleteFunc(l, func(key, _ string) bool { return strings.HasPrefix(key, string(prefix)) })
	return nil
}

func (l loggedRows) Get(key []byte, found func([]byte)) error {
	if value, ok := l[string(key)]; ok {
		found([]byte(value))
	}
	return nil
}

var _ state.Disk = loggedRows{}

func (loggedRows) Prefetch(iter.Seq[[]byte]) {}

func (l loggedRows) Scan(_, from, to []byte, reverse bool, yield func(key, value []byte) bool) error {
	var keys []string
	for key := range l {
		if key >= string(from) && key < string(to) {
			keys = append(keys, key)
		}
	}
	if slices.Sort(keys); reverse {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if !yield([]byte(key), []byte(l[key])) {
			break
		}
	}
	return nil
}

// countedRows counts the deletes that a changelog gets.
type countedRows struct {
	loggedRows
	deletes *int
}

func (c countedRows) Delete(key []byte) error {
	*c.deletes++
	return c.loggedRows.Delete(key)
}

// A pacedRun has one task for each stage. With a pace that is always due, each stops
// after every item that it fires, and may then be rebuilt from what it has committed.
type pacedRun struct {
	t        *testing.T
	plan     *graph.Plan
	pace     *task.Pace
	onDisk   bool
	restarts *rand.Rand // nil for none

	tasks   []*task.Task
	rows    []loggedRows
	transit [][]*task.Packet
	ids     map[string]uint32

	output []string
	yields int

	// work counts the tombstones since the last commit, and most is the most that one has had.
	work, most int
}

func (*pacedRun) Acquire(int, int) *task.Packet { return new(task.Packet) }

func (r *pacedRun) Send(link, _ int, p *task.Packet) {
	to := r.plan.Links[link].To.ID
	r.transit[to] = append(r.transit[to], p)
}

func (r *pacedRun) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *pacedRun) open(stage *graph.Stage) {
	set := state.NewSet(func(name string) uint32 {
		if r.ids[name] == 0 {
			r.ids[name] = uint32(len(r.ids) + 1)
		}
		return r.ids[name]
	})
	t := r.plan.NewTask(stage, slices.Repeat([]int{1}, len(r.tasks)), task.Env{
		Context: r.t.Context(), Logger: slog.New(slog.DiscardHandler), State: set, Transport: r, Pace: r.pace, MaxAhead: 1 << 50,
		Output: func(topic string) task.Consumer {
			return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
				r.output = append(r.output, fmt.Sprintf("%s: %s=%s@%d", topic, *(*string)(k), *(*string)(v), m.Time))
			})
		},
	})
	if old := r.tasks[stage.ID]; old != nil {
		for name, value := range old.State.Scalars() {
			*set.Scalars()[name] = *value
		}
	}
	rows := r.rows[stage.ID]
	if r.onDisk {
		r.must(set.Attach(maps.Clone(rows), 1, len(rows) > 0))
	} else {
		for key, value := range rows {
			r.must(set.Loader().Set([]byte(key), []byte(value)))
		}
		r.must(set.Attach(struct{ state.Backend }{loggedRows{}}, 0, false))
	}
	set.SetJournal(countedRows{rows, &r.work})
	r.tasks[stage.ID] = t
}

// settle runs the stages from one on until they have finished.
func (r *pacedRun) settle(from int) {
	for _, stage := range r.plan.Stages[from:] {
		for more := true; more; {
			t := r.tasks[stage.ID]
			for _, l := range r.plan.Links {
				if l.To == stage {
					r.must(r.tasks[l.From.ID].FlushTo(l.ID, 0))
				}
			}
			r.must(t.Run(0, func() {
				for _, p := range r.transit[stage.ID] {
					t.Receive(p)
				}
				t.Drain()
			}))
			r.transit[stage.ID] = nil
			r.must(t.Flush())
			t.State.Commit()
			r.most, r.work = max(r.most, r.work), 0
			if more = t.Unfinished(); more {
				r.yields++
				r.settle(stage.ID + 1)
			}
			if more && r.restarts != nil && r.restarts.IntN(3) == 0 {
				r.open(stage)
			}
		}
	}
}

// start opens the tasks, and returns the source partition of each input and its task.
func (r *pacedRun) start(t *testing.T, topology *millrace.Topology) (feeds []*task.SourcePartition, readers []*task.Task) {
	var err error
	r.t, r.ids = t, map[string]uint32{}
	r.plan, err = graph.Of(topology).Plan()
	r.must(err)
	n := len(r.plan.Stages)
	r.tasks, r.rows, r.transit = make([]*task.Task, n), make([]loggedRows, n), make([][]*task.Packet, n)
	for _, stage := range r.plan.Stages {
		r.rows[stage.ID] = loggedRows{}
		r.open(stage)
		for _, in := range stage.Inputs {
			readers = append(readers, r.tasks[stage.ID])
			feeds = append(feeds, task.NewSourcePartition(r.tasks[stage.ID], in.Topic, "0", nil))
		}
	}
	return feeds, readers
}

func (r *pacedRun) add(to *task.Buffer, key, value string, at int64) {
	r.must(to.AddInput(types.Ptr(&key), types.Ptr(&value), time.UnixMilli(at), 0, task.Headers{}))
}

// play sends seeded records that are a little out of order, and now and then very
// late or far ahead, and then ends the input.
func (r *pacedRun) play(t *testing.T, topology *millrace.Topology) {
	feeds, readers := r.start(t, topology)
	random, now := rand.New(rand.NewPCG(1, 2)), int64(1000)
	for i := range 150 {
		now += []int64{0, 0, 0, 0, 0, 1, 1, 1, 2, 17}[random.IntN(10)]
		to := random.IntN(len(feeds))
		record := task.NewBuffer(feeds[to].Shape)
		behind := []int64{0, 0, 0, 1, 2, 9}[random.IntN(6)]
		r.add(&record, fmt.Sprint("k", random.IntN(6)), fmt.Sprint(i, ","), now-behind)
		r.must(readers[to].Run(0, func() { feeds[to].Push(&record.Batch, 0, 1) }))
		r.settle(0)
	}
	for _, feed := range feeds {
		feed.End()
	}
	r.settle(0)
	slices.Sort(r.output)
}

func TestFiringGoesOnAfterYieldsAndRestarts(t *testing.T) {
	const ms = time.Millisecond
	type (
		texts    = millrace.Stream[string, string]
		windowed = millrace.Windowed[string]
	)
	read := func(t *millrace.Topology, name string) texts {
		return millrace.Read(t, millrace.Topic[string, string]{Name: name, Watermark: millrace.MaxDelay(2 * ms)})
	}
	concat := func(_, a, b string) string { return a + b }
	results := func(table millrace.Table[windowed, string]) texts {
		return millrace.Rekey(table.Updates(), func(w windowed, _ string) string { return fmt.Sprint(w.Key, "/", w.Start.UnixMilli()) })
	}
	store := millrace.WindowStore[string, string]{Name: "windows", Merge: concat, Retention: 20 * ms}
	windows := func(kind millrace.Windows, options ...millrace.WindowOption) func(*millrace.Topology) texts {
		return func(t *millrace.Topology) texts {
			table, _ := millrace.ReduceWindows(read(t, "in"), kind, store, concat, options...)
			return results(table)
		}
	}
	joined := func(option millrace.JoinOption) func(*millrace.Topology) texts {
		return func(t *millrace.Topology) texts {
			rows := millrace.ReadTable(t, millrace.Topic[string, string]{Name: "rows", Watermark: millrace.MaxDelay(2 * ms)},
				millrace.VersionedStore[string, string]{Name: "rows", History: time.Second})
			return millrace.JoinTable(read(t, "in"), rows, concat, option, millrace.Named("join"))
		}
	}
	tumbling, hopping, lateness := millrace.Tumbling{Size: 10 * ms}, millrace.Hopping{Size: 12 * ms, Advance: 4 * ms}, millrace.AllowedLateness(6*ms)
	for name, build := range map[string]func(*millrace.Topology) texts{
		"tumbling":            windows(tumbling),
		"tumbling, panes":     windows(tumbling, lateness, millrace.FireEarly(millrace.Trigger{Count: 2})),
		"tumbling, updates":   windows(tumbling, millrace.EveryUpdate()),
		"hopping":             windows(hopping),
		"hopping, uneven":     windows(millrace.Hopping{Size: 7 * ms, Advance: 2 * ms}),
		"hopping, discarding": windows(hopping, lateness, millrace.Discarding()),
		"sliding":             windows(millrace.Sliding{Difference: 8 * ms}),
		"sessions":            windows(millrace.Sessions{Gap: 4 * ms}),
		"sessions, panes":     windows(millrace.Sessions{Gap: 4 * ms}, lateness),
		"cumulating":          windows(cumulatingEvery(4, 20)),
		"cumulating, panes":   windows(cumulatingEvery(4, 20), lateness, millrace.FireLate(millrace.Trigger{Count: 2})),
		"batches": func(t *millrace.Topology) texts {
			table, _ := millrace.ReduceWindows(read(t, "in"), millrace.Batches{Size: 7}, millrace.WindowStore[string, string]{Name: "batches"}, concat)
			return results(table)
		},
		"until close": func(t *millrace.Topology) texts {
			table, _ := millrace.ReduceWindows(read(t, "in"), tumbling, store, concat, millrace.EveryUpdate())
			return results(millrace.SuppressUntilClose(table, millrace.Named("closing")))
		},
		"suppression": func(t *millrace.Topology) texts {
			table := millrace.Reduce(read(t, "in"), millrace.Store[string, string]{Name: "all"}, concat)
			return millrace.Suppress(table, millrace.Suppression{For: 8 * ms}, millrace.Named("slowly")).Updates()
		},
		"waiting join": joined(millrace.Waiting()),
		"delayed join": joined(millrace.Grace(8 * ms)),
		"stream join": func(t *millrace.Topology) texts {
			pairs, _, _ := millrace.OuterJoinStreams(read(t, "left"), read(t, "right"), millrace.Within{Before: 2 * ms, After: 2 * ms},
				func(_ string, l, r millrace.Optional[string]) string { return l.Value + "+" + r.Value }, millrace.Named("pairs"))
			return pairs
		},
		"timers and a TTL": func(t *millrace.Topology) texts {
			p := millrace.NewProcessor[string](t)
			last := millrace.UseValueState(p, millrace.State[string]{Name: "last", TTL: 12 * ms, Clock: millrace.EventTime})
			timers, out := millrace.UseTimers(p, "timers", millrace.EventTime), millrace.NewKeyedOutput[string](p)
			millrace.OnRecord(p, read(t, "in"), func(c millrace.Context, _, v string) error {
				last.Set(c, v)
				timers.Set(c, c.Time().Add(5*ms))
				return nil
			})
			timers.OnFire(func(c millrace.Context, key string, _ time.Time) error {
				out.Emit(c, key, last.Get(c).Value)
				return nil
			})
			return out.Stream()
		},
	} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			fired := build(topology)
			fired.Write(millrace.Topic[string, string]{Name: "out"})
			// Had the watermark passed what was still to fire, these windows would miss it.
			lengths, _ := millrace.ReduceWindows(millrace.Rekey(fired, func(string, string) string { return "all" }), millrace.Tumbling{Size: ms},
				millrace.WindowStore[string, string]{Name: "downstream"}, func(_, a, b string) string { return a + b })
			results(lengths).Write(millrace.Topic[string, string]{Name: "downstream"})

			var want pacedRun
			want.play(t, topology)
			due := &task.Pace{MaxBatch: 1}
			due.Set(task.Due)
			for i, got := range []*pacedRun{
				{pace: due}, {pace: due, onDisk: true},
				{pace: due, restarts: rand.New(rand.NewPCG(3, 4))}, {pace: due, restarts: rand.New(rand.NewPCG(5, 6)), onDisk: true},
			} {
				if got.play(t, topology); !slices.Equal(got.output, want.output) {
					t.Fatalf("run %d gives\n%q\nand one that never stops\n%q", i, got.output, want.output)
				}
				if got.yields < 5 || len(got.output) < 20 {
					t.Errorf("run %d yielded %d times, for %d results", i, got.yields, len(got.output))
				}
				for stage, rows := range got.rows {
					if len(rows) != len(want.rows[stage]) {
						t.Errorf("run %d leaves %d rows in stage %d, want %d", i, len(rows), stage, len(want.rows[stage]))
					}
				}
			}
		})
	}
}

func TestStepsThatEmitNothingStopForCommits(t *testing.T) {
	const ms, keys = time.Millisecond, 60
	var r *pacedRun
	windows := func(kind millrace.Windows, options ...millrace.WindowOption) func(millrace.Stream[string, string]) {
		return func(s millrace.Stream[string, string]) {
			first := func(_, a, _ string) string { r.work++; return a }
			millrace.ReduceWindows(s, kind, millrace.WindowStore[string, string]{Name: "windows", Merge: first, NoCache: true}, first, options...)
		}
	}
	hopping := windows(millrace.Hopping{Size: 20 * ms, Advance: 10 * ms})
	for name, c := range map[string]struct {
		build func(millrace.Stream[string, string])
		times []int64 // each has a record of every key
		left  int     // rows at the end
	}{
		"a window of updates": {windows(millrace.Tumbling{Size: 10 * ms}, millrace.EveryUpdate()), []int64{100}, 1},
		"slices":              {hopping, []int64{100, 110}, 1},
		"stragglers":          {hopping, []int64{110, 100}, 1},
		"versions": {func(s millrace.Stream[string, string]) {
			millrace.ToTable(s, millrace.VersionedStore[string, string]{Name: "rows", History: 10 * ms})
		}, []int64{100, 101}, keys + 2}, // The last write reads nothing, so it leaves a note of expiry too.
	} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			c.build(millrace.Read(topology, millrace.Topic[string, string]{Name: "in", Watermark: millrace.MaxDelay(0)}))
			r = &pacedRun{pace: &task.Pace{MaxBatch: 1}, onDisk: true}
			feeds, readers := r.start(t, topology)
			push := func(prefix string, n int, at int64) {
				records := task.NewBuffer(feeds[0].Shape)
				for i := range n {
					r.add(&records, fmt.Sprint(prefix, i), "v", at)
				}
				r.must(readers[0].Run(0, func() { feeds[0].Push(&records.Batch, 0, n) }))
				r.settle(0)
			}
			for _, at := range c.times {
				push("k", keys, at)
			}
			r.pace.Set(task.Due)
			r.most = 0
			push("later", 1, 1000)
			last := len(r.tasks) - 1
			for r.tasks[last].Alarm() <= 0 {
				r.settle(0)
			}
			if r.most > 20 || len(r.rows[last]) != c.left {
				t.Errorf("one commit had %d tombstones and merges, and %d rows are left, want %d", r.most, len(r.rows[last]), c.left)
			}
		})
	}
}
