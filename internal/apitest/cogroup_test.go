package apitest_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// wordsAndLengths are two cogroup inputs with different value types.
func wordsAndLengths(topology *millrace.Topology) (*millrace.Folding[string, string, string], *millrace.Folding[string, int64, string]) {
	lengths := millrace.Map(millrace.Read(topology, ordered("lengths")), func(_, v string) int64 { return int64(len(v)) })
	return millrace.Fold(millrace.Read(topology, ordered("words")), func(_, acc, word string) string { return acc + word }),
		millrace.Fold(lengths, func(_, acc string, n int64) string { return fmt.Sprint(acc, 6/n) })
}

func TestCogroupFoldsEachInputItsOwnWay(t *testing.T) {
	topology := millrace.NewTopology()
	words, lengths := wordsAndLengths(topology)
	millrace.Cogroup(millrace.Folds(words, lengths), millrace.Store[string, string]{Name: "both", Initial: func() string { return ">" }}).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("words", "k=a@5")
		d.send("lengths", "k=xx@3 j=xxx@4")
		d.send("words", "j=b@6 k=∅@7")
		d.expect(t, "k=>a@5 k=>a3@5 j=>2@4 j=>2b@6")
	})
}

func TestCogroupsDeadLetterIsTheInputsValue(t *testing.T) {
	letters := millrace.Topic[string, millrace.DeadLetter]{Name: "letters"}
	topology := millrace.NewTopology()
	topology.DeadLetterTo(letters)
	refused := millrace.Fold(millrace.Read(topology, topic{Name: "in"}), func(_, _, v string) string { panic(v) })
	millrace.Cogroup(millrace.Folds(refused), millrace.Store[string, string]{Name: "all"})
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "k=word@1")
	if got := millracetest.Values(d.Driver, letters); len(got) != 1 || got[0].Value != "word" {
		t.Errorf("the dead letters are %+v", got)
	}
}

func TestCogroupWindowsWaitForAllInputsAndKeepTheirLateRecordsApart(t *testing.T) {
	topology := millrace.NewTopology()
	words, lengths := wordsAndLengths(topology)
	more := millrace.Fold(millrace.Read(topology, ordered("more")), func(_, acc, word string) string { return word + acc })
	results, late := millrace.CogroupWindows(millrace.Folds(words, lengths, more), millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"})
	windows, lateLengths := millrace.Topic[millrace.Windowed[string], string]{Name: "windows"}, millrace.Topic[string, int64]{Name: "late-lengths"}
	results.Write(windows)
	words.Late(late).Write(out)
	lengths.Late(late).Write(lateLengths)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("words", "k=a@5 k=b@10 k=c@9")
		d.send("more", "k=m@1 k=n@10 k=o@2")
		d.send("lengths", "k=xx@3")
		expect(t, d, windows, "")
		d.send("lengths", "k=x@10 k=xxxx@4")
		expect(t, d, windows, "k[0,10)=ma3@9")
		d.expect(t, "k=c@9")
		expect(t, d, lateLengths, "k=4@4")
		if late := d.Counts().Late; late != 3 {
			t.Errorf("%d records are counted late, want 3", late)
		}
	})
}

func TestCogroupAfterAJoinThatHoldsTheWatermark(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, ordered("in"))
	joined, _, _ := joinOfKind("left", in, in, 0, 0)
	fold := millrace.Fold(joined, func(_, acc, v string) string { return acc + v })
	results, _ := millrace.CogroupWindows(millrace.Folds(fold), millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"})
	millrace.Rekey(results.Updates(), func(w millrace.Windowed[string], _ string) string { return w.Key }).Write(out)
	// Both pairs come of one batch, so an addend that crossed a shuffle would be overwritten.
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@1")
		d.Finish()
		d.expect(t, "k=a+ab+aa+bb+b@9")
	})
}

func TestCogroupMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	words, lengths := wordsAndLengths(topology)
	bare := millrace.Fold[string, string, string](millrace.Read(topology, topic{Name: "bare"}), nil)
	_, late := millrace.CogroupWindows(millrace.Folds(words, bare), millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"})
	lengths.Late(late)
	expectMistakes(t, topology, "the add of a Fold is nil", "not an input of that cogroup", `"bare"`)
}

func TestCogroupWindowsOfEveryKindAgreeWithAggregateWindows(t *testing.T) {
	add := func(_, acc, v string) string { return acc + v }
	for _, windows := range []millrace.Windows{
		millrace.Hopping{Size: ms(6), Advance: ms(2)}, millrace.Sliding{Difference: ms(3)}, millrace.Sessions{Gap: ms(2)},
		millrace.Days{}, millrace.Batches{Size: 2},
	} {
		topology, store := millrace.NewTopology(), millrace.WindowStore[string, string]{Name: "cogrouped", Merge: add}
		l, r := millrace.Read(topology, delayed("l", 5)), millrace.Read(topology, delayed("r", 5))
		cogrouped, _ := millrace.CogroupWindows(millrace.Folds(millrace.Fold(l, add), millrace.Fold(r, add)), windows, store)
		store.Name = "merged"
		merged, _ := millrace.AggregateWindows(l.Merge(r), windows, store, add)
		got, want := millrace.Topic[millrace.Windowed[string], string]{Name: "got"}, millrace.Topic[millrace.Windowed[string], string]{Name: "want"}
		cogrouped.Write(got)
		merged.Write(want)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("l", "k=a@1 k=b@5")
			d.send("r", "k=c@3 k=d@12")
			d.send("l", "k=e@11")
			d.Finish()
			if got, want := millracetest.Records(d.Driver, got), millracetest.Records(d.Driver, want); len(want) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%T gives\n\t%v\nwant\n\t%v", windows, got, want)
			}
		})
	}
}
