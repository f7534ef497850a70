package apitest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/millracetest"
)

// A secret is a value that no default codec takes.
type secret struct{ hidden int }

func TestMistakesAreReportedTogether(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, topic{Name: "in"})
	millrace.Read(topology, topic{Name: "in"})
	millrace.Read(topology, topic{Name: "a/b"})
	millrace.Read(topology, delayed("negative", -1))
	millrace.Read(topology, millrace.Topic[string, secret]{Name: "secrets"})
	in.Filter(nil)
	millrace.Count(in, countStore)
	millrace.Count(in, countStore)
	millrace.Count(in, millrace.Store[string, int64]{})
	millrace.ToTable(in, millrace.VersionedStore[string, string]{Name: "fine", History: time.Microsecond})
	millrace.ToTable(millrace.Map(in, func(_, _ string) secret { return secret{hidden: 1} }), millrace.Store[string, secret]{Name: "secrets"})
	in.Merge(millrace.Read(millrace.NewTopology(), topic{Name: "foreign"}))
	in.Write(out)
	millrace.Map(in, func(_, _ string) int64 { return 0 }).Write(millrace.Topic[string, int64]{Name: "out"})
	countByTens(millrace.Read(topology, ordered("timed")).Merge(in))
	in.Write(topic{Name: "timed"})

	expectMistakes(t, topology, `"in" is already read`, `Name is "a/b"`, "MaxDelay is -1ms", "hidden", "Filter: the test is nil",
		`"counts" is already used`, `Name is ""`, "whole milliseconds", "hidden", "not made in this topology", `"out" is written as`,
		"declares no Watermark; set it to millrace.InOrder()", `"timed" is also written`)
}

func TestAZeroTopologyIsRefused(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "make it with NewTopology") {
			t.Errorf("the panic is %s", got)
		}
	}()
	millrace.Read(new(millrace.Topology), unmarked)
}

func TestMistakeNamesTheLineOfTheCall(t *testing.T) {
	topology := millrace.NewTopology()
	_, _, line, _ := runtime.Caller(0)
	millrace.ReadTable(topology, topic{Name: "no spaces"}, millrace.Store[string, string]{Name: "rows"})
	expectMistakes(t, topology, fmt.Sprintf("topology_test.go:%d: ", line+1))
}

func TestRecordsAreShuffledOnlyWhereNeeded(t *testing.T) {
	type stream = millrace.Stream[string, string]
	rekey := func(s stream) stream { return millrace.Rekey(s, func(_, v string) string { return v }) }
	keep := func(s stream, name string) stream {
		return millrace.ToTable(s, millrace.Store[string, string]{Name: name}).Updates()
	}
	for name, c := range map[string]struct {
		shuffles int
		build    func(in stream) stream
	}{
		"no state":            {0, func(in stream) stream { return rekey(in).Merge(in) }},
		"two stores":          {1, func(in stream) stream { return keep(keep(in, "a"), "b") }},
		"two new keys":        {1, func(in stream) stream { return keep(rekey(rekey(in)), "a") }},
		"a new key at last":   {1, func(in stream) stream { return rekey(keep(in, "a")) }},
		"a new key between":   {2, func(in stream) stream { return keep(rekey(keep(in, "a")), "b") }},
		"merged keyed stages": {2, func(in stream) stream { return keep(keep(in, "a").Merge(keep(in, "b")), "c") }},
	} {
		topology := millrace.NewTopology()
		c.build(millrace.Read(topology, topic{Name: "in"})).Write(out)
		plan, err := graph.Of(topology).Plan()
		if err != nil {
			t.Fatal(err)
		}
		shuffles := 0
		for _, stage := range plan.Stages {
			for _, n := range stage.Nodes {
				for _, e := range n.Inputs {
					if e.Shuffled {
						shuffles++
					}
				}
			}
		}
		if shuffles != c.shuffles {
			t.Errorf("%s: %d shuffles, want %d", name, shuffles, c.shuffles)
		}
	}
}

func TestEditedTopologyFindsItsStateByName(t *testing.T) {
	build := func(edit func(millrace.Stream[string, string]) millrace.Stream[string, string], store millrace.TableStore[string, int64]) *millrace.Topology {
		topology := millrace.NewTopology()
		millrace.Count(edit(millrace.Read(topology, topic{Name: "in"})), store).Write(countsOut)
		return topology
	}
	plain := func(s millrace.Stream[string, string]) millrace.Stream[string, string] { return s }
	everywhere(t, build(plain, countStore), func(t *testing.T, d *driver) {
		d.send("in", "a=x@1 b=x@2")
		edited := build(func(s millrace.Stream[string, string]) millrace.Stream[string, string] {
			return millrace.ToTable(s, millrace.Store[string, string]{Name: "added"}).Updates()
		}, countStore)
		edited.NoBackfill("added", "counts")
		d.Upgrade(edited)
		d.send("in", "a=x@3")
		expect(t, d, countsOut, "a=1@1 b=1@2 a=2@3")

		err := d.Try(func() { d.Upgrade(build(plain, millrace.VersionedStore[string, int64]{Name: "counts"})) })
		expectError(t, err, `a store "added" that the topology does not`)
		expectError(t, err, `"counts" was saved as "key-value" and is now "versioned"`)
	})
}

func TestKeysThatMeanTheSameShareARow(t *testing.T) {
	topology, store := millrace.NewTopology(), millrace.Store[time.Time, int64]{Name: "instants"}
	in := millrace.Topic[time.Time, int64]{Name: "in"}
	millrace.Count(millrace.Read(topology, in), store)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		for hours := range 4 {
			millracetest.InputOf(d.Driver, in).Put(at(5).In(time.FixedZone("", hours*3600)), 1, at(0))
		}
		if got := millracetest.Rows(d.Driver, store); len(got) != 1 || got[at(5)] != 4 {
			t.Errorf("the store holds %v", got)
		}
	})
}
