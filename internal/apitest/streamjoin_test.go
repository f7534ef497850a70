package apitest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

type textStream = millrace.Stream[string, string]

func plus[L, R any](_ string, l L, r R) string { return fmt.Sprint(l, "+", r) }

// joinOfKind is an inner, left or outer join of two streams.
func joinOfKind(kind string, l, r textStream, before, after int, options ...millrace.Option) (joined, lateLeft, lateRight textStream) {
	within := millrace.Within{Before: ms(before), After: ms(after)}
	switch kind {
	case "inner":
		return millrace.JoinStreams(l, r, within, plus, options...)
	case "left":
		return millrace.LeftJoinStreams(l, r, within, plus, options...)
	}
	return millrace.OuterJoinStreams(l, r, within, plus, options...)
}

var lateLefts, lateRights = topic{Name: "late-left"}, topic{Name: "late-right"}

func streamJoin(kind string, before, after, delay int) *millrace.Topology {
	topology := millrace.NewTopology()
	joined, left, right := joinOfKind(kind, millrace.Read(topology, delayed("l", delay)), millrace.Read(topology, delayed("r", delay)), before, after)
	joined.Write(out)
	left.Write(lateLefts)
	right.Write(lateRights)
	return topology
}

func TestStreamJoinIncludesBothEndsAndKeepsDuplicates(t *testing.T) {
	everywhere(t, streamJoin("inner", 2, 5, 100), func(t *testing.T, d *driver) {
		d.send("r", "k=z@16 k=y@15 k=x@8 k=x@8 k=w@7 j=v@10")
		d.send("l", "k=a@10")
		d.expect(t, "k=a+x@10 k=a+x@10 k=a+y@15")
		d.send("r", "k=p@7 k=q@8 k=r@15 k=s@16")
		d.expect(t, "k=a+q@10 k=a+r@15")
		d.Finish()
		d.expect(t, "")
	})
}

func TestStreamJoinWithANegativeBound(t *testing.T) {
	everywhere(t, streamJoin("outer", -2, 3, 0), func(t *testing.T, d *driver) {
		d.send("l", "k=a@10")
		d.send("r", "k=w@11")
		d.expect(t, "k=none+w@11")
		d.send("r", "k=x@12 k=y@13 k=z@14")
		d.expect(t, "k=a+x@12 k=a+y@13")
		d.send("l", "k=b@13")
		d.expect(t, "k=none+z@14")
	})
}

func TestLeftJoinGivesUpOnlyWhenNoPartnerCanBeOnTime(t *testing.T) {
	everywhere(t, streamJoin("left", 5, 5, 0), func(t *testing.T, d *driver) {
		d.send("l", "k=a@10")
		d.send("r", "k=x@15")
		d.expect(t, "k=a+x@15")
		d.send("l", "m=b@20")
		d.send("r", "z=y@25")
		d.expect(t, "")
		d.send("r", "z=w@26")
		d.expect(t, "m=b+none@20")
		d.send("l", "n=c@20 n=d@21 n=e@1000")
		d.expect(t, "n=c+none@20")
		d.Finish()
		d.expect(t, "n=d+none@21 n=e+none@1000")
	})
}

func TestOuterJoinGivesUpInTimeOrder(t *testing.T) {
	everywhere(t, streamJoin("outer", 0, 0, 100), func(t *testing.T, d *driver) {
		d.send("l", "k=c@3 k=a@1")
		d.send("r", "k=d@4 k=b@2")
		d.Finish()
		// The left input ends first, which settles the right records.
		d.expectSet(t, out, []string{"k=a+none@1", "k=none+b@2", "k=c+none@3", "k=none+d@4"})
	})

	topology := millrace.NewTopology()
	l, r := millrace.Read(topology, delayed("in", 100)).Branch(func(_, v string) bool { return v == "l" })
	joined, _, _ := joinOfKind("outer", l, r, 0, 0)
	joined.Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=l@3 k=r@4 k=r@2 k=l@1 k=l@200")
		d.expect(t, "k=l+none@1 k=none+r@2 k=l+none@3 k=none+r@4")
	})
}

func TestStreamJoinJudgesLatenessByTheRecordsOwnPartition(t *testing.T) {
	cfg := millracetest.Config{SourcePartitions: map[string]int{"l": 2}}
	everywhereWith(t, streamJoin("outer", 100, 100, 5), cfg, func(t *testing.T, d *driver) {
		d.send("r", "k=x@50 k=y@-56")
		d.sendTo("l", 0, "k=a@120 k=b@15 k=c@14")
		d.sendTo("l", 1, "k=d@1")
		d.expect(t, "k=a+x@120 k=b+x@50 k=d+x@50")
		expect(t, d, lateLefts, "k=c@14")
		expect(t, d, lateRights, "k=y@-56")
		if late := d.Counts().Late; late != 2 {
			t.Errorf("%d records are counted late, want 2", late)
		}
	})
}

func TestStreamJoinWithAllowedLateness(t *testing.T) {
	topology := millrace.NewTopology()
	l, r := millrace.Read(topology, ordered("l")), millrace.Read(topology, ordered("r"))
	joined, _, late := joinOfKind("left", l, r, 5, 5, millrace.AllowedLateness(ms(20)))
	joined.Write(out)
	late.Write(lateRights)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("l", "k=a@10 m=b@10")
		d.send("r", "z=z@35 k=x@10 k=y@9")
		d.expect(t, "k=a+x@10")
		expect(t, d, lateRights, "k=y@9")
		d.send("r", "z=z@36")
		d.expect(t, "m=b+none@10")
	})

	topology = millrace.NewTopology()
	millrace.Count(millrace.Read(topology, ordered("l")), millrace.Store[string, int64]{Name: "n"}, millrace.AllowedLateness(ms(1)))
	expectMistakes(t, topology, "only windows and joins")
}

func TestSelfJoinPairsARecordWithItself(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, ordered("in"))
	joined, _, _ := joinOfKind("outer", in, in, 0, 5)
	joined.Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@6 k=c@12")
		d.Finish()
		d.expect(t, "k=a+a@1 k=a+b@6 k=b+b@6 k=c+c@12")
	})
}

func TestJoinedRecordHasTheHeadersOfTheLaterOne(t *testing.T) {
	for _, arrivals := range [][]string{{"l", "r"}, {"r", "l"}} {
		for rightTime, want := range map[int64]string{9: "l", 10: "l", 11: "r"} {
			d := millracetest.New(t, streamJoin("inner", 5, 5, 0), millracetest.Config{})
			for _, name := range arrivals {
				millracetest.InputOf(d, topic{Name: name}).SendRecord(millrace.Record[string, string]{
					Value: millrace.Some(name), Time: at(map[string]int64{"l": 10, "r": rightTime}[name]), Headers: millrace.Headers{}.With("from", name),
				})
				d.Restart()
			}
			if got, _ := millracetest.Records(d, out)[0].Headers.Get("from"); got != want {
				t.Errorf("arriving as %v with the right at %d, the headers are from %q, want %q", arrivals, rightTime, got, want)
			}
		}
	}
}

func TestStreamJoinRefusesStateOfAnotherInterval(t *testing.T) {
	d := millracetest.New(t, streamJoin("inner", 5, 5, 0), millracetest.Config{})
	expectError(t, d.Try(func() { d.Upgrade(streamJoin("inner", 5, 6, 0)) }), "5ms before to 6ms after")
}

func TestStreamJoinMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	l, r := millrace.Read(topology, ordered("l")), millrace.Read(topology, ordered("r"))
	joinOfKind("inner", l, r, -3, 2)
	joinOfKind("left", l, r, 1, 1)
	millrace.JoinStreams(r, l, millrace.Within{After: time.Microsecond}, plus)
	millrace.JoinStreams[string, string, string, string](l, l, millrace.Within{}, nil)
	joinOfKind("outer", l, millrace.Read(topology, topic{Name: "bare"}), 1, 1)
	expectMistakes(t, topology, "is empty", "millrace.Named", "whole milliseconds", "join is nil", `"bare"`)
}
