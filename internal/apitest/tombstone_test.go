package apitest_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestATombstoneUnderComputedKeys(t *testing.T) {
	in := topic{Name: "in", Key: func(v string) string { return v[:1] }}
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, in, millrace.Store[string, string]{Name: "rows"}).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=a1@1 a=∅@2 other=b1@3")
		d.expect(t, "a=a1@1 a=∅@2 b=b1@3")
		expectError(t, d.Try(func() { d.send("in", "other=∅@4") }), "KeyFrom")
	})
}

func TestKeyFromCannotBeWritten(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.Read(topology, ordered("in")).Write(topic{Name: "out", KeyCodec: millrace.KeyFrom(codec.JSON[string](), strings.ToLower)})
	expectMistakes(t, topology, "can only be read")
}

// timedByValue returns a topic whose values are their event times.
func timedByValue(watermark millrace.Watermark[string, string]) topic {
	return topic{Name: "in", Watermark: watermark, Time: func(v string) time.Time {
		millis, _ := strconv.ParseInt(v, 10, 64)
		return at(millis)
	}}
}

func TestATombstonesStampClosesNoWindow(t *testing.T) {
	for name, watermark := range map[string]millrace.AnyWatermark{"fixed": millrace.InOrder(), "adaptive": millrace.AdaptiveDelay(0.5, ms(1))} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			counts, _ := millrace.CountWindows(millrace.Read(topology, timedByValue(watermark)), millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, int64]{Name: "counts"})
			results := millrace.Topic[millrace.Windowed[string], int64]{Name: "counts"}
			counts.Write(results)
			everywhere(t, topology, func(t *testing.T, d *driver) {
				d.send("in", "a=∅@9000 a=1@0 a=11@0 a=∅@9000 a=21@0 a=31@0")
				d.Finish()
				if got := millracetest.Values(d.Driver, results); len(got) != 4 {
					t.Errorf("the windows count %v, want four of 1", got)
				}
			})
		})
	}
}

func TestATombstoneDeletesAVersionAndExpiresNoOther(t *testing.T) {
	topology := millrace.NewTopology()
	rows := millrace.VersionedStore[string, string]{Name: "rows", History: ms(100)}
	millrace.ReadTable(topology, timedByValue(millrace.AnyWatermark{}), rows).Write(out)
	everywhereWith(t, topology, millracetest.Config{SourcePartitions: map[string]int{"in": 3}}, func(t *testing.T, d *driver) {
		d.send("in", "a=10@0 b=20@0 a=∅@9000 c=15@0 a=30@0")
		d.expect(t, "a=10@10 b=20@20 a=∅@20 c=15@15 a=30@30")

		// These partitions have no time yet, or one behind the row and the history.
		d.sendTo("in", 1, "a=∅@9000")
		d.expect(t, "a=∅@30")
		d.sendTo("in", 2, "d=1@0")
		d.send("in", "b=500@0")
		d.sendTo("in", 2, "b=∅@2 d=∅@2")
		for key, want := range map[string]bool{"a": false, "b": false, "c": true, "d": false} {
			if got := millracetest.AsOf(d.Driver, rows, key, at(1000)); got.Present != want {
				t.Errorf("the row of %s is %v", key, got)
			}
		}
	})
}

func TestATombstonesStampReleasesNothing(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, timedByValue(millrace.AnyWatermark{}), millrace.Store[string, string]{Name: "rows"})
	millrace.Suppress(table, millrace.Suppression{For: ms(100)}).Write(out)
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "z=∅@9000 a=1@0 b=2@0 b=∅@9000 a=3@0")
	d.expect(t, "")
	d.send("in", "c=101@0")
	d.expect(t, "a=3@3")
}

func TestTimedDeletesKeepTheirTimes(t *testing.T) {
	in, topology := timedByValue(millrace.AnyWatermark{}), millrace.NewTopology()
	in.TimedDeletes = true
	millrace.ReadTable(topology, in, millrace.Store[string, string]{Name: "rows"}).Write(out)
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "a=1@0 a=∅@7")
	d.expect(t, "a=1@1 a=∅@7")
}

func TestARecordWithNoTimeGetsItsPartitions(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.Read(topology, delayed("in", 5)).Write(out)
	everywhereWith(t, topology, millracetest.Config{Now: at(9000), SourcePartitions: map[string]int{"in": 2}}, func(t *testing.T, d *driver) {
		in := millracetest.InputOf(d.Driver, delayed("in", 5))
		d.send("in", "a=x@20 a=y@18")
		in.Put("a", "none", time.Time{})
		in.Partition(1).Put("b", "none", time.Time{})
		d.expect(t, "a=x@20 a=y@18 a=none@20 b=none@9000")
	})
}
