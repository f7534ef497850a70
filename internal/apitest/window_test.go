package apitest_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// Tests write a window as key[start,end), whether or not it includes its end.

type (
	window      = millrace.Windowed[string]
	windowTable = millrace.Table[window, string]
)

var (
	windowsOut = millrace.Topic[window, string]{Name: "windows"}
	lateEvents = topic{Name: "late"}

	// letters has no Merge, so ReduceWindows adds each record to each window.
	letters = millrace.WindowStore[string, string]{Name: "letters"}
)

func appendText(_, a, b string) string { return a + b }

// spell joins the values of topic "in" in each window, and writes the late ones.
func spell(delay int, windows millrace.Windows, options ...millrace.WindowOption) (*millrace.Topology, windowTable) {
	topology := millrace.NewTopology()
	results, late := millrace.ReduceWindows(millrace.Read(topology, delayed("in", delay)), windows, letters, appendText, options...)
	late.Write(lateEvents)
	return topology, results
}

// play takes pairs of records to send to "in", or "end", and the results to expect.
func (d *driver) play(t *testing.T, steps ...string) {
	t.Helper()
	for i := 0; i < len(steps); i += 2 {
		if steps[i] == "end" {
			d.Finish()
		} else {
			d.send("in", steps[i])
		}
		expect(t, d, windowsOut, steps[i+1])
	}
}

func windowOptions(options ...millrace.WindowOption) []millrace.WindowOption { return options }

func TestWindows(t *testing.T) {
	every := windowOptions(millrace.EveryUpdate())
	for _, test := range []struct {
		name    string
		delay   int
		windows millrace.Windows
		options []millrace.WindowOption
		steps   []string
		late    string
	}{
		{"tumbling", 5, millrace.Tumbling{Size: ms(10)}, nil, []string{
			"A=a@3 A=b@14 A=c@9", "", "B=d@15", "A[0,10)=ac@9", "A=e@8", "", "end", "A[10,20)=b@19 B[10,20)=d@19",
		}, "A=e@8"},
		{"tumbling, every update", 5, millrace.Tumbling{Size: ms(10)}, every, []string{
			"A=a@3 A=b@14 A=c@9 A=d@4 B=e@15 A=f@8", "A[0,10)=a@3 A[10,20)=b@14 A[0,10)=ac@9 A[0,10)=acd@9 B[10,20)=e@15", "end", "",
		}, "A=f@8"},
		{"tumbling, offset, before the epoch", 0, millrace.Tumbling{Size: ms(10), Offset: ms(-7)}, nil, []string{
			"A=a@-8 A=b@-7", "A[-17,-7)=a@-8", "A=c@2 A=d@3", "A[-7,3)=bc@2",
		}, ""},
		{"hopping, every update", 0, millrace.Hopping{Size: ms(10), Advance: ms(4)}, every, []string{
			"A=a@9", "A[0,10)=a@9 A[4,14)=a@9 A[8,18)=a@9", "A=b@10", "A[4,14)=ab@10 A[8,18)=ab@10",
			"A=c@5", "A[4,14)=abc@10", "A=d@3", "",
		}, "A=d@3"},
		{"hopping, offset", 0, millrace.Hopping{Size: ms(10), Advance: ms(5), Offset: ms(1)}, nil, []string{
			"A=a@0 A=b@1", "A[-9,1)=a@0", "end", "A[-4,6)=ab@5 A[1,11)=b@10",
		}, ""},
		{"sliding, every update", 100, millrace.Sliding{Difference: ms(10)}, every, []string{
			"A=a@100", "A[90,100)=a@100", "A=b@105", "A[101,111)=b@105 A[95,105)=ab@105",
			"A=c@102", "A[101,111)=bc@105 A[95,105)=abc@105 A[92,102)=ac@102 A[103,113)=b@105",
		}, ""},
		{"sliding closes only past its end", 0, millrace.Sliding{Difference: ms(10)}, nil, []string{
			"A=a@3 A=b@3", "", "A=c@13", "A[-7,3)=ab@3", "B=d@14", "A[3,13)=abc@13", "end", "A[4,14)=c@14 B[4,14)=d@14",
		}, ""},
		{"sliding counts a late record in its open windows", 0, millrace.Sliding{Difference: ms(10)}, nil, []string{
			"A=a@20 A=b@10 A=c@9", "", "end", "A[10,20)=ab@20 A[11,21)=a@21",
		}, "A=b@10 A=c@9"},
		{"sessions, every update", 20, millrace.Sessions{Gap: ms(5)}, every, []string{
			"A=a@10 A=b@20", "A[10,10)=a@10 A[20,20)=b@20",
			"A=c@15", "A[10,10)=∅@10 A[20,20)=∅@20 A[10,20)=abc@20",
			"A=d@12", "A[10,20)=∅@20 A[10,20)=abcd@20",
			"B=e@46 B=f@46 A=g@20", "B[46,46)=e@46 B[46,46)=ef@46",
		}, "A=g@20"},
		{"sessions", 0, millrace.Sessions{Gap: ms(5)}, nil, []string{
			"A=a@-5 A=b@0 B=c@5", "", "B=d@6", "A[-5,0)=ab@0", "B=e@12", "B[5,6)=cd@6",
		}, ""},
		{"allowed lateness", 2000, millrace.Tumbling{Size: ms(10000)}, windowOptions(millrace.AllowedLateness(ms(3000))), []string{
			"A=a@4000 A=x@11999 A=b@9000", "", "A=y@12000", "A[0,10000)=ab@9999",
			"A=c@500", "A[0,10000)=abc@9999", "A=z@14999 A=d@1", "A[0,10000)=abcd@9999", "A=z@15000 A=e@9999", "",
		}, "A=e@9999"},
		{"earliest", 9, millrace.Tumbling{Size: ms(60)}, windowOptions(millrace.StampEarliest()), []string{
			"A=a@47 A=b@12 A=c@30", "", "end", "A[0,60)=abc@12",
		}, ""},
		{"latest", 9, millrace.Tumbling{Size: ms(60)}, windowOptions(millrace.StampLatest()), []string{
			"A=a@12 A=b@47 A=c@30", "", "end", "A[0,60)=abc@47",
		}, ""},
		{"batches", 100, millrace.Batches{Size: 3}, nil, []string{
			"A=a@5 B=x@6 A=b@2", "", "A=c@4 A=d@9", "A[2,5)=abc@5", "end", "A[9,9)=d@9 B[6,6)=x@6",
		}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology, results := spell(test.delay, test.windows, test.options...)
			results.Write(windowsOut)
			everywhere(t, topology, func(t *testing.T, d *driver) {
				d.play(t, test.steps...)
				expect(t, d, lateEvents, test.late)
				if got, want := d.Counts().Late, len(strings.Fields(test.late)); got != int64(want) {
					t.Errorf("%d records were counted as late, want %d", got, want)
				}
			})
		})
	}
}

// Partition 1 holds the windows open, while partition 0 has passed some of them.
func TestHoppingRecordIsLateForOpenWindows(t *testing.T) {
	for _, store := range []millrace.WindowStore[string, string]{letters, {Name: "merged", Merge: appendText}} {
		topology := millrace.NewTopology()
		results, late := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Hopping{Size: ms(15), Advance: ms(5)}, store, appendText)
		results.Write(windowsOut)
		late.Write(lateEvents)
		everywhereWith(t, topology, millracetest.Config{SourcePartitions: map[string]int{"in": 2}}, func(t *testing.T, d *driver) {
			d.play(t, "A=a@1 B=x@10 A=b@2 B=y@15 A=c@3", "")
			span := func(key string, start int64) window { return window{Key: key, Start: at(start), End: at(start + 15)} }
			want := map[window]string{
				span("A", -10): "a", span("A", -5): "a", span("A", 0): "ab",
				span("B", 0): "x", span("B", 5): "xy", span("B", 10): "xy", span("B", 15): "y",
			}
			if got := millracetest.Windows(d.Driver, store); !maps.Equal(got, want) {
				t.Errorf("the store holds %v, want %v", got, want)
			}
			d.play(t, "end", "A[-10,5)=a@4 A[-5,10)=a@9 A[0,15)=ab@14 B[0,15)=x@14 B[5,20)=xy@19 B[10,25)=xy@24 B[15,30)=y@29")
			expect(t, d, lateEvents, "A=c@3")
		})
	}
}

// Records at 0 and about 20 come through one partition, and a bridge through another.
func TestSessionBoundary(t *testing.T) {
	topology, results := spell(5, millrace.Sessions{Gap: ms(10)})
	results.Write(windowsOut)
	for _, test := range []struct{ name, first, second, want, late string }{
		{"the bridge merges", "A=b@20", "A=c@10", "A[0,20)=abc@20", ""},
		{"a tick early", "A=b@20", "A=c@9", "A[0,9)=ac@9 A[20,20)=b@20", ""},
		{"a tick late", "A=b@20", "A=c@11", "A[0,0)=a@0 A[11,20)=bc@20", ""},
		{"a tick too wide", "A=b@21", "A=c@10", "A[0,10)=ac@10 A[21,21)=b@21", ""},
		{"on its watermark", "A=b@20", "A=x@15 A=c@10", "A[0,20)=abxc@20", ""},
		{"below its watermark, which has closed the first", "A=b@20", "A=x@16 A=c@10", "A[0,0)=a@0 A[10,20)=bxc@20", ""},
		{"over a gap below its watermark", "A=b@20", "A=x@20 A=c@4", "A[0,0)=a@0 A[20,20)=bx@20", "A=c@4"},
	} {
		t.Run(test.name, func(t *testing.T) {
			everywhereWith(t, topology, millracetest.Config{SourcePartitions: map[string]int{"in": 2}}, func(t *testing.T, d *driver) {
				d.send("in", "A=a@0 "+test.first)
				d.sendTo("in", 1, test.second)
				d.play(t, "end", test.want)
				expect(t, d, lateEvents, test.late)
			})
		})
	}
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.play(t, "A=a@0 B=x@15", "", "A=b@10 B=y@25", "", "B=z@26", "A[0,10)=ab@10")
	})
}

func TestDays(t *testing.T) {
	for _, test := range []struct {
		zone           string
		offset         time.Duration
		at, start, end string
	}{
		{"UTC", 0, "1969-12-31T23:59:59Z", "1969-12-31T00:00:00Z", "1970-01-01T00:00:00Z"},
		{"America/New_York", 0, "2024-03-10T12:00:00-04:00", "2024-03-10T00:00:00-05:00", "2024-03-11T00:00:00-04:00"},
		{"America/New_York", 0, "2024-11-03T23:59:59-05:00", "2024-11-03T00:00:00-04:00", "2024-11-04T00:00:00-05:00"},
		{"America/New_York", 0, "2040-12-31T12:00:00-05:00", "2040-12-31T00:00:00-05:00", "2041-01-01T00:00:00-05:00"},
		{"America/New_York", 150 * time.Minute, "2024-03-10T01:59:59-05:00", "2024-03-09T02:30:00-05:00", "2024-03-10T03:00:00-04:00"},
		{"Asia/Kathmandu", 4 * time.Hour, "2024-01-02T03:00:00+05:45", "2024-01-01T04:00:00+05:45", "2024-01-02T04:00:00+05:45"},
		// No midnight.
		{"America/Sao_Paulo", 0, "2018-11-03T23:30:00-03:00", "2018-11-03T00:00:00-03:00", "2018-11-04T01:00:00-02:00"},
		{"America/Sao_Paulo", 0, "2018-11-04T01:00:00-02:00", "2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"},
		// Two midnights.
		{"America/Havana", 0, "2023-11-05T00:30:00-05:00", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		// The clocks go back from 00:01 to the day before.
		{"America/St_Johns", 0, "2006-10-28T23:30:00-03:30", "2006-10-29T00:00:00-02:30", "2006-10-30T00:00:00-03:30"},
		// No 30 December.
		{"Pacific/Apia", 0, "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"Pacific/Apia", 0, "2011-12-31T00:00:00+14:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00"},
	} {
		t.Run(test.zone+" "+test.at, func(t *testing.T) {
			millis := func(text string) int64 {
				parsed, err := time.Parse(time.RFC3339, text)
				if err != nil {
					t.Fatal(err)
				}
				return parsed.UnixMilli()
			}
			zone, err := time.LoadLocation(test.zone)
			if err != nil {
				t.Fatal(err)
			}
			topology, results := spell(0, millrace.Days{Location: zone, Offset: test.offset})
			results.Write(windowsOut)
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{}), restarts: true}
			start, end := millis(test.start), millis(test.end)
			d.play(t,
				fmt.Sprintf("A=a@%d A=b@%d A=c@%d", millis(test.at), start, end-1), "",
				fmt.Sprintf("A=d@%d", end), fmt.Sprintf("A[%d,%d)=abc@%d", start, end, end-1))
		})
	}
}

// showChanges writes each update as old>new.
func showChanges(table windowTable) {
	millrace.Map(millrace.Changes(table), func(_ window, c millrace.Change[string]) string {
		return c.Old.Or("") + ">" + c.New.Or("")
	}).Write(windowsOut)
}

func TestWindowUpdatesCarryOldValues(t *testing.T) {
	topology, results := spell(0, millrace.Sessions{Gap: ms(5)}, millrace.EveryUpdate())
	showChanges(results)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.play(t, "A=a@1 A=b@1 A=c@2", "A[1,1)=>a@1 A[1,1)=a>ab@1 A[1,1)=ab>@1 A[1,2)=>abc@2")
	})
	everywhereWith(t, topology, millracetest.Config{Cache: true}, func(t *testing.T, d *driver) {
		d.play(t, "A=a@1 A=b@2", "")
		d.Commit()
		d.play(t, "", "A[1,2)=>ab@2", "A=c@2 A=d@3 A=e@4 B=x@50", "")
		d.Commit()
		d.play(t, "", "A[1,2)=ab>@2 A[1,4)=>abcde@4 B[50,50)=>x@50")
	})
}

func TestWindowStoreCanOptOutOfTheCache(t *testing.T) {
	topology := millrace.NewTopology()
	store := millrace.WindowStore[string, string]{Name: "letters", NoCache: true}
	results, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Tumbling{Size: ms(10)}, store, appendText, millrace.EveryUpdate())
	showChanges(results)
	everywhereWith(t, topology, millracetest.Config{Cache: true}, func(t *testing.T, d *driver) {
		d.play(t, "A=a@1 A=b@2", "A[0,10)=>a@1 A[0,10)=a>ab@2")
	})
}

func TestFailedRecordLeavesWindowsAlone(t *testing.T) {
	for _, test := range []struct {
		windows millrace.Windows
		want    string
	}{
		{millrace.Hopping{Size: ms(20), Advance: ms(10)}, "A[-10,10)=ab@9 A[0,20)=ab@19"},
		{millrace.Sliding{Difference: ms(5)}, "A[-5,0)=a@0 A[3,8)=b@8"},
		{millrace.Sessions{Gap: ms(5)}, "A[0,0)=a@0 A[8,8)=b@8"},
		{millrace.Batches{Size: 3}, "A[0,8)=ab@8"},
	} {
		topology := millrace.NewTopology()
		topology.SkipFailures()
		store := millrace.WindowStore[string, string]{Name: "letters", Merge: appendText}
		results, _ := millrace.AggregateWindows(millrace.Read(topology, delayed("in", 10)), test.windows, store, func(_, acc, v string) string {
			if v == "bad" {
				panic(v)
			}
			return acc + v
		})
		results.Write(windowsOut)
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.play(t, "A=a@0 A=b@8 A=bad@4 B=bad@4", "", "end", test.want)
			if failed := d.Counts().Failed; failed != 2 {
				t.Errorf("%d records failed, want 2", failed)
			}
		})
	}
}

func TestWindowMistakes(t *testing.T) {
	tumbling, count := millrace.Tumbling{Size: ms(10)}, millrace.Trigger{Count: 1}
	for _, test := range []struct {
		windows millrace.Windows
		options []millrace.WindowOption
		want    string
	}{
		{nil, nil, "the windows are nil"},
		{millrace.Hopping{Size: ms(5)}, nil, "Advance is 0s"},
		{millrace.Hopping{Size: ms(5), Advance: ms(6)}, nil, "would be lost"},
		{millrace.Tumbling{Size: ms(5), Offset: time.Microsecond}, nil, "whole milliseconds"},
		{millrace.Sliding{Difference: -ms(1)}, nil, "Difference is -1ms"},
		{millrace.Sessions{Gap: -ms(1)}, nil, "Gap is -1ms"},
		{millrace.Batches{}, nil, "Size is 0"},
		{millrace.Batches{Size: 1}, windowOptions(millrace.EveryUpdate()), "a batch has one result"},
		{millrace.ProcessingTime{Of: millrace.Batches{Size: 1}}, nil, "do not depend on a clock"},
		{millrace.ProcessingTime{Of: tumbling}, windowOptions(millrace.AllowedLateness(ms(1))), "no record is late"},
		{tumbling, windowOptions(millrace.EveryUpdate(), millrace.FireEarly(count)), "EveryUpdate takes no trigger"},
		{tumbling, windowOptions(millrace.FireLate(count)), "add AllowedLateness"},
		{tumbling, windowOptions(millrace.FireEarly(millrace.Trigger{})), "give it a Count or a Delay"},
	} {
		topology, _ := spell(0, test.windows, test.options...)
		expectMistakes(t, topology, test.want)
	}

	topology := millrace.NewTopology()
	millrace.AggregateWindows(millrace.Read(topology, ordered("in")), millrace.Sessions{Gap: ms(1)}, letters, appendText)
	expectMistakes(t, topology, "has no Merge")
}

func TestReduceMergesSessionsHoweverTheyAreGiven(t *testing.T) {
	sessions := millrace.Sessions{Gap: ms(1)}
	for _, windows := range []millrace.Windows{&sessions, millrace.ProcessingTime{Of: &sessions}, &millrace.ProcessingTime{Of: sessions}} {
		topology, _ := spell(0, windows)
		if err := topology.Validate(); err != nil {
			t.Errorf("%T: %v", windows, err)
		}
	}
}

func TestWindowStateRefusesOtherWindows(t *testing.T) {
	topology, _ := spell(0, millrace.Sessions{Gap: ms(5)})
	edited, _ := spell(0, millrace.Sessions{Gap: ms(6)})
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "A=a@1")
	if err := d.Try(func() { d.Upgrade(edited) }); err == nil || !strings.Contains(err.Error(), "gap of 5ms") {
		t.Errorf("the upgrade gave %v, want an error that names the saved gap", err)
	}
}
