package apitest_test

import (
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSuppressUntilClose(t *testing.T) {
	for _, test := range []struct {
		name    string
		windows millrace.Windows
		steps   []string
	}{
		{"tumbling", millrace.Tumbling{Size: ms(10)}, []string{"A=a@1 A=b@8 A=c@2 B=x@9", "", "B=y@10", "A[0,10)=>abc@8 B[0,10)=>x@9"}},
		{"sliding", millrace.Sliding{Difference: ms(10)}, []string{"A=a@10 A=b@10", "", "B=x@11", "A[0,10)=>ab@10"}},
		{"sessions", millrace.Sessions{Gap: ms(5)}, []string{"A=a@0 B=x@5 A=b@5 B=y@10", "", "B=z@11", "A[0,5)=>ab@5", "end", "B[5,11)=>xyz@11"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology, results := spell(0, test.windows, millrace.EveryUpdate())
			showChanges(millrace.SuppressUntilClose(millrace.MapTable(results, func(_ window, v string) string { return v })))
			for _, cache := range []bool{false, true} {
				everywhereWith(t, topology, millracetest.Config{Cache: cache}, func(t *testing.T, d *driver) { d.play(t, test.steps...) })
			}
		})
	}
}

func TestSuppressUntilCloseWaitsOutLatenessAndDropsDeletedRows(t *testing.T) {
	topology, results := spell(0, millrace.Tumbling{Size: ms(10)}, millrace.AllowedLateness(ms(5)))
	showChanges(millrace.SuppressUntilClose(results.Filter(func(_ window, v string) bool { return len(v) < 3 })))
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.play(t, "A=a@1 B=x@2 C=c@14 A=b@3 B=y@3 B=z@3", "", "C=d@15", "A[0,10)=>ab@9")
	})
}

func TestGroupByOfSessions(t *testing.T) {
	for _, option := range []millrace.WindowOption{millrace.Named("final"), millrace.EveryUpdate(), millrace.FireEarly(millrace.Trigger{Count: 1})} {
		topology, results := spell(10, millrace.Sessions{Gap: ms(5)}, option)
		store := millrace.Store[string, int64]{Name: "sessions"}
		millrace.CountGroups(millrace.GroupBy(results, func(w window, v string) (string, string) { return w.Key, v }), store)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("in", "A=a@0 A=b@0 A=c@10 A=d@5 A=e@5 A=f@30")
			d.Finish()
			if got := millracetest.Rows(d.Driver, store)["A"]; got != 2 {
				t.Errorf("the key has %d sessions, want 2", got)
			}
		})
	}
}

func spellTopic(topology *millrace.Topology, name string, windows millrace.Windows, options ...millrace.WindowOption) windowTable {
	store := millrace.WindowStore[string, string]{Name: name}
	results, _ := millrace.ReduceWindows(millrace.Read(topology, ordered(name)), windows, store, appendText, options...)
	return results
}

func bothSides(_ window, l, r string) string { return l + "+" + r }

// Each side closes its windows long before the next.
func TestJoinOfWindowedTables(t *testing.T) {
	for _, test := range []struct {
		windows millrace.Windows
		want    string
	}{
		{millrace.Tumbling{Size: ms(10)}, "A[0,10)=a+b+c@9"},
		{millrace.Sessions{Gap: ms(10)}, "A[1,1)=a+b+c@1"},
	} {
		topology := millrace.NewTopology()
		two := millrace.JoinTables(spellTopic(topology, "a", test.windows), spellTopic(topology, "b", test.windows), bothSides)
		millrace.JoinTables(two, spellTopic(topology, "in", test.windows), bothSides).Write(windowsOut)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("a", "A=a@1 X=x@100")
			d.send("b", "A=b@1 Y=y@100")
			d.play(t, "A=c@1", "", "Z=z@100", test.want)
		})
	}
}

func TestOuterJoinOfWindowsCanBeSuppressed(t *testing.T) {
	topology, windows := millrace.NewTopology(), millrace.Tumbling{Size: ms(10)}
	left, right := spellTopic(topology, "left", windows, millrace.EveryUpdate()), spellTopic(topology, "in", windows)
	showChanges(millrace.SuppressUntilClose(millrace.OuterJoinTables(left, right, func(_ window, l, r millrace.Optional[string]) string {
		return l.Or("") + "+" + r.Or("")
	})))
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("left", "A=a@1 A=b@2 B=x@3 B=y@50")
		d.play(t, "A=c@9", "", "A=d@10", "A[0,10)=>ab+c@9 B[0,10)=>x+@3")
	})
}

// lookUpFirstWindow joins each record of "probes" to its key's window [0,10).
func lookUpFirstWindow(topology *millrace.Topology, results windowTable) {
	probes := millrace.Rekey(millrace.Read(topology, ordered("probes")), func(k, _ string) window {
		return window{Key: k, Start: at(0), End: at(10)}
	})
	millrace.LeftJoinTable(probes, results, func(_ window, _ string, row millrace.Optional[string]) string { return row.String() }).Write(windowsOut)
}

func TestLookupFindsWindowsForTheirRetention(t *testing.T) {
	topology := millrace.NewTopology()
	store := millrace.WindowStore[string, string]{Name: "letters", Retention: ms(20)}
	results, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Tumbling{Size: ms(10)}, store, appendText)
	lookUpFirstWindow(topology, results)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "A=a@1 A=b@500")
		d.send("probes", "A=p@29 A=p@29 B=p@30 A=p@31")
		expect(t, d, windowsOut, "A[0,10)=a@29 A[0,10)=a@29 B[0,10)=none@30 A[0,10)=none@31")
		if late := d.Counts().Late; late != 1 {
			t.Errorf("%d lookups are counted as late, want the last", late)
		}
	})
}

func TestWindowedTableMistakes(t *testing.T) {
	tumbling := millrace.Tumbling{Size: ms(10)}
	topology, results := spell(0, tumbling)
	lookUpFirstWindow(topology, results)
	millrace.SuppressUntilClose(millrace.Materialize(results, millrace.Store[window, string]{Name: "kept"}))
	millrace.Panes(millrace.MapTable(results, func(_ window, v string) string { return v }))
	millrace.Panes(spellTopic(topology, "updates", tumbling, millrace.EveryUpdate()))
	millrace.JoinTables(results, spellTopic(topology, "batches", millrace.Batches{Size: 2}), bothSides)
	expectMistakes(t, topology, "give their store a Retention", "cannot tell when", "straight from", "has no panes", "keeps no rows")
}

func TestHeldWindowResultsRefuseAnotherType(t *testing.T) {
	lists := func(results windowTable) millrace.Table[window, []int] {
		return millrace.MapTable(results, func(window, string) []int { return nil })
	}
	for store, hold := range map[string][2]func(windowTable){
		"letters-closed": {
			func(results windowTable) { millrace.SuppressUntilClose(results) },
			func(results windowTable) { millrace.SuppressUntilClose(lists(results)) },
		},
		"lookup.letters": {
			func(results windowTable) {
				millrace.JoinTable(results.Updates(), results, bothSides, millrace.Named("lookup"))
			},
			func(results windowTable) {
				millrace.JoinTable(results.Updates(), lists(results), func(window, string, []int) string { return "" }, millrace.Named("lookup"))
			},
		},
	} {
		build := func(version int) *millrace.Topology {
			topology, results := spell(0, millrace.Tumbling{Size: ms(10)}, millrace.EveryUpdate())
			hold[version](results)
			return topology
		}
		d := &driver{Driver: millracetest.New(t, build(0), millracetest.Config{})}
		d.send("in", "A=a@1")
		expectError(t, d.Try(func() { d.Upgrade(build(1)) }), `store "`+store+`" does not fit its saved state`)
	}
}
