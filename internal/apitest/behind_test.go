package apitest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// These tests are of records that are behind their watermark, but not late.

func TestSessionsTakeRecordsFromBehindTheWatermark(t *testing.T) {
	for _, test := range []struct{ name, in, want, late string }{
		{"inside a session", "A=a@0 A=b@5 A=c@1", "A[0,5)=abc@5", ""},
		{"a session of its own", "B=x@20 A=a@15 A=b@14 C=c@14", "A[14,15)=ab@15 B[20,20)=x@20", "C=c@14"},
		{"far back in an open session", "A=a@0 A=b@5 A=c@10 A=d@15 A=e@1", "A[0,15)=abcde@15", ""},
		{"before an open session", "A=a@10 A=b@15 A=c@20 A=d@4 A=e@5", "A[5,20)=abce@20", "A=d@4"},
		{"beside a closed session", "A=a@0 B=x@6 A=b@1 A=c@0", "A[0,0)=a@0 A[0,1)=bc@1 B[6,6)=x@6", ""},
		{"in a closed session", "A=a@0 B=x@6 A=b@0", "A[0,0)=a@0 B[6,6)=x@6", "A=b@0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology, results := spell(0, millrace.Sessions{Gap: ms(5)})
			results.Write(windowsOut)
			watchLateness(millrace.Rekey(results.Updates(), func(w window, _ string) string { return w.Key }))
			everywhere(t, topology, func(t *testing.T, d *driver) {
				d.send("in", test.in)
				d.play(t, "end", test.want)
				expect(t, d, lateEvents, test.late)
				expect(t, d, overtaken, "")
			})
		})
	}
}

// Another partition keeps the first session in the store, as a long batch would.
func TestSessionThatARecordsWatermarkHasClosedIsLeftAlone(t *testing.T) {
	topology, results := spell(0, millrace.Sessions{Gap: ms(5)})
	results.Write(windowsOut)
	everywhereWith(t, topology, twoInputPartitions, func(t *testing.T, d *driver) {
		d.play(t, "A=a@0 B=x@6 A=b@1", "", "end", "A[0,0)=a@0 A[1,1)=b@1 B[6,6)=x@6")
	})
}

func TestCogroupedSessionsTakeRecordsFromBehindTheWatermark(t *testing.T) {
	topology := millrace.NewTopology()
	l, r := millrace.Read(topology, ordered("l")), millrace.Read(topology, ordered("r"))
	results, _ := millrace.CogroupWindows(millrace.Folds(millrace.Fold(l, appendText), millrace.Fold(r, appendText)),
		millrace.Sessions{Gap: ms(5)}, millrace.WindowStore[string, string]{Name: "both", Merge: appendText}, millrace.AllowedLateness(ms(2)))
	results.Write(windowsOut)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("l", "B=x@20 A=a@13 C=c@12")
		d.send("r", "A=b@12")
		d.play(t, "end", "A[12,13)=ab@13 B[20,20)=x@20")
	})
}

func TestLongerAllowedLatenessOpensNoClosedWindow(t *testing.T) {
	for _, test := range []struct {
		windows millrace.Windows
		want    string
	}{{millrace.Tumbling{Size: ms(10)}, "A[0,10)=a@9"}, {millrace.Sessions{Gap: ms(5)}, "A[1,1)=a@1"}} {
		build := func(lateness int) *millrace.Topology {
			topology, results := spell(0, test.windows, millrace.AllowedLateness(ms(lateness)))
			results.Write(windowsOut)
			return topology
		}
		d := &driver{Driver: millracetest.New(t, build(1), millracetest.Config{})}
		d.play(t, "A=a@1 B=x@20", test.want)
		d.Upgrade(build(100))
		d.play(t, "A=b@1", "")
		expect(t, d, lateEvents, "A=b@1")
	}
}

func TestStreamJoinTakesRecordsFromBehindTheWatermark(t *testing.T) {
	for _, test := range []struct {
		name, kind    string
		before, after int
		steps         string // topic:record
		want, late    string
	}{
		{"just behind", "inner", 100, 100, "r:a=x@1000 l:b=p@1001 l:a=q@1000", "a=q+x@1000", ""},
		{"at both far ends", "inner", 100, 100, "r:a=x@900 l:b=p@1100 r:b=y@5000 l:a=q@1000 l:a=late@999", "a=q+x@1000", "a=late@999"},
		{"partner to come", "inner", 0, 100, "l:b=p@1100 l:a=q@1000 r:a=x@1100", "a=q+x@1100", ""},
		{"no interval", "inner", 100, 0, "r:a=x@1000 l:b=p@1001 l:a=q@1000 l:a=late@999", "a=q+x@1000", "a=late@999"},
		{"unmatched", "left", 10, 10, "r:z=x@50 l:b=p@20 l:a=q@15", "b=p+none@20 a=q+none@15", ""},
		{"partner already emitted alone", "outer", 10, 10, "r:a=x@0 l:b=p@11 l:a=q@5", "a=none+x@0 a=q+none@5 b=p+none@11", ""},
		{"partner already paired", "outer", 10, 10, "r:a=x@0 l:a=p@1 l:b=p@11 l:a=q@5", "a=p+x@1 a=q+x@5 b=p+none@11", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology := millrace.NewTopology()
			joined, late, _ := joinOfKind(test.kind, millrace.Read(topology, ordered("l")), millrace.Read(topology, ordered("r")), test.before, test.after)
			joined.Write(out)
			late.Write(lateLefts)
			watchLateness(joined)
			everywhere(t, topology, func(t *testing.T, d *driver) {
				for step := range strings.FieldsSeq(test.steps) {
					d.send(step[:1], step[2:])
				}
				d.Finish()
				d.expectSet(t, out, strings.Fields(test.want))
				expect(t, d, lateLefts, test.late)
				expect(t, d, overtaken, "")
			})
		})
	}
}

func TestIdleSessionsAndJoinsHoldNothingBack(t *testing.T) {
	for name, build := range map[string]func(textStream) textStream{
		"sessions": func(s textStream) textStream {
			results, _ := millrace.ReduceWindows(s, millrace.Sessions{Gap: ms(50)}, letters, appendText)
			return millrace.Rekey(results.Updates(), func(w window, _ string) string { return w.Key })
		},
		"join": func(s textStream) textStream {
			joined, _, _ := joinOfKind("inner", s, s, 50, 50)
			return joined
		},
	} {
		t.Run(name, func(t *testing.T) {
			topology, quiet := millrace.NewTopology(), ordered("quiet")
			quiet.IdleAfter = time.Second
			none := millrace.Read(topology, quiet).Filter(func(string, string) bool { return false })
			countByTens(build(none).Merge(millrace.Read(topology, ordered("in"))))
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
			d.send("quiet", "k=x@1")
			d.send("in", "k=a@1 k=b@500")
			expect(t, d, tensOut, "")
			d.Sleep(time.Second)
			expect(t, d, tensOut, "k[0,10)=1@9")
		})
	}
}
