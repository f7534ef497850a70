package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/sketch"
)

func parseFloat(v string) float64 {
	x, err := strconv.ParseFloat(v, 64)
	if err != nil {
		panic(err)
	}
	return x
}

func parseInt(v string) int64 {
	n, err := strconv.ParseInt(v, 10, 64)
	if err != nil {
		panic(err)
	}
	return n
}

func asText(v string) string { return v }

// printing writes a table to out, with its rows as text.
func printing[R any](t millrace.Table[string, R]) {
	millrace.MapTable(t, func(_ string, r R) string { return strings.ReplaceAll(fmt.Sprint(r), " ", ",") }).Write(out)
}

func summarizing[R any](with millrace.Aggregator[string, R], name string) *millrace.Topology {
	topology := millrace.NewTopology()
	printing(millrace.Summarize(millrace.Read(topology, ordered("in")), millrace.Store[string, R]{Name: name}, with))
	return topology
}

// summarizingRows puts all the rows of a table in the group g.
func summarizingRows[R any](with millrace.Aggregator[string, R]) *millrace.Topology {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, ordered("in"), millrace.Store[string, string]{Name: "rows"})
	printing(millrace.SummarizeGroups(millrace.GroupBy(rows, func(_, v string) (string, string) { return "g", v }), millrace.Store[string, R]{Name: "s"}, with))
	return topology
}

func TestIntegerSumsNeverWrap(t *testing.T) {
	topology := summarizing(millrace.Sum(parseInt), "s")
	topology.SkipFailures()
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=9223372036854775807@1 k=1@2 k=-2@3")
		if d.expect(t, "k=9223372036854775807@1 k=∅@2 k=9223372036854775806@3"); d.Counts().Failed != 1 {
			t.Errorf("%d results have failed, want 1", d.Counts().Failed)
		}
	})

	d := &driver{Driver: millracetest.New(t, summarizing(millrace.Sum(func(v string) uint8 { return uint8(parseInt(v)) }), "s"), millracetest.Config{})}
	d.send("in", "k=200@1")
	d.Commit()
	expectError(t, d.Try(func() { d.send("in", "k=100@2") }), "Sum: the sum is 300, which does not fit in uint8; have its function return an int64")
	d.Crash()
	d.Upgrade(summarizing(millrace.Sum(parseInt), "s"))
	d.send("in", "k=100@2")
	d.expect(t, "k=200@1 k=300@2")

	d = &driver{Driver: millracetest.New(t, summarizing(millrace.Mean(parseInt), "s"), millracetest.Config{})}
	d.send("in", "k=9223372036854775807@1 k=9223372036854775807@2")
	d.expect(t, "k=9.223372036854776e+18@1 k=9.223372036854776e+18@2")
}

func TestFloatSumsTakeValuesBackWithoutATrace(t *testing.T) {
	everywhere(t, summarizingRows(millrace.Sum(parseFloat)), func(t *testing.T, d *driver) {
		d.send("in", "a=0.1@1 b=1e300@2 c=Inf@3 d=-Inf@4 d=∅@5 c=∅@6 b=0.2@7 c=0.3@8")
		d.expect(t, "g=0.1@1 g=1e+300@2 g=+Inf@3 g=NaN@4 g=+Inf@5 g=1e+300@6 g=0.30000000000000004@7 g=0.6@8")
	})
}

type extremes struct {
	Count, Kinds int64
	Max          float64
}

func extremesOf(e *extremes) []millrace.Field[string] {
	return []millrace.Field[string]{
		millrace.CountAll[string]().Into(&e.Count), millrace.CountDistinct(asText).Into(&e.Kinds), millrace.Max(parseFloat).Into(&e.Max),
	}
}

func TestARecordThatFailsCountsInNoField(t *testing.T) {
	topology := summarizingRows(millrace.Combine(extremesOf))
	topology.SkipFailures()
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=NaN@1 b=1@2 c=junk@3 a=5@4 a=NaN@5 a=∅@6 b=junk@7")
		if d.expect(t, "g={1,1,1}@2 g={2,2,5}@4 g={1,1,1}@5 g={1,1,1}@6 g=∅@7"); d.Counts().Failed != 4 {
			t.Errorf("%d records have failed, want 4", d.Counts().Failed)
		}
	})
	d := &driver{Driver: millracetest.New(t, summarizing(millrace.Combine(extremesOf), "s"), millracetest.Config{})}
	expectError(t, d.Try(func() { d.send("in", "k=NaN@1") }), "Max for field Max: the value is NaN; filter such records out")
}

func TestFirstAndLastGoByEventTime(t *testing.T) {
	ends := millrace.Combine(func(e *[2]string) []millrace.Field[string] {
		return []millrace.Field[string]{millrace.First(asText).Into(&e[0]), millrace.Last(asText).Into(&e[1])}
	})
	everywhere(t, summarizing(ends, "s"), func(t *testing.T, d *driver) {
		d.send("in", "k=m@5 k=z@3 k=b@5 k=a@3 k=x@4")
		d.expect(t, "k=[m,m]@5 k=[z,m]@5 k=[z,b]@5 k=[z,b]@5 k=[z,b]@5")
	})

	// Neither the order of two partitions decides a tie, nor that of records made from one.
	var results []map[string][2]string
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		topology, store := millrace.NewTopology(), millrace.Store[string, [2]string]{Name: "s"}
		millrace.Summarize(millrace.FlatMap(millrace.Read(topology, ordered("in")), func(_, v string) []string {
			return []string{fmt.Sprint(v, order[0]), fmt.Sprint(v, order[1])}
		}), store, ends)
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{SourcePartitions: map[string]int{"in": 2}})}
		for _, p := range order {
			d.sendTo("in", p, fmt.Sprintf("k=p%d@1", p))
		}
		results = append(results, millracetest.Rows(d.Driver, store))
	}
	if !maps.Equal(results[0], results[1]) || results[0]["k"][0] == results[0]["k"][1] {
		t.Errorf("the two orders give %v", results)
	}
}

func TestCogroupsOfReadyAggregators(t *testing.T) {
	type visit struct {
		Pages, Names int64
		Largest      millrace.Optional[int]
	}
	topology := millrace.NewTopology()
	pages := millrace.FoldWith(millrace.Read(topology, ordered("pages")), millrace.Combine(func(v *visit) []millrace.Field[string] {
		return []millrace.Field[string]{millrace.CountAll[string]().Into(&v.Pages), millrace.CountDistinct(asText).Into(&v.Names)}
	}))
	orders := millrace.FoldWith(millrace.Map(millrace.Read(topology, ordered("orders")), func(_, v string) []byte { return []byte(v) }),
		millrace.Combine(func(v *visit) []millrace.Field[[]byte] {
			return []millrace.Field[[]byte]{
				millrace.Max(func(b []byte) int { return len(b) }).IntoOptional(&v.Largest),
				millrace.CountDistinct(func(b []byte) string { return string(b) }).Into(&v.Names),
			}
		}))
	printing(millrace.Cogroup(millrace.Folds(pages, orders), millrace.Store[string, visit]{Name: "all"}))
	sessions, late := millrace.CogroupWindows(millrace.Folds(pages, orders), millrace.Sessions{Gap: ms(5)}, millrace.WindowStore[string, visit]{Name: "sessions"})
	closed := topic{Name: "closed"}
	millrace.Rekey(millrace.Map(sessions.Updates(), func(_ window, v visit) string { return fmt.Sprintf("%d/%d/%v", v.Pages, v.Names, v.Largest) }),
		func(w window, _ string) string { return keyText(w) }).Write(closed)
	pages.Late(late).Write(closed)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("pages", "k=a@1 k=bb@9")
		d.send("orders", "k=bb@5")
		d.send("pages", "k=a@50 k=c@20")
		d.expect(t, "k={1,1,none}@1 k={2,2,none}@9 k={2,2,2}@9 k={3,2,2}@50 k={4,3,2}@50")
		d.Finish()
		expect(t, d, closed, "k=c@20 k[1,9)=2/2/2@9 k[50,50)=1/1/none@50")
	})
}

func TestASummaryIsATableLikeAnyOther(t *testing.T) {
	topology := millrace.NewTopology()
	longest := millrace.Summarize(millrace.Read(topology, ordered("in")), millrace.Store[string, int64]{Name: "s", EmitOnChange: true}, millrace.Max(parseInt))
	printing(longest)
	millrace.JoinTable(millrace.Read(topology, ordered("probes")), longest, func(_, v string, most int64) string { return fmt.Sprint(v, most) }).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=3@1 k=2@2 k=4@3")
		d.send("probes", "k=p@4 j=q@5")
		d.expect(t, "k=3@1 k=4@3 k=p4@4")
	})

	// What is added later is filled from the results, and from the rows.
	rowsOnly := millrace.NewTopology()
	millrace.ReadTable(rowsOnly, ordered("in"), millrace.Store[string, string]{Name: "rows"})
	d := &driver{Driver: millracetest.New(t, rowsOnly, millracetest.Config{})}
	d.send("in", "a=7@1 b=9@2")
	d.Upgrade(summarizingRows(millrace.Min(parseInt)))
	d.send("in", "a=∅@3")
	if got := millracetest.Values(d.Driver, out); len(got) < 2 || got[len(got)-2] != "7" || got[len(got)-1] != "9" {
		t.Errorf("the minimum has been %v", got)
	}
}

func TestAVersionedSummaryForgetsAWriteThatItDrops(t *testing.T) {
	topology, store := millrace.NewTopology(), millrace.VersionedStore[string, int64]{Name: "s", History: ms(10)}
	printing(millrace.Summarize(millrace.Read(topology, ordered("in")), store, millrace.CountDistinct(asText)))
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "j=a@100 k=a@1 k=a@101 k=b@102")
	d.expect(t, "j=1@100 k=1@101 k=2@102")
	if got := millracetest.AsOf(d.Driver, store, "k", at(101)); got != millrace.Some[int64](1) {
		t.Errorf("it was %v", got)
	}
}

func TestAnEditOfAggregatorsIsRefused(t *testing.T) {
	d := &driver{Driver: millracetest.New(t, summarizing(millrace.Min(parseInt), "s"), millracetest.Config{DropUnclaimedState: true})}
	d.send("in", "k=3@1")
	for _, with := range []millrace.Aggregator[string, int64]{millrace.Max(parseInt), millrace.Sum(parseInt)} {
		expectError(t, d.Try(func() { d.Upgrade(summarizing(with, "s")) }), "it was saved with the aggregators (Value: minimum of int64) and now has")
		d.Crash()
	}
	d.Upgrade(summarizing(millrace.Max(parseInt), "renamed"))
	d.send("in", "k=2@2")
	d.expect(t, "k=3@1 k=2@2")

	// Fields may change places, and names if a tag keeps the old one.
	type reordered struct {
		Highest      float64 `cbor:"Max"`
		Kinds, Count int64
	}
	d = &driver{Driver: millracetest.New(t, summarizing(millrace.Combine(extremesOf), "s"), millracetest.Config{})}
	d.send("in", "k=3@1")
	d.Upgrade(summarizing(millrace.Combine(func(r *reordered) []millrace.Field[string] {
		return []millrace.Field[string]{millrace.Max(parseFloat).Into(&r.Highest), millrace.CountDistinct(asText).Into(&r.Kinds), millrace.CountAll[string]().Into(&r.Count)}
	}), "s"))
	d.send("in", "k=3@2")
	d.expect(t, "k={1,1,3}@1 k={3,1,2}@2")
}

func TestMistakesInReadyAggregators(t *testing.T) {
	type fields = []millrace.Field[string]
	combining := func(list func(*extremes) fields) *millrace.Topology { return summarizing(millrace.Combine(list), "s") }
	cogrouping := func(a, b func(millrace.Stream[string, string]) *millrace.Folding[string, string, extremes]) *millrace.Topology {
		topology := millrace.NewTopology()
		s := millrace.Read(topology, ordered("in"))
		millrace.Cogroup(millrace.Folds(a(s), b(s)), millrace.Store[string, extremes]{Name: "s"})
		return topology
	}
	into := func(field func(*extremes) millrace.Field[string]) func(millrace.Stream[string, string]) *millrace.Folding[string, string, extremes] {
		return func(s millrace.Stream[string, string]) *millrace.Folding[string, string, extremes] {
			return millrace.FoldWith(s, millrace.Combine(func(e *extremes) fields { return fields{field(e)} }))
		}
	}
	counting := into(func(e *extremes) millrace.Field[string] { return millrace.CountAll[string]().Into(&e.Count) })
	merged := millrace.NewTopology()
	millrace.SummarizeWindows(millrace.Read(merged, ordered("in")), millrace.Days{},
		millrace.WindowStore[string, int64]{Name: "s", Merge: func(_ string, a, _ int64) int64 { return a }}, millrace.CountAll[string]())

	for want, topology := range map[string]*millrace.Topology{
		"Last cannot take back a row":       summarizingRows(millrace.Last(asText)),
		"the function of Sum is nil":        summarizing(millrace.Sum[string, int64](nil), "s"),
		"the Aggregator is zero":            summarizing(millrace.Aggregator[string, int64]{}, "s"),
		"CountDistinct: it compares values": summarizing(millrace.CountDistinct(func(string) *int { return nil }), "s"),
		"brings its own":                    merged,
		"no field of":                       combining(func(*extremes) fields { return nil }),
		"is no part of":                     combining(func(*extremes) fields { return fields{millrace.CountAll[string]().Into(new(int64))} }),
		"go Into the same place": combining(func(e *extremes) fields {
			return fields{millrace.CountAll[string]().Into(&e.Count), millrace.Combine(extremesOf).Into(e)}
		}),
		"use IntoOptional":          cogrouping(counting, into(func(e *extremes) millrace.Field[string] { return millrace.Max(parseFloat).Into(&e.Max) })),
		"and another Sum for field": cogrouping(counting, into(func(e *extremes) millrace.Field[string] { return millrace.Sum(parseInt).Into(&e.Count) })),
		"some from FoldWith": cogrouping(counting, func(s millrace.Stream[string, string]) *millrace.Folding[string, string, extremes] {
			return millrace.Fold(s, func(_ string, e extremes, _ string) extremes { return e })
		}),
	} {
		expectMistakes(t, topology, want)
	}

	// A Codec of the store's, which the second suggests, would cover only the results.
	type hidden struct{ length int }
	expectMistakes(t, summarizing(millrace.Min(func(v string) hidden { return hidden{len(v)} }), "s"), "Min: a store cannot keep", "length is unexported")
}

func TestSumsOfEveryWidth(t *testing.T) {
	type sums struct {
		A int8
		B uint16
		C int32
		D uint64
		E float32
		F time.Duration
	}
	d := &driver{Driver: millracetest.New(t, summarizing(millrace.Combine(func(s *sums) []millrace.Field[string] {
		return []millrace.Field[string]{
			millrace.Sum(func(string) int8 { return -64 }).Into(&s.A), millrace.Sum(func(string) uint16 { return 30000 }).Into(&s.B),
			millrace.Sum(func(string) int32 { return -7 }).Into(&s.C), millrace.Sum(func(string) uint64 { return math.MaxInt64 }).Into(&s.D),
			millrace.Sum(func(string) float32 { return 0.25 }).Into(&s.E), millrace.Sum(func(string) time.Duration { return time.Second }).Into(&s.F),
		}
	}), "s"), millracetest.Config{Cache: true})}
	d.send("in", "k=a@1 k=a@2")
	d.Commit()
	d.expect(t, "k={-128,60000,-14,18446744073709551614,0.5,2s}@2")
}

func TestSketchesCombineWithTheOthers(t *testing.T) {
	type spread struct {
		Count, Kinds int64
		Median       float64
		Ends         []float64
	}
	with := millrace.Combine(func(s *spread) []millrace.Field[string] {
		return []millrace.Field[string]{
			millrace.CountAll[string]().Into(&s.Count), sketch.CountDistinct(asText).Into(&s.Kinds),
			sketch.Quantile(0.5, parseFloat).Into(&s.Median), sketch.Quantiles([]float64{0, 1}, parseFloat).Into(&s.Ends),
		}
	})
	topology := millrace.NewTopology()
	topology.SkipFailures()
	results, _ := millrace.SummarizeWindows(millrace.Read(topology, ordered("in")), millrace.Hopping{Size: ms(20), Advance: ms(10)}, millrace.WindowStore[string, spread]{Name: "s"}, with)
	millrace.Rekey(millrace.Map(results.Updates(), func(_ window, s spread) string {
		return fmt.Sprintf("%d/%d/%.0f/%v-%v", s.Count, s.Kinds, s.Median, s.Ends[0], s.Ends[1])
	}),
		func(w window, _ string) string { return keyText(w) }).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=7@1 k=7@2 k=NaN@3 k=Inf@4 k=9@11 k=8@12 k=9@13")
		d.Finish()
		d.expect(t, "k[-10,10)=2/1/7/7-7@9 k[0,20)=5/3/8/7-9@19 k[10,30)=3/2/9/8-9@29")
	})
	expectMistakes(t, summarizingRows(sketch.CountDistinct(asText)), "sketch.CountDistinct cannot take back a row")
	expectMistakes(t, summarizing(sketch.Quantile(99, parseFloat), "s"), "write the 99th percentile as 0.99")
}
