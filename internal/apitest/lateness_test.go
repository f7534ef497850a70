package apitest_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var tensOut = millrace.Topic[millrace.Windowed[string], int64]{Name: "counts-by-tens"}

// countByTens writes counts over windows of 10 ms to tensOut, and late records to out.
func countByTens(s millrace.Stream[string, string]) {
	counts, late := millrace.CountWindows(s, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, int64]{Name: "by-tens"})
	counts.Write(tensOut)
	late.Write(out)
}

func countsOfTens(in topic) *millrace.Topology {
	topology := millrace.NewTopology()
	countByTens(millrace.Read(topology, in))
	return topology
}

var twoInputPartitions = millracetest.Config{SourcePartitions: map[string]int{"in": 2}}

func TestWindowClosesWhenTheWatermarkReachesItsEndAndStaysClosed(t *testing.T) {
	everywhere(t, countsOfTens(delayed("in", 5)), func(t *testing.T, d *driver) {
		d.send("in", "a=x@-1 a=x@3 b=x@14 a=x@9")
		expect(t, d, tensOut, "a[-10,0)=1@-1")
		d.send("in", "b=x@15")
		expect(t, d, tensOut, "a[0,10)=2@9")
		d.Restart()
		d.send("in", "a=late@9 a=x@10")
		d.Restart()
		expect(t, d, tensOut, "")
		d.Finish()
		d.Restart()
		expect(t, d, tensOut, "a[10,20)=1@19 b[10,20)=2@19")
		if d.expect(t, "a=late@9"); d.Counts().Late != 1 {
			t.Errorf("the counts are %+v", d.Counts())
		}
	})
}

func TestSlowestPartitionHoldsWindowsButEachJudgesItsOwnRecords(t *testing.T) {
	everywhereWith(t, countsOfTens(ordered("in")), twoInputPartitions, func(t *testing.T, d *driver) {
		d.sendTo("in", 0, "k=x@1 k=x@25 k=late@2")
		d.sendTo("in", 1, "k=x@3")
		d.expect(t, "k=late@2")
		expect(t, d, tensOut, "")
		d.sendTo("in", 1, "k=x@12")
		expect(t, d, tensOut, "k[0,10)=2@9")
		millracetest.InputOf(d.Driver, topic{Name: "in"}).Partition(1).End()
		expect(t, d, tensOut, "k[10,20)=1@19")
	})
}

func TestRecordCarriesItsWatermarkThroughAWaitingJoinAndShuffles(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, ordered("table"), lastTenMillis)
	joined := millrace.LeftJoinTable(millrace.Read(topology, ordered("in")), table, pair, millrace.Waiting())
	countByTens(millrace.Rekey(joined, func(_, _ string) string { return "all" }))

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=x@1 b=x@8 c=x@30 d=late@2")
		d.send("table", "z=z@5")
		expect(t, d, tensOut, "")
		d.send("table", "z=z@9")
		expect(t, d, tensOut, "all[0,10)=2@9")
		d.expect(t, "all=late+none@2")
	})
}

func TestImmediateJoinPassesOnOnlyTheStreamsWatermark(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, topic{Name: "table"}, millrace.Store[string, string]{Name: "table"})
	countByTens(millrace.LeftJoinTable(millrace.Read(topology, ordered("in")), table, pair))

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=x@1 k=x@10")
		expect(t, d, tensOut, "k[0,10)=1@9")
	})
}

func TestResultsOfAWindowAreOnTimeForTheNext(t *testing.T) {
	topology := millrace.NewTopology()
	fives, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Tumbling{Size: ms(5)}, millrace.WindowStore[string, string]{Name: "fives"}, addDigits)
	countByTens(millrace.Rekey(fives.Updates(), func(millrace.Windowed[string], string) string { return "all" }))

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=1@1 b=1@2 a=1@7 a=1@500")
		expect(t, d, tensOut, "all[0,10)=3@9")
		d.expect(t, "")
	})
}

func TestRecordFromTheFutureMovesNoWatermark(t *testing.T) {
	var logged bytes.Buffer
	cfg := millracetest.Config{Now: at(0), Logger: slog.New(slog.NewTextHandler(&logged, nil))}
	everywhereWith(t, countsOfTens(ordered("in")), cfg, func(t *testing.T, d *driver) {
		logged.Reset()
		d.send("in", "k=x@1 k=x@3600001 k=x@2")
		d.Restart()
		d.send("in", "k=x@3 k=x@3600000")
		expect(t, d, tensOut, "k[0,10)=3@9")
		d.Finish()
		expect(t, d, tensOut, "k[3600000,3600010)=2@3600009")
		if counts := d.Counts(); counts.Ahead != 1 || counts.Late != 0 || !strings.Contains(logged.String(), "offset 1") {
			t.Errorf("the counts are %+v, and the log is %q", counts, &logged)
		}
	})
}

func TestReplaysAgreeHoweverPartitionsInterleave(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, ordered("table"), lastTenMillis)
	joined := millrace.LeftJoinTable(millrace.Read(topology, delayed("in", 4)), table, pair, millrace.Waiting())
	countByTens(millrace.Rekey(joined, func(_, v string) string { return v }))

	random := rand.New(rand.NewPCG(3, 3))
	var partitions [3][]string
	for i := range 300 {
		partitions[i%3] = append(partitions[i%3], fmt.Sprintf("%d=%d@%d", random.IntN(4), random.IntN(2), i+random.IntN(14)))
	}
	for i := range partitions[2] {
		partitions[2][i] = fmt.Sprintf("%d=%d@%d", random.IntN(4), random.IntN(3), 3*i)
	}

	var first []string
	for run := range 6 {
		cfg := twoInputPartitions
		cfg.Partitions, cfg.Backend, cfg.MemoryBytes = 1+run%3, millrace.Backend(run%2), 1
		d := &driver{Driver: millracetest.New(t, topology, cfg)}
		var next, committed [3]int
		for next != [3]int{100, 100, 100} {
			p := random.IntN(3)
			end := min(100, next[p]+random.IntN(1+10*run)+1)
			d.sendTo([]string{"in", "in", "table"}[p], p%2, strings.Join(partitions[p][next[p]:end], " "))
			switch next[p] = end; random.IntN(3 + 60/(1+10*run)) {
			case 0:
				d.Commit()
				committed = next
			case 1:
				d.Crash()
				next = committed
			}
		}
		d.Finish()
		var got []string
		for _, r := range millracetest.Records(d.Driver, tensOut) {
			got = append(got, fmt.Sprint(r))
		}
		late := millracetest.Records(d.Driver, out)
		for _, r := range late {
			got = append(got, fmt.Sprint(r))
		}
		if slices.Sort(got); run == 0 {
			first = got
		}
		if len(late) == 0 || !slices.Equal(got, first) {
			t.Fatalf("run %d has %d results, %d of them late, that differ from the first's %d", run, len(got), len(late), len(first))
		}
	}
}
