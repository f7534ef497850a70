package apitest_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var cityNames = millrace.Store[string, string]{Name: "cities"}

func valueAsKey(_, v string) string { return v }

func TestGlobalJoinLooksUpAnyKeyInAnyTask(t *testing.T) {
	topology := millrace.NewTopology()
	cities := millrace.ReadGlobalTable(topology, topic{Name: "cities"}, cityNames)
	in, left := millrace.Read(topology, topic{Name: "in"}), topic{Name: "left"}
	millrace.JoinGlobal(in, cities, valueAsKey, plus).Write(out)
	millrace.LeftJoinGlobal(in, cities, func(_, v string) millrace.Optional[string] {
		return millrace.Optional[string]{Value: v, Present: v != ""}
	}, plus).Write(left)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("cities", "o=oslo@100 r=rome@100 =nowhere@100")
		d.send("in", "a=o@1 b=o@2 c=r@3 d=x@4 e=@5")
		d.expect(t, "a=o+oslo@1 b=o+oslo@2 c=r+rome@3 e=+nowhere@5")
		expect(t, d, left, "a=o+oslo@1 b=o+oslo@2 c=r+rome@3 d=x+none@4 e=+none@5")
		d.send("cities", "o=osaka@50 r=∅@50 =∅@50")
		d.expect(t, "")
		d.send("in", "a=o@6 c=r@7")
		d.expect(t, "a=o+osaka@6")
		if got := millracetest.Rows(d.Driver, cityNames); !maps.Equal(got, map[string]string{"o": "osaka"}) {
			t.Errorf("the store has %v", got)
		}
	})
}

func TestEditsNeitherOrphanNorEmptyAGlobalTable(t *testing.T) {
	// Each named stream joins the table in a stage of its own, and "kept" does so
	// beside another store.
	build := func(joined ...string) *millrace.Topology {
		topology := millrace.NewTopology()
		cities := millrace.ReadGlobalTable(topology, topic{Name: "cities"}, cityNames)
		streams := map[string]textStream{
			"a":    millrace.Read(topology, topic{Name: "a"}),
			"b":    millrace.Read(topology, topic{Name: "b"}),
			"kept": millrace.ReadTable(topology, topic{Name: "kept"}, millrace.Store[string, string]{Name: "kept"}).Updates(),
		}
		for _, name := range joined {
			millrace.JoinGlobal(streams[name], cities, valueAsKey, plus).Write(out)
		}
		topology.NoBackfill(out.Name) // or the rows of "kept" would come again with its join
		return topology
	}
	everywhere(t, build("a"), func(t *testing.T, d *driver) {
		d.send("cities", "o=oslo@1 r=rome@1")
		for _, joined := range [][]string{{"a", "b"}, {"kept", "b", "a"}, {"kept"}, {"b", "b"}, {"a", "kept"}, {"b"}} {
			d.Upgrade(build(joined...))
			d.send("cities", "r=∅@2")
			d.Restart()
			for _, name := range slices.Compact(slices.Clone(joined)) {
				d.send(name, "k=o@3 k=r@4")
				want := "k=o+oslo@3"
				if len(joined) == 2 && joined[0] == joined[1] {
					want += " " + want
				}
				d.expect(t, want)
			}
			d.send("cities", "r=rome@5")
		}
	})
}

func TestGlobalJoinLeavesRekeyedRecordsToBeShuffled(t *testing.T) {
	topology := millrace.NewTopology()
	cities := millrace.ReadGlobalTable(topology, topic{Name: "cities"}, cityNames)
	homes := millrace.ReadTable(topology, ordered("homes"), millrace.Store[string, string]{Name: "homes"})
	byCity := millrace.Rekey(homes.Updates(), valueAsKey)
	listTens(millrace.JoinGlobal(byCity, cities, valueAsKey, func(_, _, name string) string { return name }))
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("cities", "o=oslo@1")
		// The window closes although the table has no watermark.
		d.send("homes", "a=o@1 b=o@2 c=o@3 k=o@4 z=x@10")
		expect(t, d, tens, "o=oslo,oslo,oslo,oslo@9")
	})
}

func TestGlobalTableMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, topic{Name: "in"})
	cities := millrace.ReadGlobalTable(topology, topic{Name: "cities"}, cityNames)
	millrace.ToTable(in, cityNames)
	millrace.JoinGlobal(in, cities, nil, plus)
	millrace.JoinGlobal(in, millrace.GlobalTable[string, string]{}, valueAsKey, plus)
	millrace.JoinGlobal(millrace.Rekey(in, func(string, string) chan int { return nil }), cities, func(_ chan int, v string) string { return v },
		func(chan int, string, string) string { return "" })
	millrace.ReadGlobalTable(topology, topic{Name: "idle"}, millrace.Store[string, string]{Name: "idle"})
	expectMistakes(t, topology, "already used", "the key function is nil", "GlobalTable is zero", "chan int", "never joined")
}
