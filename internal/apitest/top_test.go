package apitest_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

type (
	textRank   = millrace.Ranked[string]
	textMember = millrace.Member[string, string]
	textEntry  = millrace.Entry[string, string]
)

// A value is a group's letter and a digit, which is its score, and then anything.
var byScore = millrace.Descending(func(v string) byte { return v[1] })

func groupOf(_, v string) string { return v[:1] }

var changeText = regexp.MustCompile(`\S.*?@\d+`)

// expectText is expect for keys and values with spaces in them. Only each key's order counts.
func expectText[K comparable, V any](t *testing.T, d *driver, from millrace.Topic[K, V], want string) {
	t.Helper()
	got, wanted := []string{}, changeText.FindAllString(want, -1)
	for _, r := range millracetest.Records(d.Driver, from) {
		value := "∅"
		if r.Value.Present {
			value = fmt.Sprint(r.Value.Value)
		}
		got = append(got, fmt.Sprintf("%s=%s@%d", keyText(r.Key), value, r.Time.UnixMilli()))
	}
	for _, changes := range [][]string{got, wanted} {
		slices.SortStableFunc(changes, func(a, b string) int {
			a, _, _ = strings.Cut(a, "=")
			b, _, _ = strings.Cut(b, "=")
			return strings.Compare(a, b)
		})
	}
	if !slices.Equal(got, wanted) {
		t.Fatalf("%s has\n\t%v\nwant\n\t%v", from.Name, got, wanted)
	}
}

func textTable(t *millrace.Topology, name string) millrace.Table[string, string] {
	return millrace.ReadTable(t, topic{Name: name}, millrace.Store[string, string]{Name: name})
}

func TestRankEmitsOnlyTheRanksThatChange(t *testing.T) {
	t.Parallel()
	topology, ranks := millrace.NewTopology(), millrace.Topic[textRank, string]{Name: "ranks"}
	millrace.Rank(millrace.Read(topology, topic{Name: "in"}), 3, byScore, millrace.Store[textRank, string]{Name: "top"}).Write(ranks)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=g5@1 k=g5@1 k=g3@2 k=g1@3 k=g3later@4")
		expectText(t, d, ranks, "{k 1}=g5@1 {k 2}=g5@1 {k 3}=g3@2")
		d.send("in", "k=g7@5 k=g5earlier@0")
		expectText(t, d, ranks, "{k 1}=g7@5 {k 3}=g5@5 {k 2}=g5earlier@0")
	})
}

func TestTopBreaksTiesAlikeInAnyOrder(t *testing.T) {
	store, kept := millrace.Store[millrace.Member[string, int64], string]{Name: "top"}, map[millrace.Member[string, int64]]string{}
	topology := millrace.NewTopology()
	millrace.Top(millrace.Read(topology, topic{Name: "in"}), 2, byScore, store)
	for _, records := range []string{"k=g1a@1 k=g1b@1 k=g1c@1 k=g1d@1", "k=g1d@1 k=g1c@1 k=g1b@1 k=g1a@1"} {
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
		d.send("in", records)
		for k, v := range millracetest.Rows(d.Driver, store) {
			kept[k] += v
		}
	}
	if len(kept) != 2 {
		t.Errorf("the two orders keep %v, want the same two rows", kept)
	}
}

func TestRowsRiseFallAndVanish(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	rows := textTable(topology, "in")
	ranks, members := millrace.Topic[textRank, textEntry]{Name: "ranks"}, millrace.Topic[textMember, string]{Name: "members"}
	millrace.RankRows(rows, groupOf, 2, byScore, millrace.Store[textRank, textEntry]{Name: "ranks"}).Write(ranks)
	millrace.TopRows(rows, groupOf, 2, byScore, millrace.Store[textMember, string]{Name: "members"}).Write(members)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		for _, step := range [][3]string{
			{"b=g5@1 a=g5@2 c=g1@3", "{g 1}={b g5}@1 {g 1}={a g5}@2 {g 2}={b g5}@2", "{g b}=g5@1 {g a}=g5@2"},
			{"a=g5@4 c=g2@5", "", ""},
			{"b=g4@6", "{g 2}={b g4}@6", "{g b}=g4@6"},
			{"b=g4more@7", "{g 2}={b g4more}@7", "{g b}=g4more@7"},
			{"a=g0@8", "{g 1}={b g4more}@8 {g 2}={c g2}@8", "{g a}=∅@8 {g c}=g2@8"},
			{"c=h2@9", "{g 2}={a g0}@9 {h 1}={c h2}@9", "{g c}=∅@9 {g a}=g0@9 {h c}=h2@9"},
			{"b=∅@10", "{g 1}={a g0}@10 {g 2}=∅@10", "{g b}=∅@10"},
		} {
			d.send("in", step[0])
			expectText(t, d, ranks, step[1])
			expectText(t, d, members, step[2])
		}
	})
}

func TestOrderingByFloatsAndOptionals(t *testing.T) {
	number := func(v string) millrace.Optional[float64] {
		f, err := strconv.ParseFloat(v, 64)
		return millrace.Optional[float64]{Value: f, Present: err == nil}
	}
	store := millrace.Store[textRank, string]{Name: "top"}
	for want, order := range map[string]millrace.Ordering[string]{"-Inf -1 2.5 none ": millrace.Ascending(number), "2.5 -1 -Inf none ": millrace.Descending(number)} {
		topology := millrace.NewTopology()
		millrace.Rank(millrace.Read(topology, topic{Name: "in"}), math.MaxInt32, order, store)
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
		d.send("in", "k=-1@1 k=none@1 k=2.5@1 k=-Inf@1")
		got, rows := "", millracetest.Rows(d.Driver, store)
		for rank := range len(rows) {
			got += rows[textRank{Key: "k", Rank: rank + 1}] + " "
		}
		if got != want {
			t.Errorf("the order is %q, want %q", got, want)
		}
		expectError(t, d.Try(func() { d.send("in", "k=NaN@1") }), "NaN, which has no rank")
	}
}

func TestWindowsAreRankedWhenTheyClose(t *testing.T) {
	t.Parallel()
	for _, options := range [][]millrace.WindowOption{nil, {millrace.EveryUpdate()}} {
		topology := millrace.NewTopology()
		last, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Tumbling{Size: ms(10)},
			millrace.WindowStore[string, string]{Name: "last"}, func(_, _, v string) string { return v }, options...)
		ranks := millrace.RankWindowRows(last, groupOf, 2, byScore).Updates()
		millrace.Map(millrace.Rekey(ranks, func(k millrace.Ranked[millrace.Windowed[string]], _ textEntry) string {
			return keyText(k.Key) + strconv.Itoa(k.Rank)
		}), func(_ string, e textEntry) string { return e.Key }).Write(out)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("in", "a=g9@1 b=g5@2 c=g7@3 a=g1@4 d=h1@9")
			d.expect(t, "")
			d.send("in", "a=g2@10")
			d.expect(t, "g[0,10)1=c@9 g[0,10)2=b@9 h[0,10)1=d@9")
			d.Finish()
			d.expect(t, "g[10,20)1=a@19")
		})
	}
}

func TestTopOfCumulatingWindowsIsStampedWithinThem(t *testing.T) {
	topology := millrace.NewTopology()
	steps := millrace.Cumulating{Period: millrace.Tumbling{Size: ms(10)}, Step: millrace.Tumbling{Size: ms(5)}}
	last, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), steps,
		millrace.WindowStore[string, string]{Name: "last"}, func(_, _, v string) string { return v })
	millrace.Rekey(millrace.TopWindowRows(last, groupOf, 1, byScore).Updates(), func(k millrace.Member[millrace.Windowed[string], string], _ string) string {
		return keyText(k.Key) + k.ID
	}).Write(out)
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "a=g1@1 b=g5@6 a=g2@10")
	d.expect(t, "g[0,5)a=g1@4 g[0,10)b=g5@9")
}

func TestRankWindowsKeepsTheBestRecords(t *testing.T) {
	t.Parallel()
	topology, best := millrace.NewTopology(), millrace.Topic[millrace.Windowed[string], []string]{Name: "best"}
	results, _ := millrace.RankWindows(millrace.Read(topology, delayed("in", 20)), millrace.Sessions{Gap: ms(5)}, 3, byScore, millrace.WindowStore[string, []string]{Name: "top"})
	results.Write(best)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=g1@0 k=g7b@1 k=g9@10 k=g7c@11 k=g7a@12 k=g2@6")
		d.Finish()
		expectText(t, d, best, "k[0,12)=[g9 g7a g7b]@12")
	})
}

func TestTopIsBackfilledAndRefusesAnotherSize(t *testing.T) {
	ranks := millrace.Topic[textRank, textEntry]{Name: "ranks"}
	build := func(n int) *millrace.Topology {
		topology := millrace.NewTopology()
		if rows := textTable(topology, "in"); n > 0 {
			millrace.RankRows(rows, groupOf, n, byScore, millrace.Store[textRank, textEntry]{Name: "ranks"}).Write(ranks)
		}
		return topology
	}
	d := &driver{Driver: millracetest.New(t, build(0), millracetest.Config{})}
	d.send("in", "a=g1@1 b=g2@2")
	d.Upgrade(build(1))
	d.send("in", "b=∅@3")
	expectText(t, d, ranks, "{g 1}={b g2}@2 {g 1}={a g1}@3")
	expectError(t, d.Try(func() { d.Upgrade(build(2)) }), `was saved as "top 1 by descending uint8"`)
}

func TestTopMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	in, rows := millrace.Read(topology, ordered("in")), textTable(topology, "rows")
	millrace.Rank(in, 0, byScore, millrace.Store[textRank, string]{Name: "a"})
	millrace.Rank(in, 1, millrace.Ordering[string]{}, millrace.Store[textRank, string]{Name: "b"})
	millrace.Rank(in, 1, millrace.Ascending(func(v string) *string { return &v }), millrace.Store[textRank, string]{Name: "c"})
	millrace.TopRows(rows, nil, 1, byScore, millrace.Store[textMember, string]{Name: "d", TTL: ms(1)})
	batches, _ := millrace.ReduceWindows(in, millrace.Batches{Size: 2}, millrace.WindowStore[string, string]{Name: "e"}, plus)
	millrace.TopWindowRows(batches, groupOf, 1, byScore)
	expectMistakes(t, topology, "n is 0", "the Ordering is zero", "cannot be ordered by a *string", "group is nil",
		"give the TTL to the table that is ranked", "cannot tell when the windows")
}
