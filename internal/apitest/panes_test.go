package apitest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// showPanes writes each pane as value/timing and index, with - before a
// retraction, ^ before the first and $ after the last.
func showPanes(table windowTable) {
	mark := func(set bool, text string) string {
		if set {
			return text
		}
		return ""
	}
	millrace.Map(millrace.Panes(table), func(_ window, p millrace.Pane[string]) string {
		timing := strings.ReplaceAll(p.Timing.String(), " ", "")
		return fmt.Sprintf("%s%s%s/%s%d%s", mark(p.Retraction, "-"), mark(p.First, "^"), p.Value, timing, p.Index, mark(p.Last, "$"))
	}).Write(windowsOut)
}

func TestPanes(t *testing.T) {
	tumbling, sessions := millrace.Tumbling{Size: ms(10)}, millrace.Sessions{Gap: ms(5)}
	two, late := millrace.Trigger{Count: 2}, millrace.AllowedLateness(ms(10))
	for _, test := range []struct {
		name    string
		windows millrace.Windows
		options []millrace.WindowOption
		steps   []string
	}{
		{"no trigger", tumbling, nil, []string{"A=a@1 B=x@10", "A[0,10)=^a/ontime0$@9"}},
		{"accumulating", tumbling, windowOptions(millrace.FireEarly(two), late), []string{
			"A=a@1 A=b@2 A=c@3", "A[0,10)=^ab/early0@9", "B=x@10", "A[0,10)=abc/ontime1@9", "A=d@4", "A[0,10)=abcd/late2@9",
		}},
		{"discarding", tumbling, windowOptions(millrace.FireEarly(two), late, millrace.Discarding()), []string{
			"A=a@1 A=b@2 A=c@3", "A[0,10)=^ab/early0@9", "B=x@10", "A[0,10)=c/ontime1@9", "A=d@4", "A[0,10)=d/late2@9",
		}},
		{"retracting", tumbling, windowOptions(millrace.FireEarly(two), late, millrace.Retracting()), []string{
			"A=a@1 A=b@2 A=c@3", "A[0,10)=^ab/early0@9", "B=x@10", "A[0,10)=-^ab/early0@9 A[0,10)=abc/ontime1@9",
			"A=d@4", "A[0,10)=-abc/ontime1@9 A[0,10)=abcd/late2@9",
		}},
		{"on time with nothing new", tumbling, windowOptions(millrace.FireEarly(two)), []string{
			"A=a@1 A=b@2 B=x@10", "A[0,10)=^ab/early0@9 A[0,10)=ab/ontime1$@9",
		}},
		{"discarding with nothing new", tumbling, windowOptions(millrace.FireEarly(two), millrace.Discarding()), []string{
			"A=a@1 A=b@2 B=x@10", "A[0,10)=^ab/early0@9",
		}},
		{"late by count, and on closing", tumbling, windowOptions(late, millrace.FireLate(two)), []string{
			"B=x@19 A=a@1", "", "A=b@2 A=c@3", "A[0,10)=^ab/late0@9", "B=y@20", "A[0,10)=abc/late1$@9 B[10,20)=^x/ontime0@19",
		}},
		{"a late record merges sessions", sessions, windowOptions(late, millrace.Retracting()), []string{
			"A=a@0 A=b@8 B=x@14", "A[0,0)=^a/ontime0@0 A[8,8)=^b/ontime0@8",
			"A=c@4", "A[0,0)=-^a/ontime0@0 A[8,8)=-^b/ontime0@8 A[0,8)=abc/late1@8",
			"A=d@12", "", "B=y@18", "A[0,8)=-abc/late1@8 A[0,12)=abcd/ontime2@12",
		}},
		{"a new sliding window has all its records", millrace.Sliding{Difference: ms(10)}, windowOptions(millrace.FireEarly(millrace.Trigger{Count: 1}), millrace.Discarding()), []string{
			"A=a@10", "A[0,10)=^a/early0@10", "A=b@12", "A[11,21)=^b/early0@21 A[2,12)=^ab/early0@12", "A=c@12", "A[11,21)=c/early1@21 A[2,12)=c/early1@12",
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology, results := spell(0, test.windows, test.options...)
			showPanes(results)
			everywhere(t, topology, func(t *testing.T, d *driver) { d.play(t, test.steps...) })
		})
	}
}

func TestEarlyPaneByTheWallClock(t *testing.T) {
	for _, test := range []struct {
		windows       millrace.Windows
		first, second string
	}{
		{millrace.Tumbling{Size: ms(100)}, "A[0,100)=^ab/early0@99", "A[0,100)=abc/early1@99"},
		{millrace.Sessions{Gap: ms(100)}, "A[1,2)=^ab/early0@2", "A[1,3)=abc/early1@3"},
	} {
		topology, results := spell(10, test.windows, millrace.FireEarly(millrace.Trigger{Delay: ms(50)}))
		showPanes(results)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("in", "A=a@2")
			d.Sleep(ms(49))
			d.play(t, "A=b@1", "")
			d.Sleep(ms(1))
			d.play(t, "", test.first)
			d.Sleep(ms(500))
			d.play(t, "A=c@3", "")
			d.Restart()
			d.Sleep(ms(50))
			d.play(t, "", test.second)
		})
	}
}

func TestProcessingTimeWindows(t *testing.T) {
	for _, test := range []struct {
		of   millrace.Windows
		wait int
		want string
	}{
		{millrace.Tumbling{Size: ms(10)}, 5, "A[1000,1010)=ab@1009"},
		{millrace.Sessions{Gap: ms(10)}, 11, "A[1000,1005)=ab@1005"},
	} {
		topology := millrace.NewTopology()
		results, _ := millrace.ReduceWindows(millrace.Read(topology, topic{Name: "in"}), millrace.ProcessingTime{Of: test.of}, letters, appendText)
		results.Write(windowsOut)
		// The next window has the wall clock for its watermark.
		next, _ := millrace.CountWindows(results.Updates(), millrace.Tumbling{Size: ms(100)}, millrace.WindowStore[window, int64]{Name: "next"})
		millrace.Rekey(millrace.Map(next.Updates(), func(_ millrace.Windowed[window], n int64) string { return fmt.Sprint(n) }),
			func(w millrace.Windowed[window], _ string) string { return w.Key.Key }).Write(out)

		everywhereWith(t, topology, millracetest.Config{Now: at(1000)}, func(t *testing.T, d *driver) {
			d.send("in", "A=a@900")
			d.Sleep(ms(5))
			d.send("in", "A=b@3")
			d.Sleep(ms(test.wait - 1))
			d.play(t, "", "")
			d.Sleep(ms(1))
			d.play(t, "", test.want)
			d.Sleep(ms(100))
			d.expect(t, "A=1@1099")
		})
	}
}

func TestPaneAsJSON(t *testing.T) {
	pane := millrace.Pane[int]{Value: 7, Timing: millrace.OnTime, First: true}
	data, err := json.Marshal(pane)
	if want := `{"value":7,"timing":"on time","index":0,"first":true,"last":false}`; err != nil || string(data) != want {
		t.Fatalf("got %s, %v, want %s", data, err, want)
	}
	var back millrace.Pane[int]
	if err := json.Unmarshal(data, &back); err != nil || back != pane {
		t.Errorf("it reads back as %+v, %v", back, err)
	}
	if err := json.Unmarshal([]byte(`{"timing":"soon"}`), &back); err == nil {
		t.Error("an unknown timing was accepted")
	}
}
