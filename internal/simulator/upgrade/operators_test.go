package upgrade

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
)

type windowedTable = millrace.Table[millrace.Windowed[string], int64]

func fewKeys(s stream) stream {
	return millrace.Rekey(s, func(_ string, v int64) string { return fmt.Sprint("g", v%2) })
}

func windowSums(s stream, name string, options ...millrace.WindowOption) windowedTable {
	results, _ := millrace.ReduceWindows(s, millrace.Tumbling{Size: 300 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: name, Merge: plus}, plus, options...)
	return results
}

func flat(results windowedTable) stream {
	return millrace.Rekey(results.Updates(), func(w millrace.Windowed[string], _ int64) string { return fmt.Sprint(w.Key, w.Start.UnixMilli()) })
}

// lookingUp adds to each row of a table that of another, and its number of updates.
func lookingUp(rows, other table) table {
	p := millrace.NewProcessor[string](rows.Topology())
	lookup, seen := millrace.UseTable(p, other), millrace.UseValueState(p, millrace.State[int64]{Name: "seen"})
	return millrace.TransformTable(p, rows, func(c millrace.Context, k string, row maybe) (maybe, error) {
		seen.Set(c, seen.Get(c).Value+1)
		return millrace.Some(row.Value + lookup.Get(c, k).Value + seen.Get(c).Value), nil
	})
}

// delayed emits each value when a timer fires.
func delayed(s stream) stream {
	p := millrace.NewProcessor[string](s.Topology())
	held, timers := millrace.UseValueState(p, millrace.State[int64]{Name: "held"}), millrace.UseTimers(p, "timers", millrace.EventTime)
	results := millrace.NewKeyedOutput[int64](p)
	millrace.OnRecord(p, s, func(c millrace.Context, _ string, v int64) error {
		held.Set(c, held.Get(c).Value+v)
		timers.Set(c, c.Time().Add(5*time.Millisecond))
		return nil
	})
	timers.OnFire(func(c millrace.Context, k string, _ time.Time) error {
		results.Emit(c, k, held.Get(c).Value)
		return nil
	})
	return results.Stream()
}

func global(v *version, s stream, topic, name string) stream {
	return millrace.JoinGlobal(s, millrace.ReadGlobalTable(v.Topology, v.input(topic), store{Name: name}), func(k string, _ int64) string { return k }, plus)
}

func total(s stream) table { return millrace.Reduce(fewKeys(s), store{Name: "total"}, plus) }

func versions(each ...func(*version)) []func(*version) { return each }

// adding returns the series that reads the tables a and b, and then does more with them.
func adding(name string, onKafka bool, more func(v *version, a, b table)) series {
	return series{name: name, onKafka: onKafka, versions: versions(
		func(v *version) { v.versioned("b"); v.table("a") },
		func(v *version) { b := v.versioned("b"); more(v, v.table("a"), b) },
	)}
}

// beside returns the series that has a consumer of a table's updates, and then gains another.
func beside(name string, onKafka bool, first func(*version, stream) stream) series {
	build := func(more bool) func(*version) {
		return func(v *version) {
			updates := millrace.Rekey(v.table("a").Updates(), func(_ string, v int64) string { return fmt.Sprint("k", v%2) })
			if first(v, updates).Write(v.output("old")); more {
				millrace.Reduce(updates, store{Name: "added"}, plus).Write(v.output("out"))
			}
		}
	}
	return series{name: name, onKafka: onKafka, versions: versions(build(false), build(true))}
}

// allSeries has the operators and edits that the random topologies lack.
func allSeries() []series {
	onlyA := func(v *version) { v.table("a") }
	onlyD := func(v *version) { v.table("d") }
	writeD := func(v *version) { v.table("d").Write(v.output("out")) }
	lookUpB := func(v *version) {
		b := v.table("b")
		millrace.JoinTable(v.table("a").Updates(), b, plus).Write(v.output("out"))
	}
	joinGlobal := func(topic, name string) func(*version) {
		return func(v *version) { global(v, v.stream("a"), topic, name).Write(v.output("out")) }
	}
	joinedWindows := func(write bool) func(*version) {
		return func(v *version) {
			a, b := windowSums(fewKeys(v.stream("a")), "as", millrace.EveryUpdate()), windowSums(fewKeys(v.stream("b")), "bs", millrace.EveryUpdate())
			if both := millrace.JoinTables(a, b, func(_ millrace.Windowed[string], a, b int64) int64 { return a + b }); write {
				flat(both).Write(v.output("out"))
			}
		}
	}
	return []series{
		adding("a processor", true, func(v *version, a, b table) {
			lookingUp(a, millrace.Materialize(b, store{Name: "copy"})).Write(v.output("out"))
		}),
		adding("timers", true, func(v *version, a, _ table) { total(delayed(a.Updates())).Write(v.output("out")) }),
		adding("a window", true, func(v *version, a, _ table) { flat(windowSums(fewKeys(a.Updates()), "sums")).Write(v.output("out")) }),
		adding("an updating window", false, func(v *version, a, _ table) {
			flat(millrace.SuppressUntilClose(windowSums(fewKeys(a.Updates()), "sums", millrace.EveryUpdate()))).Write(v.output("out"))
		}),
		adding("a window's table", false, func(v *version, a, _ table) {
			millrace.ToTable(flat(windowSums(fewKeys(a.Updates()), "sums", millrace.EveryUpdate())), store{Name: "kept", EmitOnChange: true}).Write(v.output("out"))
		}),
		adding("a cogroup", false, func(v *version, a, b table) {
			millrace.Cogroup(millrace.Folds(millrace.Fold(fewKeys(a.Updates()), plus), millrace.Fold(fewKeys(b.Updates()), plus)), store{Name: "both"}).Write(v.output("out"))
		}),
		adding("a stream join", false, func(v *version, a, b table) {
			pairs, _, _ := millrace.JoinStreams(a.Updates(), b.Updates(), millrace.Within{Before: time.Second}, plus)
			total(pairs).Write(v.output("out"))
		}),
		adding("a waiting join", false, func(v *version, a, b table) {
			total(millrace.JoinTable(a.Updates(), b, plus, millrace.Waiting())).Write(v.output("out"))
		}),
		adding("a grace join", false, func(v *version, a, b table) {
			total(millrace.JoinTable(a.Updates(), b, plus, millrace.Grace(time.Minute))).Write(v.output("out"))
		}),
		adding("a waiting join of a new table", false, func(v *version, a, _ table) {
			millrace.JoinTable(a.Updates(), v.versioned("c"), plus, millrace.Waiting()).Write(v.output("out"))
		}),
		adding("slow calls", true, func(v *version, a, _ table) {
			call := func(_ context.Context, _ string, v int64) (int64, error) { return v + 1, nil }
			total(millrace.AsyncMap(a.Updates(), millrace.Async{Concurrency: 2}, call)).Write(v.output("out"))
		}),
		adding("a failing function", false, func(v *version, a, _ table) {
			v.SkipFailures()
			total(millrace.Map(a.Updates(), func(_ string, v int64) int64 { return 1000 / (v % 7) })).Write(v.output("out"))
		}),
		adding("a broadcast", false, func(v *version, a, b table) {
			p := millrace.NewProcessor[string](v.Topology)
			rules, results := millrace.UseBroadcastStore(p, store{Name: "rules"}), millrace.NewKeyedOutput[int64](p)
			millrace.OnRecord(p, a.Updates(), func(c millrace.Context, k string, v int64) error {
				results.Emit(c, k, v+rules.Get(c, "k0").Value)
				return nil
			})
			millrace.OnBroadcast(p, b.Updates(), func(c millrace.Context, k string, v int64) error {
				rules.Put(c, k, v)
				return nil
			})
			results.Stream().Write(v.output("out"))
		}),

		beside("beside a window", false, func(_ *version, s stream) stream { return flat(windowSums(s, "sums")) }),
		beside("beside timers", false, func(_ *version, s stream) stream { return millrace.Count(delayed(s), store{Name: "fired"}).Updates() }),
		beside("beside a global join", false, func(v *version, s stream) stream {
			return millrace.Count(millrace.LeftJoinGlobal(s, millrace.ReadGlobalTable(v.Topology, v.input("b"), store{Name: "b"}),
				func(k string, _ int64) millrace.Optional[string] { return millrace.Some(k) },
				func(_ string, v int64, _ maybe) int64 { return v }), store{Name: "joined"}).Updates()
		}),

		{name: "a lookup in a new table", versions: versions(onlyA, lookUpB), refusal: "once it has read"},
		{name: "a lookup in a table that was added first", versions: versions(onlyA, func(v *version) { v.table("b"); onlyA(v) }, lookUpB)},
		{name: "a processor that looks a new table up", refusal: "once it has read", versions: versions(onlyA, func(v *version) {
			b := v.table("b")
			lookingUp(v.table("a"), b).Write(v.output("out"))
		})},
		{name: "an output that comes back", onKafka: true, refusal: "in an earlier run", versions: versions(writeD, onlyD, onlyD, writeD)},
		{name: "updates that become a table", refusal: "another topic", versions: versions(func(v *version) {
			v.table("d").Filter(func(_ string, v int64) bool { return v%2 == 0 }).Updates().Write(v.output("out"))
		}, writeD)},
		{name: "a count that becomes a table", refusal: "was kept by Count", versions: versions(
			func(v *version) { millrace.Count(v.stream("a"), store{Name: "a"}).Write(v.output("out")) },
			func(v *version) { v.table("a").Write(v.output("out")) },
		)},
		{name: "a stream that becomes a global table", onKafka: true, refusal: `store "b" is new`, versions: versions(
			func(v *version) { v.stream("b").Write(v.output("old")); v.stream("a").Write(v.output("other")) }, joinGlobal("b", "b"),
		)},
		{name: "a global table of another topic", refusal: `store "b" was made from`, versions: versions(joinGlobal("b", "b"), func(v *version) {
			v.stream("b").Write(v.output("old"))
			joinGlobal("c", "b")(v)
		})},
		{name: "an output of joined open windows", refusal: "is a new output", versions: versions(joinedWindows(false), joinedWindows(true))},
		{name: "a count that becomes an aggregate", versions: versions(
			func(v *version) { millrace.Count(fewKeys(v.stream("a")), store{Name: "n"}).Write(v.output("out")) },
			func(v *version) {
				millrace.Aggregate(fewKeys(v.stream("a")), store{Name: "n"}, func(_ string, n, _ int64) int64 { return n + 1 }).Write(v.output("out"))
			},
		)},
		{name: "an input that comes back", drops: true, refusal: `store "total" was made from`, versions: versions(
			func(v *version) { total(v.stream("a").Merge(v.stream("b"))).Write(v.output("out")) },
			func(v *version) { total(v.stream("a")).Write(v.output("out")) },
			func(v *version) { total(v.stream("a").Merge(v.stream("b"))).Write(v.output("out")) },
		)},
	}
}
