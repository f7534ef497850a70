package query_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

func versionText(v millrace.Version[int64]) string {
	if to, ok := v.ValidTo.Get(); ok {
		return fmt.Sprintf("%d@%d-%d", v.Value, v.ValidFrom.UnixMilli(), to.UnixMilli())
	}
	return fmt.Sprintf("%d@%d-", v.Value, v.ValidFrom.UnixMilli())
}

func versionRowText(r query.Row[string, millrace.Version[int64]]) string {
	return r.Key + "=" + versionText(r.Value)
}

func TestVersions(t *testing.T) {
	eachWay(t, asPrices, func(t *testing.T, r *rig, from query.App) {
		ctx := t.Context()
		changes := must(query.Versioned(from, prices).Watch(ctx, millrace.Between("a", "a")))
		reader := query.Versioned(from, prices).With(r.send(put("a", 1, 10), put("a", 3, 30), put("a", 2, 20), put("b", 5, 15), erase("b", 25)))
		expect(t, "changes", texts(changes, 3, func(c query.Change[string, millrace.Version[int64]]) string { return versionText(c.Value.Value) }), "[1@10- 3@30- 2@20-30]")
		r.restart()

		expect(t, "newest", versionText(must(reader.Get(ctx, "a")).Value.Value), "3@30-")
		expect(t, "as of", versionText(must(reader.GetAsOf(ctx, "a", at(29))).Value.Value), "2@20-30")
		expect(t, "before the first", must(reader.GetAsOf(ctx, "a", at(9))).Value, "none")
		expect(t, "deleted", must(reader.Get(ctx, "b")).Value, "none")
		expect(t, "scan", texts(reader.Scan(ctx, everything), -1, versionRowText), "[a=3@30-]")
		expect(t, "scan as of", texts(reader.ScanAsOf(ctx, everything, at(19)), -1, versionRowText), "[a=1@10-20 b=5@15-25]")
		expect(t, "a period", texts(reader.Versions(ctx, "a", at(20), at(30)), -1, versionRowText), "[a=2@20-30 a=3@30-]")
		expect(t, "reversed", texts(reader.ScanVersions(ctx, everything.Reversed(), always, at(20)), -1, versionRowText), "[b=5@15-25 a=2@20-30 a=1@10-20]")
		_, err := collect(reader.Versions(ctx, "a", at(2), at(1)))
		expectError(t, "a period that ends before it starts", err, query.ErrInvalid)

		var records []record
		var want []string
		for i := range int64(400) {
			records = append(records, put("a", i, 5000+i))
			want = append(want, fmt.Sprintf("a=%d@%d-%d", i, 5000+i, 5001+i))
		}
		reader = reader.With(r.send(append(records, erase("a", 5400))...))
		expect(t, "several pages", texts(reader.Versions(ctx, "a", at(5000), always), -1, versionRowText), want)
		slices.Reverse(want)
		expect(t, "and back", texts(reader.ScanVersions(ctx, everything.Reversed(), at(5000), always), -1, versionRowText), want)

		edge := must(reader.GetAsOf(ctx, "a", at(4400)))
		expect(t, "the start of the history", []any{versionText(edge.Value.Value), edge.HistoryFrom}, []any{"3@30-5000", at(4400)})
		_, err = reader.GetAsOf(ctx, "a", at(4399))
		expectError(t, "before it", err, query.ErrOutsideHistory)
		_, err = collect(reader.ScanAsOf(ctx, everything, at(4399)))
		expectError(t, "a scan before it", err, query.ErrOutsideHistory)
	})
}

type window = millrace.Windowed[string]

func windowText(w window, v int64) string {
	return fmt.Sprintf("%s[%d,%d]=%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli(), v)
}

func windowRowText(r query.Row[window, int64]) string { return windowText(r.Key, r.Value) }

// What a store shows just before the input ends must be what it then emits, with
// all that it has emitted before.
func TestWindowsAreThoseThatAreEmitted(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		windows millrace.Windows
		merge   func(string, int64, int64) int64
		options []millrace.WindowOption
	}{
		"tumbling":       {windows: millrace.Tumbling{Size: 7 * ms}},
		"hopping":        {windows: millrace.Hopping{Size: 20 * ms, Advance: 6 * ms}},
		"sliced":         {windows: millrace.Hopping{Size: 20 * ms, Advance: 6 * ms}, merge: add},
		"every update":   {windows: millrace.Tumbling{Size: 7 * ms}, options: []millrace.WindowOption{millrace.EveryUpdate()}},
		"panes":          {windows: millrace.Tumbling{Size: 7 * ms}, options: []millrace.WindowOption{millrace.AllowedLateness(5 * ms)}},
		"sliding":        {windows: millrace.Sliding{Difference: 9 * ms}},
		"sliding sliced": {windows: millrace.Sliding{Difference: 9 * ms}, merge: add},
		"sessions":       {windows: millrace.Sessions{Gap: 4 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			store := millrace.WindowStore[string, int64]{Name: "windows", Merge: c.merge, Retention: time.Hour}
			var emitted map[window]int64
			var mu sync.Mutex
			build := func(t *millrace.Topology) {
				emitted = map[window]int64{}
				results, _ := millrace.ReduceWindows(millrace.Read(t, events), c.windows, store, add, c.options...)
				results.Updates().Peek(func(w window, v int64) {
					mu.Lock()
					defer mu.Unlock()
					emitted[w] = v
				})
			}
			eachWay(t, build, func(t *testing.T, r *rig, from query.App) {
				random, reader := rand.New(rand.NewPCG(3, 4)), query.Windows(from, store)
				var records []record
				for i := range int64(400) {
					records = append(records, put(fmt.Sprint("k", random.IntN(5)), 1+random.Int64N(9), 100+i-random.Int64N(12)))
				}
				// These keys have nothing but a record that is late for some of its windows.
				records = append(records, put("late", 1, 490), put("k0a", 1, 489))
				reader = reader.With(r.send(records...))
				must(collect(reader.Find(t.Context(), "k0", always, always)))
				r.restart()

				type question struct {
					keys     millrace.Range[string]
					from, to int64
				}
				answers := map[question][]string{}
				for _, q := range []question{{everything, 1, 1000}, {millrace.Between("k1", "k3"), 210, 252}, {millrace.Between("k2", "k2"), 490, 490}, {everything, 497, 600}} {
					for range 2 {
						q.keys = q.keys.Reversed()
						answers[q] = texts(reader.Scan(t.Context(), q.keys, at(q.from), at(q.to)), -1, windowRowText)
					}
				}
				r.inbox.End()
				<-r.done

				order := slices.SortedFunc(maps.Keys(emitted), func(a, b window) int { return cmp.Or(cmp.Compare(a.Key, b.Key), a.End.Compare(b.End)) })
				for q, got := range answers {
					var want []string
					for _, w := range order {
						last := w.End.UnixMilli()
						if _, sliding := c.windows.(millrace.Sliding); !sliding && name != "sessions" {
							last--
						}
						if inRange(q.keys, w.Key) && w.Start.UnixMilli() <= q.to && last >= q.from {
							want = append(want, windowText(w, emitted[w]))
						}
					}
					if q.keys.Reverse {
						slices.Reverse(want)
					}
					expect(t, fmt.Sprint(q), got, want)
				}
				expect(t, "enough windows", len(order) > 100, true)
			})
		})
	}
}

func TestWindowChangesAndRetention(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		windows       millrace.Windows
		retention     time.Duration
		changes, left string
	}{
		{millrace.Tumbling{Size: 10 * ms}, 0, "[a[10,20]=1 a[10,20]=3 a[30,40]=4]", "[a[50,60]=8]"},
		{millrace.Tumbling{Size: 10 * ms}, 30 * ms, "[a[10,20]=1 a[10,20]=3 a[30,40]=4]", "[a[30,40]=4 a[50,60]=8]"},
		{millrace.Hopping{Size: 20 * ms, Advance: 10 * ms}, 0, "[a[0,20]=1 a[10,30]=1 a[0,20]=3]", "[a[40,60]=8 a[50,70]=8]"},
		{millrace.Sliding{Difference: 5 * ms}, 0, "[a[6,11]=1 a[7,12]=3 a[12,17]=2]", "[a[45,50]=8]"},
		{millrace.Sessions{Gap: 5 * ms}, 20 * ms, "[a[11,11]=1 a[11,11]=0 a[11,12]=3]", "[a[30,30]=4 a[50,50]=8]"},
		{millrace.Batches{Size: 3}, 0, "[a[11,11]=1 a[11,11]=0 a[11,12]=3]", "[a[50,50]=8]"},
	} {
		store := millrace.WindowStore[string, int64]{Name: "windows", Merge: add, Retention: c.retention}
		r := newRig(t, local.Config{}, func(t *millrace.Topology) { millrace.ReduceWindows(millrace.Read(t, events), c.windows, store, add) })
		changes := must(query.Windows(r, store).Watch(t.Context(), everything))
		reader := query.Windows(r, store).With(r.send(put("a", 1, 11), put("a", 2, 12), put("a", 4, 30), put("a", 8, 50)))
		expect(t, fmt.Sprintf("changes of %#v", c.windows), texts(changes, 3, func(c query.Change[window, int64]) string { return windowText(c.Key, c.Value.Value) }), c.changes)
		expect(t, fmt.Sprintf("what is left of %#v", c.windows), texts(reader.Find(t.Context(), "a", always, always), -1, windowRowText), c.left)
	}
}

func TestStoresOfProcessors(t *testing.T) {
	var (
		last    = millrace.State[int64]{Name: "last", TTL: 100 * time.Millisecond}
		history = millrace.State[int64]{Name: "history"}
		byTime  = millrace.State[int64]{Name: "by-time"}
		spans   = millrace.WindowStore[string, int64]{Name: "spans", Retention: time.Hour}
	)
	build := func(t *millrace.Topology) {
		p := millrace.NewProcessor[string](t)
		store, value, list := millrace.UseStore(p, table), millrace.UseValueState(p, last), millrace.UseListState(p, history)
		entries, windows := millrace.UseMapState[int64](p, byTime), millrace.UseWindowStore(p, spans)
		millrace.UseTimers(p, "timers", millrace.EventTime).OnFire(func(millrace.Context, string, time.Time) error { return nil })
		millrace.OnRecord(p, millrace.Read(t, events), func(c millrace.Context, k string, v int64) error {
			store.Put(c, "stray "+k, v)
			store.Put(c, "count", store.Get(c, "count").Or(0)+1)
			value.Set(c, v)
			list.Append(c, v)
			entries.Put(c, -v, v)
			windows.Put(c, window{Key: k, Start: at(1), End: at(1 + v)}, v)
			return nil
		})
	}
	entryText := func(r query.Row[query.EntryKey[string, int64], int64]) string { return fmt.Sprint(r.Value) }
	eachWay(t, build, func(t *testing.T, r *rig, from query.App) {
		ctx := t.Context()
		changes := must(query.MapState[string, int64](from, byTime).Watch(ctx, millrace.Prefix("long")))
		var records []record
		var rising []string
		for i := range int64(300) {
			records, rising = append(records, put("long", i, 1000)), append(rising, fmt.Sprint(i))
		}
		for i := range int64(20) {
			records = append(records, put(fmt.Sprint(i), i, 1100))
		}
		sent := r.send(records...)
		expect(t, "changes", texts(changes, 2, func(c query.Change[query.EntryKey[string, int64], int64]) string { return fmt.Sprint(c.Key, c.Value) }), "[{long 0} 0 {long -1} 1]")

		store := query.KeyValue(from, table).With(sent)
		for i := range 20 {
			expect(t, "a row that is not where its key's hash says", must(store.Get(ctx, fmt.Sprint("stray ", i))).Value, i)
		}
		r.restart()
		var total int64
		for _, row := range must(collect(store.Scan(ctx, millrace.Between("count", "count")))) {
			total += row.Value
		}
		expect(t, "a key that every partition has", total, 320)

		values := query.ValueState[string](from, last).With(sent)
		expect(t, "alive and expired", []any{must(values.Get(ctx, "7")).Value, must(values.Get(ctx, "long")).Value}, "[7 none]")
		expect(t, "list", texts(query.ListState[string](from, history).Find(ctx, "long"), -1, entryText), rising)
		expect(t, "map", texts(query.MapState[string, int64](from, byTime).Scan(ctx, millrace.Prefix("lo").Reversed()), -1, entryText), rising)
		expect(t, "windows", texts(query.Windows(from, spans).Find(ctx, "long", always, always), -1, func(r query.Row[window, int64]) string { return fmt.Sprint(r.Value) }), rising)

		var names []string
		for _, s := range must(query.Stores(ctx, from)) {
			names = append(names, s.Name+":"+s.Kind)
		}
		expect(t, "stores", names, "[by-time:map history:list last:key-value spans:window table:key-value]")
	})
}

func TestGlobalTableIsReadOnce(t *testing.T) {
	lookups, unused := millrace.Topic[string, int64]{Name: "lookups"}, new(local.Inbox[record])
	r := newRig(t, local.Config{}, func(t *millrace.Topology) {
		millrace.JoinGlobal(millrace.Read(t, lookups), millrace.ReadGlobalTable(t, events, table), func(k string, _ int64) string { return k }, add)
	}, local.FromRecords(lookups, unused))
	changes := must(query.KeyValue(r, table).Watch(t.Context(), everything))
	reader := query.KeyValue(r, table).With(r.send(put("a", 1, 1), put("b", 2, 1), put("c", 3, 1), erase("a", 2)))
	expect(t, "scan", texts(reader.Scan(t.Context(), everything), -1, rowText), "[b=2 c=3]")
	expect(t, "get", must(reader.Get(t.Context(), "c")).Value, 3)
	r.stop()
	got, _ := collect(changes)
	expect(t, "changes", len(got), 4)
}

func TestQueriesLeaveTheWorkingSetAlone(t *testing.T) {
	r := newRig(t, local.Config{Backend: millrace.LSM}, func(t *millrace.Topology) {
		millrace.Materialize(millrace.ReadTable(t, events, prices), table)
	})
	sent := r.send(put("a", 1, 1), put("b", 2, 1))
	must(query.KeyValue(r, table).With(sent).Get(t.Context(), "a"))
	r.restart()
	expect(t, "plain", must(query.KeyValue(r, table).GetAll(t.Context(), []string{"absent", "b"}))[1].Value, 2)
	expect(t, "versioned", must(query.Versioned(r, prices).GetAll(t.Context(), []string{"absent", "b"}))[1].Value.Value.Value, 2)
	r.stop()
	stores := r.StorageStats().Stores
	for _, s := range stores {
		expect(t, "rows in memory of "+s.Name, s.Rows, 0)
	}
	expect(t, "stores", len(stores), 3)
}
