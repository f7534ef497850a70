package kafka_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/millracetest"
)

// A fair has every kind of operator and store, with results that the order of
// arrival does not decide.
type fair struct {
	left, right, prices, owners, rates topic
	records, rows                      topic // compared record by record, and by their last values
	route                              func(stream) stream
}

func (f fair) topology() *millrace.Topology {
	t := millrace.NewTopology()
	label := func(name string, s stream, to topic) {
		millrace.Rekey(s, func(key string, _ int64) string { return name + ":" + key }).Write(to)
	}
	left, right := f.route(millrace.Read(t, f.left)), f.route(millrace.Read(t, f.right))

	kinds := map[string]millrace.Windows{
		"tumbling": millrace.Tumbling{Size: 100 * time.Millisecond},
		"hopping":  millrace.Hopping{Size: 200 * time.Millisecond, Advance: 50 * time.Millisecond},
		"sliding":  millrace.Sliding{Difference: 40 * time.Millisecond},
		"sessions": millrace.Sessions{Gap: 30 * time.Millisecond},
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		results, late := millrace.ReduceWindows(left, kinds[name], millrace.WindowStore[string, int64]{Name: name, Merge: add}, add)
		label(name, named(results), f.records)
		label(name+"-late", late, f.records)
	}

	pairs, _, _ := millrace.LeftJoinStreams(left, right, millrace.Within{Before: 20 * time.Millisecond, After: 20 * time.Millisecond},
		func(_ string, l int64, r millrace.Optional[int64]) int64 { return 1000*l + r.Value })
	label("pairs", pairs, f.records)

	prices := millrace.ReadTable(t, f.prices, millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour})
	label("priced", millrace.JoinTable(left, prices, add, millrace.Waiting()), f.records)

	rates := millrace.ReadGlobalTable(t, f.rates, store{Name: "rates"})
	label("rated", millrace.JoinGlobal(right, rates, func(_ string, v int64) string { return fmt.Sprint("k", v%5) }, add), f.records)

	sums := millrace.Cogroup(millrace.Folds(millrace.Fold(left, add), millrace.Fold(right, add)), store{Name: "sums"})
	owners := millrace.ReadTable(t, f.owners, store{Name: "owners"})
	label("both", millrace.JoinTables(sums, owners, add).Updates(), f.rows)
	byOwner := millrace.JoinForeignKey(owners, sums, func(_ string, v int64) millrace.Optional[string] { return millrace.Some(fmt.Sprint("k", v%7)) }, add)
	label("foreign", byOwner.Updates(), f.rows)
	groups := millrace.GroupBy(sums, func(key string, v int64) (string, int64) { return fmt.Sprint(key[len(key)-1] % 3), v })
	totals := millrace.ReduceGroups(groups, store{Name: "groups"}, add, func(_ string, total, v int64) int64 { return total - v })
	label("groups", millrace.Suppress(totals, millrace.Suppression{For: 50 * time.Millisecond}).Updates(), f.rows)

	doubled := millrace.AsyncMap(right, millrace.Async{}, func(_ context.Context, _ string, v int64) (int64, error) { return 2 * v, nil })
	p := millrace.NewProcessor[string](t)
	seen := millrace.UseListState(p, millrace.State[int64]{Name: "seen"})
	timers, out := millrace.UseTimers(p, "closing", millrace.EventTime), millrace.NewKeyedOutput[int64](p)
	millrace.OnRecord(p, doubled, func(c millrace.Context, _ string, v int64) error {
		seen.Append(c, v)
		timers.Set(c, time.UnixMilli(epoch).Add(time.Hour))
		return nil
	})
	timers.OnFire(func(c millrace.Context, key string, _ time.Time) (_ error) {
		var total int64
		for v := range seen.All(c) {
			total += v
		}
		out.Emit(c, key, total)
		return nil
	})
	label("timed", out.Stream(), f.records)
	return t
}

// inputs returns three rounds of seeded events, some of them late.
func (f fair) inputs() (rounds [3]map[string][]event) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		events := map[string][]event{}
		for i := range int64(120) {
			at := (int64(round)*120 + i) * 5
			key := func() string { return fmt.Sprint("k", random.IntN(12)) }
			events[f.left.Name] = append(events[f.left.Name], event{key(), random.Int64N(90), at - random.Int64N(20)*random.Int64N(9)})
			events[f.right.Name] = append(events[f.right.Name], event{key(), random.Int64N(90), at - random.Int64N(40)})
			if i%4 == 0 {
				events[f.prices.Name] = append(events[f.prices.Name], event{key(), random.Int64N(90), at})
				events[f.owners.Name] = append(events[f.owners.Name], event{key(), random.Int64N(90), at})
			}
		}
		rounds[round] = events
	}
	rounds[0][f.rates.Name] = []event{{"k0", 100, 0}, {"k1", 200, 0}, {"k2", 300, 0}, {"k4", 400, 0}}
	return rounds
}

func (f fair) sources() []topic { return []topic{f.rates, f.prices, f.owners, f.left, f.right} }

// expected runs the fair in the test driver, over the same source partitions.
func (f fair) expected(r *rig) (records []string, rows map[string]int64) {
	counts := map[string]int{}
	for _, in := range f.sources() {
		counts[in.Name] = r.partitions[in.Name]
	}
	d := millracetest.New(r.t, f.topology(), millracetest.Config{SourcePartitions: counts, Now: time.Now()})
	for _, round := range f.inputs() {
		for _, in := range f.sources() {
			for _, e := range round[in.Name] {
				partition := kafkatest.Partition([]byte(e.key), counts[in.Name])
				millracetest.InputOf(d, in).Partition(int(partition)).Put(e.key, e.value, time.UnixMilli(epoch+e.at))
			}
		}
	}
	d.Finish()
	rows = map[string]int64{}
	for _, record := range millracetest.Records(d, f.rows) {
		rows[record.Key] = record.Value.Value
	}
	for _, record := range millracetest.Records(d, f.records) {
		records = append(records, fmt.Sprintf("%s=%d", record.Key, record.Value.Value))
	}
	slices.Sort(records)
	return records, rows
}

// The state goes through a replay of the changelogs, and then through a savepoint
// of two instances into a new application on the other backend.
func TestEveryOperatorGivesWhatTheDriverDoes(t *testing.T) {
	t.Parallel()
	for name, variant := range map[string]struct {
		route      func(stream) stream
		from, to   millrace.Backend
		partitions int
	}{
		"in place": {func(s stream) stream { return s }, millrace.Memory, millrace.LSM, 2},
		"shuffled": {shuffled, millrace.LSM, millrace.Memory, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			timed := func(name string, delay time.Duration) topic {
				in := r.topic(name, 2)
				in.Watermark = millrace.MaxDelay(delay)
				return in
			}
			f := fair{
				left: timed("left", 30*time.Millisecond), right: timed("right", 50*time.Millisecond), prices: timed("prices", 0),
				owners: r.topic("owners", 2), rates: r.topic("rates", 2),
				records: r.topic("records", 2), rows: r.topic("rows", 2), route: variant.route,
			}
			topology, savepoint := f.topology(), filepath.Join(t.TempDir(), "savepoint")
			start := func(round int, change func(*kafka.Config)) (a, b *instance) {
				for _, in := range f.sources() {
					r.send(in, f.inputs()[round][in.Name]...)
				}
				first, second := r.config(), r.config()
				change(&first)
				change(&second)
				return r.start(topology, first), r.start(topology, second)
			}
			awaitRead := func(a, b *instance) {
				for _, app := range []*instance{a, b} {
					app.awaitStats("a share of the tasks", func(s kafka.Stats) bool { return s.Active > 0 && s.Restoring == 0 })
				}
				r.Await("the input to be read", func() bool { return a.Stats().Read+b.Stats().Read >= 300 })
			}

			a, b := start(0, func(cfg *kafka.Config) { cfg.Backend = variant.from })
			awaitRead(a, b)
			a.stop()
			b.stop()

			a, b = start(1, func(cfg *kafka.Config) { cfg.Backend = variant.from })
			awaitRead(a, b)
			r.Must(b.StopWithSavepoint(t.Context(), savepoint))
			r.Must(a.wait())
			r.Must(b.wait())

			a, b = start(2, func(cfg *kafka.Config) {
				cfg.Application, cfg.FromSavepoint, cfg.Bounded = r.Name("next"), savepoint, true
				cfg.Backend, cfg.Partitions = variant.to, variant.partitions
			})
			r.Must(a.wait())
			r.Must(b.wait())
			if !a.Stats().Finished || !b.Stats().Finished {
				t.Error("the application has not finished")
			}

			records, rows := f.expected(r)
			if got := r.lines(f.records); !slices.Equal(got, records) || len(records) < 1000 {
				t.Errorf("got %d records, want %d; only got %q; only wanted %q", len(got), len(records), without(got, records), without(records, got))
			}
			if got := r.table(f.rows); !maps.Equal(got, rows) || len(rows) < 20 {
				t.Errorf("got the rows\n%v, want\n%v", got, rows)
			}
		})
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
