package apitest_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

type (
	table         = millrace.Table[string, string]
	rowStore      = millrace.Store[string, string]
	historyStore  = millrace.VersionedStore[string, string]
	optionalValue = millrace.Optional[string]
)

func plainTable(t *millrace.Topology, name string) table {
	return millrace.ReadTable(t, topic{Name: name}, rowStore{Name: name})
}

func versionedTable(t *millrace.Topology, name string) table {
	return millrace.ReadTable(t, topic{Name: name}, historyStore{Name: name, History: ms(100)})
}

func isEven(_, v string) bool { return v[len(v)-1]%2 == 0 }

func exclaim(_, v string) string { return v + "!" }

// writeChanges writes a table's updates to out as old>new.
func writeChanges(t table) {
	millrace.Map(millrace.Changes(t), func(_ string, c millrace.Change[string]) string {
		if c.OutOfOrder {
			return fmt.Sprint(c.Old, "<", c.New)
		}
		return fmt.Sprint(c.Old, ">", c.New)
	}).Write(out)
}

// A tableScript is steps of "topic: records", "commit" and "out: records".
type tableScript struct {
	name    string
	build   func(*millrace.Topology)
	cache   bool
	steps   []string
	dropped int64
	failed  int64
}

func runTableScripts(t *testing.T, scripts []tableScript) {
	t.Helper()
	for _, script := range scripts {
		t.Run(script.name, func(t *testing.T) {
			topology := millrace.NewTopology()
			topology.SkipFailures()
			script.build(topology)
			everywhereWith(t, topology, millracetest.Config{Cache: script.cache}, func(t *testing.T, d *driver) {
				for _, step := range script.steps {
					switch name, records, _ := strings.Cut(step, ":"); name {
					case "commit":
						d.Commit()
					case "out":
						d.expect(t, records)
					default:
						d.send(name, records)
					}
				}
				if got := d.Counts(); got.Dropped != script.dropped || got.Failed != script.failed {
					t.Errorf("%d were dropped and %d failed, want %d and %d", got.Dropped, got.Failed, script.dropped, script.failed)
				}
			})
		})
	}
}

func failOnBad(_, v string) string {
	if v == "bad" {
		panic("bad row")
	}
	return v
}

func TestDerivedTables(t *testing.T) {
	runTableScripts(t, []tableScript{{
		name:  "the last record wins, and repeats are emitted",
		build: func(t *millrace.Topology) { writeChanges(plainTable(t, "a")) },
		steps: []string{"a: k=1@5 k=2@1 k=2@1 j=∅@2", "out: k=none>1@5 k=1>2@1 k=2>2@1 j=none>none@2"},
	}, {
		name:  "a filter deletes only rows that had passed",
		build: func(t *millrace.Topology) { plainTable(t, "a").Filter(isEven).Write(out) },
		steps: []string{"a: k=1@1 k=2@2 k=3@3 k=5@4 k=∅@5", "out: k=2@2 k=∅@3"},
	}, {
		name:  "a versioned filter emits every delete",
		build: func(t *millrace.Topology) { versionedTable(t, "a").Filter(isEven).Write(out) },
		steps: []string{"a: k=1@1 k=2@2 k=3@3 k=5@4", "out: k=∅@1 k=2@2 k=∅@3 k=∅@4"},
	}, {
		name: "a filter's versioned store says which deletes count",
		build: func(t *millrace.Topology) {
			millrace.Materialize(plainTable(t, "a").Filter(isEven), historyStore{Name: "m", History: ms(100)}).Write(out)
		},
		steps: []string{"a: k=2@10 k=1@5 k=3@12 k=5@13 k=4@6 k=7@7", "out: k=2@10 k=∅@5 k=∅@12 k=4@6"},
	}, {
		name: "old rows are filtered and mapped",
		build: func(t *millrace.Topology) {
			writeChanges(millrace.MapTable(plainTable(t, "a").Filter(isEven), exclaim))
		},
		steps: []string{"a: k=1@1 k=2@2 k=4@3 k=∅@4", "out: k=none>2!@2 k=2!>4!@3 k=4!>none@4"},
	}, {
		name:    "a versioned table emits each accepted write",
		build:   func(t *millrace.Topology) { writeChanges(millrace.MapTable(versionedTable(t, "a"), exclaim)) },
		steps:   []string{"a: k=1@200 k=2@100 k=3@99 k=4@200", "out: k=none>1!@200 k=1!<2!@100 k=1!>4!@200"},
		dropped: 1,
	}, {
		name: "derived tables are looked up as of a time",
		build: func(t *millrace.Topology) {
			rows := millrace.MapTable(versionedTable(t, "a").Filter(isEven), exclaim)
			millrace.LeftJoinTable(millrace.Read(t, topic{Name: "s"}), rows, pair).Write(out)
		},
		steps: []string{"a: k=2@10 k=3@20 k=4@30", "s: k=w@9 k=x@19 k=y@20 k=z@30", "out: k=w+none@9 k=x+2!@19 k=y+none@20 k=z+4!@30"},
	}, {
		name: "a waiting join holds back the clock beneath a derived table",
		build: func(t *millrace.Topology) {
			rows := millrace.ReadTable(t, ordered("a"), historyStore{Name: "a", History: ms(1)})
			millrace.LeftJoinTable(millrace.Read(t, ordered("s")), millrace.MapTable(rows, exclaim), pair, millrace.Waiting()).Write(out)
		},
		steps: []string{"a: k=1@10 k=2@500 k=3@900", "s: k=x@11", "out: k=x+1!@11"},
	}, {
		name: "a stream that has left the table's stage looks up a versioned copy",
		build: func(t *millrace.Topology) {
			rows := millrace.MapTable(versionedTable(t, "a"), exclaim)
			first := millrace.JoinTable(millrace.Read(t, topic{Name: "s"}), rows, func(_, v, _ string) string { return v })
			millrace.LeftJoinTable(millrace.Rekey(first, func(_, v string) string { return v }), rows, pair).Write(out)
		},
		steps: []string{"a: k=0@0 j=2@20 j=1@10", "s: k=j@15 k=j@20", "out: j=j+1!@15 j=j+2!@20"},
	}, {
		name: "the copy does not wait for the record cache",
		build: func(t *millrace.Topology) {
			rows := plainTable(t, "a")
			first := millrace.JoinTable(millrace.Read(t, topic{Name: "s"}), rows, func(_, v, _ string) string { return v })
			millrace.LeftJoinTable(millrace.Rekey(first, func(_, v string) string { return v }), rows, pair).Write(out)
		},
		cache: true,
		steps: []string{"a: k=0@0 j=1@10", "s: k=j@15", "out: j=j+1@15"},
	}, {
		name: "a suppression hides the rows that are still in the record cache",
		build: func(t *millrace.Topology) {
			rows := millrace.Suppress(plainTable(t, "a"), millrace.Suppression{For: ms(10)})
			millrace.LeftJoinTable(millrace.Read(t, topic{Name: "s"}), rows, pair).Write(out)
		},
		cache: true,
		steps: []string{
			"a: k=1@0", "s: k=x@0", "commit", "a: k=2@10", "commit", "a: k=3@11", "s: k=y@11", "out: k=x+none@0 k=y+2@11",
		},
	}, {
		name: "a plain store ends versioning, and its last update wins",
		build: func(t *millrace.Topology) {
			writeChanges(millrace.Materialize(versionedTable(t, "a"), rowStore{Name: "m"}))
		},
		steps: []string{"a: k=1@20 k=2@10 k=∅@30", "out: k=none>1@20 k=1>2@10 k=2>none@30"},
	}, {
		name: "a versioned store starts versioning",
		build: func(t *millrace.Topology) {
			writeChanges(millrace.Materialize(plainTable(t, "a"), historyStore{Name: "m", History: time.Second}))
		},
		steps: []string{"a: k=1@20 k=2@10", "out: k=none>1@20 k=1<2@10"},
	}, {
		name: "an absent value deletes",
		build: func(t *millrace.Topology) {
			values := millrace.Map(millrace.Read(t, topic{Name: "s"}), func(_, v string) optionalValue {
				return optionalValue{Value: v, Present: v != "gone"}
			})
			millrace.ToTableWithDeletes(values, rowStore{Name: "m"}).Write(out)
		},
		steps: []string{"s: k=1@1 k=gone@2", "out: k=1@1 k=∅@2"},
	}, {
		name:   "a row that fails is absent, and is reported once",
		build:  func(t *millrace.Topology) { writeChanges(millrace.MapTable(plainTable(t, "a"), failOnBad)) },
		steps:  []string{"a: k=1@1 k=bad@2 k=2@3", "out: k=none>1@1 k=1>none@2 k=none>2@3"},
		failed: 1,
	}})
}

func TestEmitOnChange(t *testing.T) {
	build := func(t *millrace.Topology) {
		millrace.ReadTable(t, topic{Name: "a"}, rowStore{Name: "a", EmitOnChange: true}).Write(out)
	}
	runTableScripts(t, []tableScript{{
		name: "without the cache", build: build,
		steps: []string{"a: k=∅@0 k=1@1 k=1@2 k=2@3 k=1@4 k=∅@5 k=∅@6", "out: k=1@1 k=2@3 k=1@4 k=∅@5"},
	}, {
		name: "with the cache", build: build, cache: true,
		steps: []string{"a: k=1@1", "commit", "out: k=1@1", "a: k=2@2 k=1@3", "commit", "out:", "a: k=2@4 k=2@5", "commit", "out: k=2@5"},
	}, {
		name: "an accumulator that changes in place",
		build: func(t *millrace.Topology) {
			store := millrace.Store[string, letterCounts]{Name: "seen", EmitOnChange: true, Initial: func() letterCounts { return letterCounts{} }}
			seen := millrace.Aggregate(millrace.Read(t, topic{Name: "s"}), store, func(_ string, set letterCounts, v string) letterCounts {
				set[v] = 1
				return set
			})
			millrace.Map(seen.Updates(), func(_ string, set letterCounts) string { return strconv.Itoa(len(set)) }).Write(out)
		},
		steps: []string{"s: k=a@1 k=b@2 k=a@3 k=b@4 k=c@5", "out: k=1@1 k=2@2 k=3@5"},
	}})
}

func TestGroupBy(t *testing.T) {
	votes := func(read func(*millrace.Topology, string) table) func(*millrace.Topology) {
		return func(t *millrace.Topology) {
			dishes := millrace.GroupBy(millrace.MapTable(read(t, "a"), failOnBad), func(voter, dish string) (string, string) { return dish, voter })
			counts := millrace.CountGroups(dishes, millrace.Store[string, int64]{Name: "votes"})
			millrace.MapTable(counts, func(_ string, n int64) string { return strconv.FormatInt(n, 10) }).Write(out)
		}
	}
	runTableScripts(t, []tableScript{{
		name: "a versioned table's out-of-order writes are ignored", build: votes(versionedTable),
		steps: []string{"a: ann=pizza@3 ann=soup@4 ann=ice@3", "out: pizza=1@3 pizza=0@4 soup=1@4"},
	}, {
		name: "a plain table's are not", build: votes(plainTable),
		steps: []string{"a: ann=pizza@3 ann=soup@4 ann=ice@3", "out: pizza=1@3 pizza=0@4 soup=1@4 soup=0@4 ice=1@3"},
	}})
}
