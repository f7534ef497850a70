package apitest_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var (
	countStore = millrace.Store[string, int64]{Name: "counts"}
	countsOut  = millrace.Topic[string, int64]{Name: "counts"}
)

func addDigits(_, total, v string) string {
	a, _ := strconv.Atoi(total)
	b, _ := strconv.Atoi(v)
	return strconv.Itoa(a + b)
}

// writeNewAndOld writes a table's changes as new/old, with a ! if out of order.
func writeNewAndOld[V any](table millrace.Table[string, V]) {
	millrace.Map(millrace.Changes(table), func(_ string, c millrace.Change[V]) string {
		return fmt.Sprint(c.New, "/", c.Old, map[bool]string{true: "!"}[c.OutOfOrder])
	}).Write(out)
}

func TestAggregatesAreStampedWithTheirLatestRecord(t *testing.T) {
	topology, joined := millrace.NewTopology(), topic{Name: "joined"}
	in := millrace.Read(topology, topic{Name: "in"})
	millrace.Count(in, countStore).Write(countsOut)
	millrace.Reduce(in, millrace.Store[string, string]{Name: "sums"}, addDigits).Write(out)
	millrace.Aggregate(in, millrace.Store[string, string]{Name: "joined", Initial: func() string { return ">" }},
		func(k, acc, v string) string { return acc + k + v }).Write(joined)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=01@5 b=2@-1 a=3@2 a=∅@9 a=4@6")
		expect(t, d, countsOut, "a=1@5 b=1@-1 a=2@5 a=3@6")
		d.expect(t, "a=01@5 b=2@-1 a=4@5 a=8@6")
		expect(t, d, joined, "a=>a01@5 b=>b2@-1 a=>a01a3@5 a=>a01a3a4@6")
		if got := millracetest.Rows(d.Driver, countStore); !maps.Equal(got, map[string]int64{"a": 3, "b": 1}) {
			t.Errorf("the store holds %v", got)
		}
	})
}

func TestGroupsSubtractTheOldRowAndAddTheNew(t *testing.T) {
	topology, calls := millrace.NewTopology(), topic{Name: "calls"}
	players := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "players"})
	teams := millrace.GroupBy(players, func(_, v string) (string, string) {
		team, points, _ := strings.Cut(v, ":")
		return team, points
	})
	millrace.ReduceGroups(teams, millrace.Store[string, string]{Name: "points"}, addDigits,
		func(k, total, v string) string { return addDigits(k, total, "-"+v) }).Write(out)
	millrace.AggregateGroups(teams, millrace.Store[string, string]{Name: "calls"},
		func(_, acc, v string) string { return acc + "+" + v }, func(_, acc, v string) string { return acc + "-" + v }).Write(calls)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "u=red:5@1 u=red:7@2 u=blue:7@3 u=∅@4 u=∅@5")
		d.expect(t, "red=5@1 red=7@2 red=0@3 blue=7@3 blue=0@4")
		expect(t, d, calls, "red=+5@1 red=+5-5+7@2 red=+5-5+7-7@3 blue=+7@3 blue=+7-7@4")
	})
}

func TestGroupsOfAVersionedTableIgnoreOlderWrites(t *testing.T) {
	const votes = "pizza=1@3 pizza=0@4 sandwich=1@4"
	for want, store := range map[string]millrace.TableStore[string, string]{
		votes:                                millrace.VersionedStore[string, string]{Name: "votes", History: ms(10)},
		votes + " sandwich=0@4 icecream=1@3": millrace.Store[string, string]{Name: "votes"},
	} {
		topology := millrace.NewTopology()
		dishes := millrace.GroupBy(millrace.ReadTable(topology, topic{Name: "in"}, store), func(who, dish string) (string, string) { return dish, who })
		millrace.CountGroups(dishes, countStore).Write(countsOut)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("in", "Anna=pizza@3 Anna=sandwich@4 Anna=icecream@3")
			expect(t, d, countsOut, want)
			if n := d.Counts().Dropped; n != 0 {
				t.Errorf("%d records are counted as dropped", n)
			}
		})
	}
}

type letterCounts = map[string]int

func countLetter(_ string, counts letterCounts, letter string) letterCounts {
	counts[letter]++
	return counts
}

// The driver keeps the very maps that were emitted, and they are read only at the end.
func TestChangesInPlaceReachNoValueThatHasLeftTheStore(t *testing.T) {
	news, olds, found := millrace.Topic[string, letterCounts]{Name: "news"}, millrace.Topic[string, letterCounts]{Name: "olds"}, millrace.Topic[string, letterCounts]{Name: "found"}
	inputs := millrace.Topic[string, letterCounts]{Name: "inputs"}
	for name, store := range map[string]millrace.TableStore[string, letterCounts]{
		"plain":     millrace.Store[string, letterCounts]{Name: "s"},
		"own Clone": millrace.Store[string, letterCounts]{Name: "s", Clone: maps.Clone[letterCounts]},
		"versioned": millrace.VersionedStore[string, letterCounts]{Name: "s", History: ms(100)},
	} {
		for _, cache := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/cache=%t", name, cache), func(t *testing.T) {
				topology := millrace.NewTopology()
				in := millrace.Map(millrace.Read(topology, topic{Name: "in"}), func(_, v string) letterCounts { return letterCounts{v: 1} })
				in.Write(inputs)
				table := millrace.Reduce(in, store, func(_ string, total, v letterCounts) letterCounts {
					for letter, n := range v {
						total[letter] += n
					}
					return total
				})
				table.Write(news)
				millrace.Map(millrace.Changes(table), func(_ string, c millrace.Change[letterCounts]) letterCounts { return c.Old.Value }).Write(olds)
				millrace.JoinTable(millrace.Read(topology, topic{Name: "ask"}), table, func(_, _ string, row letterCounts) letterCounts { return row }).Write(found)

				d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Cache: cache})}
				for i := range 3 {
					d.send("in", fmt.Sprint("k=a@", i))
					d.send("ask", fmt.Sprint("k=?@", i))
					d.Commit()
				}
				expect(t, d, inputs, "k=map[a:1]@0 k=map[a:1]@1 k=map[a:1]@2")
				expect(t, d, news, "k=map[a:1]@0 k=map[a:2]@1 k=map[a:3]@2")
				expect(t, d, olds, "k=map[]@0 k=map[a:1]@1 k=map[a:2]@2")
				expect(t, d, found, "k=map[a:1]@0 k=map[a:2]@1 k=map[a:3]@2")
			})
		}
	}
}

func TestCloneGetsOnlyValuesThatExist(t *testing.T) {
	store := millrace.Store[string, letterCounts]{
		Name: "letters", Initial: func() letterCounts { return letterCounts{} },
		Clone: func(counts letterCounts) letterCounts {
			if counts == nil {
				t.Error("Clone was given the zero value")
			}
			return maps.Clone(counts)
		},
	}
	topology := millrace.NewTopology()
	writeNewAndOld(millrace.Aggregate(millrace.Read(topology, topic{Name: "in"}), store, countLetter))
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 j=b@2")
		d.expect(t, "k=map[a:1]/none@1 j=map[b:1]/none@2")
	})
}
