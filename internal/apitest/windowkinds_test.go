package apitest_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func zoneNamed(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestCalendarBounds(t *testing.T) {
	berlin, asuncion, kolkata := zoneNamed(t, "Europe/Berlin"), zoneNamed(t, "America/Asuncion"), zoneNamed(t, "Asia/Kolkata")
	const day = 24 * time.Hour
	for _, c := range []struct {
		windows millrace.Windows
		record  string
		bounds  string // the start, and then each end
	}{
		{millrace.Weeks{Location: berlin, FirstDay: time.Monday}, "2024-03-31T12:00:00Z", "2024-03-25T00:00:00+01:00 2024-04-01T00:00:00+02:00"},
		{millrace.Weeks{}, "1969-12-31T23:59:59Z", "1969-12-28T00:00:00Z 1970-01-04T00:00:00Z"},
		{millrace.Months{Location: asuncion}, "2023-10-01T04:00:00Z", "2023-10-01T01:00:00-03:00 2023-11-01T00:00:00-03:00"}, // no midnight
		{millrace.Months{Location: asuncion}, "2023-10-01T03:59:59Z", "2023-09-01T00:00:00-04:00 2023-10-01T01:00:00-03:00"},
		{millrace.Months{Location: berlin, Offset: 14 * day}, "2024-04-02T00:00:00Z", "2024-03-15T00:00:00+01:00 2024-04-15T00:00:00+02:00"},
		{millrace.Months{}, "1904-02-29T10:00:00Z", "1904-02-01T00:00:00Z 1904-03-01T00:00:00Z"},
		{millrace.Quarters{FirstMonth: time.February}, "1960-01-31T00:00:00Z", "1959-11-01T00:00:00Z 1960-02-01T00:00:00Z"},
		{millrace.Years{Location: kolkata, FirstMonth: time.April}, "2024-03-31T18:30:00Z", "2024-04-01T00:00:00+05:30 2025-04-01T00:00:00+05:30"},
		{
			millrace.Cumulating{Period: millrace.Months{Location: berlin, Offset: 6 * time.Hour}, Step: millrace.Days{}}, "2024-03-30T04:00:00Z",
			"2024-03-01T06:00:00+01:00 2024-03-30T06:00:00+01:00 2024-03-31T06:00:00+02:00 2024-04-01T06:00:00+02:00",
		},
		{
			millrace.Cumulating{Period: millrace.Days{Location: berlin}, Step: millrace.Tumbling{Size: 12 * time.Hour}}, "2024-10-27T00:00:00Z",
			"2024-10-27T00:00:00+02:00 2024-10-27T11:00:00+01:00 2024-10-27T23:00:00+01:00 2024-10-28T00:00:00+01:00",
		},
		{
			millrace.Cumulating{Period: millrace.Years{FirstMonth: time.February}, Step: millrace.Quarters{}}, "1969-09-01T00:00:00Z",
			"1969-02-01T00:00:00Z 1969-11-01T00:00:00Z 1970-02-01T00:00:00Z",
		},
		{
			millrace.Cumulating{Period: millrace.Months{}, Step: millrace.Weeks{FirstDay: time.Monday}}, "2024-05-22T00:00:00Z",
			"2024-05-01T00:00:00Z 2024-05-27T00:00:00Z 2024-06-01T00:00:00Z",
		},
	} {
		millis := func(text string) int64 {
			parsed, err := time.Parse(time.RFC3339, text)
			if err != nil {
				t.Fatal(err)
			}
			return parsed.UnixMilli()
		}
		d := &driver{Driver: millracetest.New(t, concatenating(c.windows, nil), millracetest.Config{})}
		d.send("in", fmt.Sprint("k=a@", millis(c.record)))
		d.Finish()
		var want string
		bounds := strings.Fields(c.bounds)
		for _, end := range bounds[1:] {
			want += fmt.Sprintf("k[%d,%d)=a@%d ", millis(bounds[0]), millis(end), millis(end)-1)
		}
		d.expect(t, want)
	}
}

// concatenating writes the results of windows, or what finish makes of them, and their late records.
func concatenating(windows millrace.Windows, finish func(millrace.Table[window, string]) millrace.Table[window, string], options ...millrace.WindowOption) *millrace.Topology {
	topology := millrace.NewTopology()
	topology.SkipFailures()
	results, late := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), windows, millrace.WindowStore[string, string]{Name: "s"}, concatenate, options...)
	if finish != nil {
		results = finish(results)
	}
	millrace.Rekey(results.Updates(), func(w window, _ string) string { return keyText(w) }).Write(out)
	millrace.Rekey(late, func(k, _ string) string { return "late:" + k }).Write(out)
	return topology
}

func cumulatingEvery(step, period int) millrace.Cumulating {
	return millrace.Cumulating{Period: millrace.Tumbling{Size: ms(period)}, Step: millrace.Tumbling{Size: ms(step)}}
}

func TestCumulatingWindowsUpdateOnlyThoseThatHaveBegun(t *testing.T) {
	everywhere(t, concatenating(cumulatingEvery(10, 40), nil, millrace.EveryUpdate()), func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@5")
		d.expect(t, "k[0,10)=a@1 k[0,10)=ab@5")
		d.send("in", "k=c@25")
		d.expect(t, "k[0,30)=abc@25 k[0,20)=ab@10")
		d.send("in", "k=d@3 k=e@40 k=f@39")
		d.expect(t, "k[0,30)=abcd@25 k[40,50)=e@40 k[0,40)=abcd@30 late:k=f@39")
	})
}

func TestCumulatingWindowsDoNoMoreWorkWithMoreSteps(t *testing.T) {
	for _, options := range [][]millrace.WindowOption{nil, {millrace.EveryUpdate()}, {millrace.AllowedLateness(time.Second)}} {
		for _, merges := range []bool{false, true} {
			calls := func(steps int) (n int) {
				counted := func(_, a, b int64) int64 {
					n++
					return a + b
				}
				store := millrace.WindowStore[int64, int64]{Name: "sums"}
				if merges {
					store.Merge = counted
				}
				newRig(t, func(t *millrace.Topology) {
					millrace.ReduceWindows(readNumbers(t, "l"), cumulatingEvery(500, 500*steps), store, counted, options...)
				}).send(8, 1)
				return n
			}
			if few, many := calls(2), calls(10000); few < 3900 || many > few*101/100 {
				t.Errorf("with %d options, 4000 records take %d calls for 2 steps and %d for 10000", len(options), few, many)
			}
		}
	}
}

// gapInValue takes a value such as a12 to have a gap of 12 ms.
func gapInValue(longest int) millrace.DynamicSessions[string] {
	return millrace.DynamicSessions[string]{MaxGap: ms(longest), Gap: func(v string) time.Duration {
		gap, err := strconv.Atoi(v[1:])
		if err != nil {
			panic(err)
		}
		return ms(gap)
	}}
}

func TestDynamicSessions(t *testing.T) {
	everywhere(t, concatenating(gapInValue(50), nil), func(t *testing.T, d *driver) {
		d.send("in", "k=a10@0 k=b1@2 k=c2@10 k=d1@13")
		d.expect(t, "k[0,12)=a10b1c2@12")
		d.send("in", "k=e1@11 k=f3@11 k=g51@14 k=h-1@14 k=i?@14 j=j0@20")
		d.expect(t, "late:k=e1@11 k[11,14)=d1f3@14")
		// This one starts where a session that has closed did, and is another.
		d.send("in", "k=k30@11")
		d.Finish()
		d.expect(t, "j[20,20)=j0@20 k[11,41)=k30@41")
		if failed := d.Counts().Failed; failed != 3 {
			t.Errorf("%d records have failed, want 3", failed)
		}
	})
}

func TestARecordJoinsAnyNumberOfDynamicSessionsOrNone(t *testing.T) {
	topology := millrace.NewTopology()
	topology.SkipFailures()
	store := millrace.WindowStore[string, []string]{Name: "s", Merge: func(_ string, a, b []string) []string { return append(a, b...) }}
	results, _ := millrace.AggregateWindows(millrace.Read(topology, delayed("in", 100)), gapInValue(50), store, func(_ string, all []string, v string) []string {
		if slices.Reverse(all); v[0] == 'x' {
			panic("half-way")
		}
		slices.Reverse(all)
		return append(all, v)
	})
	millrace.Rekey(millrace.Map(results.Updates(), func(_ window, all []string) string { return strings.Join(all, "") }), func(w window, _ string) string { return keyText(w) }).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a1@10 k=b0@11 k=c1@20 k=d1@30 k=e9@40 k=f1@60 k=x50@5 k=g35@5")
		d.Finish()
		d.expect(t, "k[5,49)=a1b0c1d1e9g35@49 k[60,61)=f1@61")
	})
}

func TestRaisingMaxGapTakesTheRecordThatWasRefused(t *testing.T) {
	build := func(longest int) *millrace.Topology {
		topology := millrace.NewTopology()
		counts, _ := millrace.CountWindows(millrace.Read(topology, ordered("in")), gapInValue(longest), millrace.WindowStore[string, int64]{Name: "s"})
		millrace.Rekey(millrace.Map(counts.Updates(), func(_ window, n int64) string { return fmt.Sprint(n) }), func(w window, _ string) string { return keyText(w) }).Write(out)
		return topology
	}
	d := &driver{Driver: millracetest.New(t, build(5), millracetest.Config{})}
	d.send("in", "k=a5@0")
	d.Commit()
	expectError(t, d.Try(func() { d.send("in", "k=b9@1") }), "its session's gap is 9ms, and MaxGap is 5ms; raise that")
	d.Crash()
	d.Upgrade(build(9))
	d.send("in", "k=b9@1")
	d.Finish()
	d.expect(t, "k[0,10)=2@10")
}

// An early pane has the bounds that its session had then. It must not pass for the result of a
// window that has closed, however long the session goes on without another.
func TestAnOutgrownPaneIsNoFinalResult(t *testing.T) {
	suppress := func(t millrace.Table[window, string]) millrace.Table[window, string] {
		return millrace.SuppressUntilClose(t)
	}
	for want, windows := range map[string]millrace.Windows{"k[0,16)=a2b2c2d2e2f2g2h2i2@16": millrace.Sessions{Gap: ms(2)}, "k[0,18)=a2b2c2d2e2f2g2h2i2@18": gapInValue(2)} {
		everywhere(t, concatenating(windows, suppress, millrace.FireEarly(millrace.Trigger{Count: 5})), func(t *testing.T, d *driver) {
			d.send("in", "k=a2@0 k=b2@2 k=c2@4 k=d2@6 k=e2@8 k=f2@10 k=g2@12 k=h2@14 k=i2@16")
			d.Finish()
			if d.expect(t, want); d.Counts().Late > 0 {
				t.Error("an update was late")
			}
		})
	}
}

func TestNewerWindowsAreJoined(t *testing.T) {
	for want, windows := range map[string]millrace.Windows{"k[0,10)=a1+b1@9 k[0,20)=a1+b1@19": cumulatingEvery(10, 20), "k[3,4)=a1+b1@4": gapInValue(9)} {
		topology := millrace.NewTopology()
		side := func(name string) millrace.Table[window, string] {
			results, _ := millrace.ReduceWindows(millrace.Read(topology, ordered(name)), windows, millrace.WindowStore[string, string]{Name: name}, concatenate)
			return results
		}
		joined := millrace.JoinTables(side("l"), side("r"), func(_ window, l, r string) string { return l + "+" + r })
		millrace.Rekey(joined.Updates(), func(w window, _ string) string { return keyText(w) }).Write(out)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("l", "k=a1@3 j=x1@500")
			d.send("r", "k=b1@3")
			d.Finish()
			d.expect(t, want)
		})
	}
}

func TestEditsOfNewerWindowsAreRefused(t *testing.T) {
	for _, edit := range [][2]millrace.Windows{
		{millrace.Weeks{}, millrace.Weeks{FirstDay: time.Monday}},
		{millrace.Months{}, millrace.Months{Location: zoneNamed(t, "Asia/Tokyo")}},
		{millrace.Months{}, millrace.Quarters{}},
		{millrace.Years{}, millrace.Years{FirstMonth: time.July}},
		{cumulatingEvery(10, 40), cumulatingEvery(20, 40)},
		{cumulatingEvery(10, 40), cumulatingEvery(10, 50)},
		{millrace.Sessions{Gap: ms(5)}, gapInValue(5)},
	} {
		d := &driver{Driver: millracetest.New(t, concatenating(edit[0], nil), millracetest.Config{})}
		d.send("in", "k=a1@1")
		expectError(t, d.Try(func() { d.Upgrade(concatenating(edit[1], nil)) }), `store "s" was saved as`)
	}
}

func TestMistakesInNewerWindows(t *testing.T) {
	for want, windows := range map[string]millrace.Windows{
		"FirstDay is 7":               millrace.Weeks{FirstDay: 7},
		"FirstMonth is 13":            millrace.Years{FirstMonth: 13},
		"keep it under 28 days":       millrace.Months{Offset: 28 * 24 * time.Hour},
		"Period is <nil>":             millrace.Cumulating{Step: millrace.Days{}},
		"Step is millrace.Hopping":    millrace.Cumulating{Period: millrace.Days{}, Step: millrace.Hopping{Size: time.Hour, Advance: time.Minute}},
		"is longer than their Period": millrace.Cumulating{Period: millrace.Days{}, Step: millrace.Months{}},
		"MaxGap is 0s":                gapInValue(0),
		"Gap is nil":                  millrace.DynamicSessions[string]{MaxGap: time.Hour},
		"Gap takes a int, but an input has values of type string": millrace.DynamicSessions[int]{Gap: ms, MaxGap: time.Hour},
	} {
		expectMistakes(t, concatenating(windows, nil), want)
	}
}
