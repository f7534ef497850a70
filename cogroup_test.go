package millrace_test

import (
	"fmt"
	"testing"

	"github.com/millrace-streams/millrace"
)

// wordsAndLengths are two cogroup inputs with different value types.
func wordsAndLengths(topology *millrace.Topology) (*millrace.Folding[string, string, string], *millrace.Folding[string, int, string]) {
	lengths := millrace.Map(millrace.Read(topology, ordered("lengths")), func(_, v string) int { return len(v) })
	return millrace.Fold(millrace.Read(topology, ordered("words")), func(_, acc, word string) string { return acc + word }),
		millrace.Fold(lengths, func(_, acc string, n int) string { return fmt.Sprint(acc, 6/n) })
}

func TestCogroupFoldsEachInputItsOwnWay(t *testing.T) {
	topology := millrace.NewTopology()
	words, lengths := wordsAndLengths(topology)
	millrace.Cogroup(millrace.Store[string, string]{Name: "both", Initial: func() string { return ">" }}, words, lengths).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("words", "k=a@5")
		d.send("lengths", "k=xx@3 j=xxx@4")
		d.send("words", "j=b@6 k=∅@7")
		d.expect(t, "k=>a@5 k=>a3@5 j=>2@4 j=>2b@6")
	})
}

func TestCogroupWindowsWaitForAllInputsAndKeepTheirLateRecordsApart(t *testing.T) {
	topology := millrace.NewTopology()
	words, lengths := wordsAndLengths(topology)
	more := millrace.Fold(millrace.Read(topology, ordered("more")), func(_, acc, word string) string { return word + acc })
	results, late := millrace.CogroupWindows(millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"}, millrace.Folds(words, lengths, more))
	windows, lateLengths := millrace.Topic[millrace.Windowed[string], string]{Name: "windows"}, millrace.Topic[string, int]{Name: "late-lengths"}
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
	results, _ := millrace.CogroupWindows(millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"}, millrace.Folds(fold))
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
	_, late := millrace.CogroupWindows(millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "all"}, millrace.Folds(words, bare))
	lengths.Late(late)
	expectMistakes(t, topology, "the add of a Fold is nil", "not an input of that cogroup", `"bare"`)
}
