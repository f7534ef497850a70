package apitest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var withCache = millracetest.Config{Cache: true}

func TestCacheEmitsEachKeysLastUpdateInTheOrderOfLastWrites(t *testing.T) {
	const input, every = "A=1@1 D=5@2 A=20@4 A=300@3", "A=1/none@1 D=5/none@2 A=21/1@4 A=321/21@4"
	sums := func(store millrace.TableStore[string, string]) *millrace.Topology {
		topology := millrace.NewTopology()
		writeNewAndOld(millrace.Reduce(millrace.Read(topology, topic{Name: "in"}), store, addDigits))
		return topology
	}
	store := millrace.Store[string, string]{Name: "sums"}
	everywhereWith(t, sums(store), withCache, func(t *testing.T, d *driver) {
		d.send("in", input)
		d.expect(t, "")
		if got := millracetest.Rows(d.Driver, store); !maps.Equal(got, map[string]string{"A": "321", "D": "5"}) {
			t.Errorf("before a flush the store shows %v", got)
		}
		d.Commit()
		d.expect(t, "D=5/none@2 A=321/none@4")
		d.Restart()
		d.send("in", "A=1@5 A=-1@6")
		d.Finish()
		d.expect(t, "A=321/321@6")
	})
	for _, uncached := range []millrace.TableStore[string, string]{
		millrace.Store[string, string]{Name: "sums", NoCache: true},
		millrace.VersionedStore[string, string]{Name: "sums", History: ms(10)},
	} {
		d := &driver{Driver: millracetest.New(t, sums(uncached), withCache)}
		d.send("in", input)
		d.expect(t, every)
	}
}

func TestCacheHidesRowsThatCameAndWent(t *testing.T) {
	topology, found := millrace.NewTopology(), topic{Name: "found"}
	table := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "rows"})
	writeNewAndOld(table)
	millrace.LeftJoinTable(millrace.Read(topology, topic{Name: "ask"}), table, pair).Write(found)

	everywhereWith(t, topology, withCache, func(t *testing.T, d *driver) {
		d.send("in", "gone=a@1 gone=∅@2 never=∅@3 k=a@9 j=a@4")
		d.Commit()
		d.expect(t, "k=a/none@9 j=a/none@4")
		d.send("in", "k=∅@5 j=∅@6 j=b@2")
		d.send("ask", "k=?@7 j=?@7")
		expect(t, d, found, "k=?+none@7 j=?+b@7")
		d.Commit()
		d.expect(t, "k=none/a@5 j=b/a@2")
	})

	// With no room at all, every write is flushed, and still by these rules.
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Cache: true, CacheBytes: 1})}
	d.send("in", "never=∅@1 k=a@2 k=∅@3")
	d.expect(t, "k=a/none@2 k=none/a@3")
}

func TestFullCacheFlushesOnlyTheStoreBeingWritten(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.ToTable(millrace.Read(topology, topic{Name: "in"}), millrace.Store[string, string]{Name: "stage", NoCache: true}).Updates()
	rare, busy := in.Branch(func(k, _ string) bool { return k == "rare" })
	millrace.ToTable(rare, millrace.Store[string, string]{Name: "rare"}).Write(out)
	millrace.Count(busy, countStore).Write(countsOut)

	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Cache: true, CacheBytes: 2000})}
	d.send("in", "rare=a@0")
	sent := 0
	for ; d.Counts().Written == 0 && sent < 100; sent++ {
		d.send("in", fmt.Sprintf("k%d=a@0", sent))
	}
	if got := millracetest.Records(d.Driver, countsOut); sent < 5 || sent > 40 || len(got) != sent || got[0].Key != "k0" {
		t.Errorf("after %d keys, the flush emitted %v", sent, got)
	}
	d.expect(t, "")
}

func TestCacheChangesNoFinalRow(t *testing.T) {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "rows"})
	millrace.CountGroups(millrace.GroupBy(rows, func(k, v string) (string, string) { return v, k }), countStore).Write(countsOut)

	for _, bytes := range []int64{1, 1500, 0} {
		for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
			cfg := millracetest.Config{Partitions: 2, Cache: true, CacheBytes: bytes, Backend: backend, MemoryBytes: 1}
			d, random, model := &driver{Driver: millracetest.New(t, topology, cfg)}, rand.New(rand.NewPCG(1, 2)), map[int]string{}
			for i := range 400 {
				k := random.IntN(15)
				model[k] = []string{"a", "b", "c", "d", "∅"}[random.IntN(5)]
				if d.send("in", fmt.Sprintf("%d=%s@%d", k, model[k], i)); i%150 == 149 {
					d.Restart()
				}
			}
			d.Commit()
			got, want := map[string]int64{}, map[string]int64{"a": 0, "b": 0, "c": 0, "d": 0}
			for _, group := range model {
				want[group]++
			}
			delete(want, "∅")
			for _, r := range millracetest.Records(d.Driver, countsOut) {
				got[r.Key] = r.Value.Value
			}
			if !maps.Equal(got, want) {
				t.Errorf("with %+v the last counts are %v, want %v", cfg, got, want)
			}
		}
	}
}

func TestCacheIsFlushedBeforeAWindowDownstreamCloses(t *testing.T) {
	topology := millrace.NewTopology()
	rows := millrace.ToTable(millrace.Read(topology, ordered("in")), millrace.Store[string, string]{Name: "rows"})
	countByTens(millrace.Rekey(rows.Updates(), func(_, _ string) string { return "all" }))

	everywhereWith(t, topology, withCache, func(t *testing.T, d *driver) {
		d.send("in", "a=x@1 b=x@9 c=x@10")
		expect(t, d, tensOut, "all[0,10)=2@9")
		d.send("in", "d=x@25")
		d.Finish()
		expect(t, d, tensOut, "all[10,20)=1@19 all[20,30)=1@29")
		d.expect(t, "")
	})
}
