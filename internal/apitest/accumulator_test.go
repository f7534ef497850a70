package apitest_test

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

type (
	tally       = map[string]int
	tallyStream = millrace.Stream[string, tally]
	tallyFunc   = func(string, tally, tally) tally
)

var talliesOut = millrace.Topic[string, tally]{Name: "tallies"}

// aggregations are the ways to fold a stream, each of which writes its totals to
// talliesOut. A store's Clone is clone.
func aggregations(add tallyFunc, clone func(tally) tally) map[string]func(tallyStream) {
	store := millrace.Store[string, tally]{Name: "s", Clone: clone}
	windowStore := millrace.WindowStore[string, tally]{Name: "s", Clone: clone}
	merging := windowStore
	merging.Merge = func(_ string, a, b tally) tally {
		for letter, n := range b {
			a[letter] += n
		}
		return a
	}
	write := func(results millrace.Table[window, tally]) {
		whole := results.Updates().Filter(func(w window, _ tally) bool { return w.Start.UnixMilli() <= 0 && w.End.UnixMilli() >= 0 })
		millrace.Rekey(whole, func(w window, _ tally) string { return w.Key }).Write(talliesOut)
	}
	in := func(windows millrace.Windows, store millrace.WindowStore[string, tally], options ...millrace.WindowOption) func(tallyStream) {
		return func(s tallyStream) {
			results, _ := millrace.AggregateWindows(s, windows, store, add, options...)
			write(results)
		}
	}
	tumbling, hopping, sessions := millrace.Tumbling{Size: ms(10)}, millrace.Hopping{Size: ms(10), Advance: ms(5)}, millrace.Sessions{Gap: ms(5)}
	return map[string]func(tallyStream){
		"Reduce":    func(s tallyStream) { millrace.Reduce(s, store, add).Write(talliesOut) },
		"Aggregate": func(s tallyStream) { millrace.Aggregate(s, store, add).Write(talliesOut) },
		"Cogroup":   func(s tallyStream) { millrace.Cogroup(millrace.Folds(millrace.Fold(s, add)), store).Write(talliesOut) },
		"groups": func(s tallyStream) {
			rows := millrace.ToTable(s, millrace.Store[string, tally]{Name: "rows", NoCache: true})
			groups := millrace.GroupBy(rows, func(k string, v tally) (string, tally) { return k, v })
			millrace.AggregateGroups(groups, store, add, func(_ string, acc, _ tally) tally { return acc }).Write(talliesOut)
		},
		"tumbling":          in(tumbling, windowStore),
		"every update":      in(tumbling, windowStore, millrace.EveryUpdate()),
		"hopping":           in(hopping, windowStore),
		"sliced":            in(hopping, merging),
		"sliding":           in(millrace.Sliding{Difference: ms(5)}, windowStore),
		"sliced sliding":    in(millrace.Sliding{Difference: ms(5)}, merging),
		"sessions":          in(sessions, merging),
		"updating sessions": in(sessions, merging, millrace.EveryUpdate()),
		"batches":           in(millrace.Batches{Size: 1 << 20}, windowStore),
		"processor": func(s tallyStream) {
			p := millrace.NewProcessor[string](s.Topology())
			total, totals := millrace.UseAggregatingState(p, millrace.State[tally]{Name: "s", Clone: clone}, add), millrace.NewKeyedOutput[tally](p)
			millrace.OnRecord(p, s, func(c millrace.Context, k string, v tally) error {
				if total.Add(c, v); v["last"] > 0 {
					totals.Emit(c, k, total.Get(c).Value)
				}
				return nil
			})
			totals.Stream().Write(talliesOut)
		},
	}
}

// addTally changes total in place, and fails once it has if v is "bad". For
// "reset" it returns v.
func addTally(_ string, total, v tally) tally {
	if total == nil || v["reset"] > 0 {
		return v
	}
	for letter, n := range v {
		total[letter] += n
	}
	if v["bad"] > 0 {
		panic("bad")
	}
	return total
}

// runTallies folds a tally of each word, all with one key and time, and returns the
// last total and the tallies as another operator has them at the end.
func runTallies(t *testing.T, build func(tallyStream), skips bool, words []string) (total tally, others []tally) {
	t.Helper()
	topology, copies := millrace.NewTopology(), millrace.Topic[string, tally]{Name: "copies"}
	s := millrace.Map(millrace.Read(topology, ordered("in")), func(_, word string) tally { return tally{word: 1} })
	s.Write(copies)
	if build(s); skips {
		topology.SkipFailures()
	}
	d := millracetest.New(t, topology, millracetest.Config{Cache: true, Logger: slog.New(slog.DiscardHandler)})
	for _, word := range words {
		millracetest.InputOf(d, topic{Name: "in"}).Put("k", word, at(0))
	}
	d.Finish()
	totals := millracetest.Values(d, talliesOut)
	if len(totals) == 0 {
		t.Fatal("there is no total")
	}
	return totals[len(totals)-1], millracetest.Values(d, copies)
}

func TestAccumulatorSharesNothingWithARecord(t *testing.T) {
	for name, build := range aggregations(addTally, nil) {
		t.Run(name, func(t *testing.T) {
			total, others := runTallies(t, build, false, strings.Fields("a b reset c last"))
			if got := fmt.Sprint(total, others); got != "map[c:1 last:1 reset:1] [map[a:1] map[b:1] map[reset:1] map[c:1] map[last:1]]" {
				t.Errorf("the total and the records are %s", got)
			}
		})
	}
}

func TestSkippedFailureLeavesNoTraceInAnAccumulator(t *testing.T) {
	for name, build := range aggregations(addTally, nil) {
		// The larger ones are rebuilt from a log.
		for _, size := range []int{2, 150} {
			t.Run(fmt.Sprint(name, " of ", size), func(t *testing.T) {
				var words []string
				want := tally{"last": 1}
				for i := range size {
					word := fmt.Sprint("w", i)
					if want[word], words = 1, append(words, word); i%40 == 0 {
						words = append(words, "bad")
					}
				}
				if total, _ := runTallies(t, build, true, append(words, "bad", "last", "bad")); !maps.Equal(total, want) {
					t.Errorf("the total is %v, want %v", total, want)
				}
			})
		}
	}
}

func TestGrowingAccumulatorIsCopiedInLinearTime(t *testing.T) {
	words := []string{"last"}
	for i := range 1500 {
		words = append(words, fmt.Sprint("w", i))
	}
	var copied int
	counting := func(v tally) tally {
		copied += len(v)
		return maps.Clone(v)
	}
	for name, build := range aggregations(addTally, counting) {
		// Each copy of the accumulator for each record would be 750 entries.
		for skips, most := range map[bool]int{false: 10, true: 30} {
			copied = 0
			if runTallies(t, build, skips, words); copied > most*len(words) {
				t.Errorf("%s, skipping %v, copies %d entries for each record", name, skips, copied/len(words))
			}
		}
	}
}

// growSession has records join a session to one of a single record, time after time and at
// either end. After each failEvery joins, one fails first. It returns the last session.
func growSession(t *testing.T, joins, failEvery int, skips bool, clone func(tally) tally, options ...millrace.WindowOption) tally {
	t.Helper()
	topology := millrace.NewTopology()
	if skips {
		topology.SkipFailures()
	}
	s := millrace.Map(millrace.Read(topology, delayed("in", 1<<20)), func(_, word string) tally { return tally{word: 1} })
	results, _ := millrace.AggregateWindows(s, millrace.Sessions{Gap: ms(1)}, millrace.WindowStore[string, tally]{
		Name: "s", Clone: clone, Merge: func(_ string, a, b tally) tally {
			if len(a) < len(b) {
				a, b = b, a
			}
			maps.Copy(a, b)
			clear(b)
			return a
		},
	}, addTally, options...)
	millrace.Rekey(results.Updates(), func(w window, _ tally) string { return w.Key }).Write(talliesOut)
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Cache: true, Logger: slog.New(slog.DiscardHandler)})}
	d.send("in", "k=first@0")
	for i := range joins {
		side, far := 1-i%2*2, 2+i/2*2
		if d.send("in", fmt.Sprintf("k=far%d@%d", i, side*far)); i%failEvery == failEvery-1 {
			d.send("in", fmt.Sprintf("k=bad@%d", side*(far-1)))
		}
		d.send("in", fmt.Sprintf("k=near%d@%d", i, side*(far-1)))
	}
	d.Finish()
	totals := millracetest.Values(d.Driver, talliesOut)
	return totals[len(totals)-1]
}

var sessionOutputs = map[string][]millrace.WindowOption{"final": nil, "every update": {millrace.EveryUpdate()}}

func TestSessionsAreJoinedInLinearTime(t *testing.T) {
	const joins = 500
	for name, options := range sessionOutputs {
		for _, skips := range []bool{false, true} {
			copied := 0
			total := growSession(t, joins, neverAgain, skips, func(v tally) tally {
				copied += len(v)
				return maps.Clone(v)
			}, options...)
			// A copy of the larger session for each join would be 500 entries.
			if len(total) != 2*joins+1 || copied > 30*joins {
				t.Errorf("%s, skipping %v, has %d entries and copies %d for each join", name, skips, len(total), copied/joins)
			}
		}
	}
}

func TestSkippedFailureLeavesNoTraceInEitherOfTwoSessions(t *testing.T) {
	const joins = 100
	want := growSession(t, joins, neverAgain, false, nil)
	for name, options := range sessionOutputs {
		if got := growSession(t, joins, 7, true, nil, options...); !maps.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", name, got, want)
		}
	}
}

func TestFailedMergeLeavesNoTraceInAWindow(t *testing.T) {
	for _, test := range []struct {
		windows millrace.Windows
		in      string
	}{
		{millrace.Sessions{Gap: ms(5)}, "k=a@0 k=b@10 k=c@5"},
		{millrace.Hopping{Size: ms(15), Advance: ms(5)}, "k=a@0 k=b@5 k=c@10 k=d@15"},
		{millrace.Sliding{Difference: ms(10)}, "k=a@0 k=b@5 k=c@10 k=d@15"},
	} {
		topology := millrace.NewTopology()
		topology.SkipFailures()
		s := millrace.Map(millrace.Read(topology, delayed("in", 20)), func(_, word string) tally { return tally{word: 1} })
		results, _ := millrace.AggregateWindows(s, test.windows, millrace.WindowStore[string, tally]{Name: "s", Merge: func(_ string, a, b tally) tally {
			a["bad"], b["bad"] = 1, 1
			panic("bad")
		}}, addTally)
		millrace.Rekey(results.Updates(), func(w window, _ tally) string { return w.Key }).Write(talliesOut)
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Logger: slog.New(slog.DiscardHandler)})}
		d.send("in", test.in)
		d.Finish()
		if totals := millracetest.Values(d.Driver, talliesOut); len(totals) < 2 || strings.Contains(fmt.Sprint(totals), "bad") || d.Counts().Failed == 0 {
			t.Errorf("%T gave %v, with the counts %+v", test.windows, totals, d.Counts())
		}
	}
}
