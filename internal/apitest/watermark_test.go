package apitest_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var lateOut = topic{Name: "late"}

// tensOf lists the values of its merged topics in windows of 10 ms.
func tensOf(topics ...topic) *millrace.Topology {
	topology := millrace.NewTopology()
	all := millrace.Read(topology, topics[0])
	for _, other := range topics[1:] {
		all = all.Merge(millrace.Read(topology, other))
	}
	writeTens(all, "tens")
	return topology
}

func writeTens(s millrace.Stream[string, string], store string) {
	lists, late := millrace.ReduceWindows(s, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: store},
		func(_, list, v string) string { return list + v })
	millrace.Rekey(lists.Updates(), func(w millrace.Windowed[string], _ string) string { return w.Key }).Write(out)
	late.Write(lateOut)
}

func lastStage(d *millracetest.Driver) millrace.StageStatus {
	stages := d.Status().Stages
	return stages[len(stages)-1]
}

func expectWatermark(t *testing.T, d *millracetest.Driver, want int64) {
	t.Helper()
	if got := lastStage(d).Output; !got.Time.Equal(at(want)) {
		t.Fatalf("the watermark is %v, want %v\n%v", got, at(want), d.Status())
	}
}

func logged(cfg millracetest.Config) (millracetest.Config, *strings.Builder) {
	log := new(strings.Builder)
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	return cfg, log
}

func expectLog(t *testing.T, log *strings.Builder, lines int, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "") {
		if strings.Count(log.String(), "\n") != lines || !strings.Contains(log.String(), text) {
			t.Fatalf("the log is\n%swant %d lines, with %q", log, lines, text)
		}
	}
}

var markers = millrace.Markers(func(_, v string) millrace.Optional[time.Time] {
	var millis int64
	if v == "boom" {
		panic(v)
	} else if _, err := fmt.Sscanf(v, "upto%d", &millis); err != nil {
		return millrace.Optional[time.Time]{}
	}
	return millrace.Some(at(millis))
})

// thirdLast claims the time of the record before the one before the last.
var thirdLast = millrace.CustomWatermark(func(recent *[]time.Time, _, _ string, at time.Time) millrace.Optional[time.Time] {
	if *recent = append(*recent, at); len(*recent) < 3 {
		return millrace.Optional[time.Time]{}
	}
	claim := (*recent)[0]
	*recent = (*recent)[1:]
	return millrace.Some(claim)
})

func TestMarkersMoveTheWatermark(t *testing.T) {
	everywhere(t, tensOf(topic{Name: "in", Watermark: markers}), func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@95 k=c@2 m=upto9999999999999@100")
		d.expect(t, "")
		d.send("in", "m=upto10@100 m=upto5@100 k=d@3")
		d.expect(t, "k=ac@9")
		expect(t, d, lateOut, "k=d@3")
		if ahead := d.Counts().Ahead; ahead != 1 {
			t.Errorf("%d records are ahead, want the marker from the future", ahead)
		}
		if err := d.Try(func() { d.send("in", "k=boom@20") }); err == nil || !strings.Contains(err.Error(), "offset 7") {
			t.Errorf("a panic in the function gave %v", err)
		}
	})
}

func TestCustomWatermarkKeepsItsState(t *testing.T) {
	everywhere(t, tensOf(topic{Name: "in", Watermark: thirdLast}), func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@11 k=c@21")
		d.expect(t, "")
		d.send("in", "k=d@31")
		d.expect(t, "k=a@9")
		expectWatermark(t, d.Driver, 11)
	})
}

func TestIngressTimeIsTheWallClock(t *testing.T) {
	everywhereWith(t, tensOf(topic{Name: "in", Watermark: millrace.IngressTime()}), millracetest.Config{Now: at(1000)}, func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=b@9999999999")
		d.Sleep(ms(9))
		d.send("in", "k=c@5")
		d.expect(t, "")
		d.Sleep(ms(1))
		d.expect(t, "k=abc@1009")
	})
}

func TestChangingTheKindOfWatermarkNeverMovesItBack(t *testing.T) {
	otherState := millrace.CustomWatermark(func(*int, string, string, time.Time) (none millrace.Optional[time.Time]) { return none })
	kinds := []millrace.Watermark[string, string]{
		millrace.InOrder(), millrace.MaxDelay(ms(50)), millrace.AdaptiveDelay(0.5, ms(20)), markers, thirdLast, otherState,
	}
	for i, from := range kinds {
		for j, to := range kinds {
			d := &driver{Driver: millracetest.New(t, tensOf(topic{Name: "in", Watermark: from}), millracetest.Config{})}
			d.send("in", "k=upto80@100 k=a@101 k=b@102 k=future@9999999999999")
			before := d.Status().Stages[0].Output
			d.Upgrade(tensOf(topic{Name: "in", Watermark: to}))
			d.send("in", "k=a@1 k=b@2 k=c@3")
			if after := d.Status().Stages[0].Output; after.Time.Before(before.Time) || after.Time.After(at(102)) {
				t.Errorf("from kind %d to kind %d, the watermark went from %v to %v", i, j, before, after)
			}
		}
	}
}

func TestAdaptiveDelayLearnsFromTheRecordsAlone(t *testing.T) {
	const phase = 12_000
	learn := func(restartEvery int) (delays []int64, watermarks string) {
		in := topic{Name: "in", Watermark: millrace.AdaptiveDelay(0.95, time.Minute)}
		topology := millrace.NewTopology()
		millrace.Read(topology, in)
		d, random := millracetest.New(t, topology, millracetest.Config{}), rand.New(rand.NewPCG(1, 2))
		var behind int64
		for i := range 3 * phase {
			// Records come up to a second out of order, and later up to a tenth.
			spread := []int{1000, 100, 100}[i/phase]
			millracetest.InputOf(d, in).Put("k", "", at(int64(100_000+i-random.IntN(spread))))
			if i%1000 == 999 {
				p := d.Status().Stages[0].Partitions[0]
				watermarks += p.Watermark.String()
				if behind = p.Behind; i%phase == phase-1 {
					delays = append(delays, int64(100_000+i)-p.Watermark.Time.UnixMilli())
				}
			}
			if i == phase-1 && restartEvery > phase && (behind > phase/20 || behind == 0) {
				t.Errorf("%d of %d records were behind, want a few, and at most 5%%", behind, phase)
			}
			if i%restartEvery == restartEvery-1 {
				d.Restart()
			}
		}
		return delays, watermarks
	}
	delays, watermarks := learn(4 * phase)
	if delays[0] < 850 || delays[0] > 1200 || delays[2] < 85 || delays[2] > 130 {
		t.Errorf("the delays were %v, want about 950 at first and 95 at last", delays)
	}
	if _, again := learn(777); again != watermarks {
		t.Errorf("restarts changed the watermarks")
	}
}

func TestRecordsOutOfOrderAreReported(t *testing.T) {
	cfg, log := logged(millracetest.Config{})
	d := &driver{Driver: millracetest.New(t, tensOf(ordered("in")), cfg)}
	d.send("in", "k=a@1005 k=a@1005 k=b@1004 k=c@1002 k=d@1002 k=e@5")
	expectLog(t, log, 1, "InOrder", "partition 0, offset 2")
	status := d.Status()
	p := status.Stages[0].Partitions[0]
	want := millrace.Lateness{{UpTo: ms(1), Records: 1}, {UpTo: ms(3), Records: 2}, {UpTo: ms(1023), Records: 1}}
	if p.Behind != 4 || !reflect.DeepEqual(p.Lateness, want) || p.Lateness.Covering(0.75) != ms(3) || status.Stages[1].Operators[0].Late != 1 {
		t.Errorf("the status is %+v", status.Stages)
	}
	var again millrace.Status
	if data, err := json.Marshal(status); err != nil || json.Unmarshal(data, &again) != nil || !reflect.DeepEqual(again, status) {
		t.Errorf("the status does not survive JSON: %v\n%s", err, data)
	}
}

func TestWatermarkMistakes(t *testing.T) {
	ofNumbers := millrace.Markers(func(string, int64) (none millrace.Optional[time.Time]) { return none })
	for text, in := range map[string]topic{
		"between 0 and 1":   {Watermark: millrace.AdaptiveDelay(99, time.Second)},
		"limit":             {Watermark: millrace.AdaptiveDelay(0.99, 0)},
		"is nil":            {Watermark: millrace.Markers[string, string](nil)},
		"other types":       {Watermark: millrace.Watermark[string, string](ofNumbers)},
		"remove its Time":   {Watermark: millrace.IngressTime(), IdleAfter: time.Second},
		"has no Watermark":  {IdleAfter: time.Second},
		"without IdleAfter": {Watermark: millrace.InOrder(), FollowClock: true},
		"at least 0s":       {Watermark: millrace.InOrder(), IdleAfter: -time.Second},
	} {
		in.Name = "in"
		topology := millrace.NewTopology()
		millrace.Read(topology, in)
		expectMistakes(t, topology, text)
	}
	if reflect.TypeOf(ofNumbers).AssignableTo(reflect.TypeOf(topic{}.Watermark)) {
		t.Error("a Watermark of other types compiles")
	}
}
