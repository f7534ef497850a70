package apitest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func idling(name string) topic {
	return topic{Name: name, Watermark: millrace.InOrder(), IdleAfter: time.Second}
}

func TestEveryOrderOfGoingIdleOrEndingGivesOneWatermark(t *testing.T) {
	type place struct {
		topic     string
		partition int
		time      int64
	}
	places := []place{{"a", 0, 40}, {"a", 1, 100}, {"b", 0, 70}}
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		for ends := -1; ends < len(places); ends++ {
			cfg := millracetest.Config{Partitions: 2, SourcePartitions: map[string]int{"a": 2}}
			d := &driver{Driver: millracetest.New(t, tensOf(idling("a"), idling("b")), cfg)}
			for _, i := range order {
				p := places[i]
				d.sendTo(p.topic, p.partition, fmt.Sprint("k=v@", p.time))
				d.Sleep(ms(100))
			}
			expectWatermark(t, d.Driver, 40)
			d.Sleep(ms(600))
			for _, i := range order {
				if p := places[i]; i == ends {
					millracetest.InputOf(d.Driver, topic{Name: p.topic}).Partition(p.partition).End()
				}
				d.Sleep(ms(100))
			}
			expectWatermark(t, d.Driver, 100)

			// Each that wakes is waited for again, but takes nothing back.
			var awake []place
			for _, i := range order {
				if p := places[i]; i != ends {
					awake = append(awake, p)
					d.sendTo(p.topic, p.partition, "k=v@60")
					expectWatermark(t, d.Driver, 100)
				}
			}
			for n, p := range awake {
				expectWatermark(t, d.Driver, 100)
				d.sendTo(p.topic, p.partition, fmt.Sprint("k=v@", 130-10*n))
			}
			expectWatermark(t, d.Driver, int64(140-10*len(awake)))
		}
	}
}

func TestIdlenessCrossesShufflesAndJoins(t *testing.T) {
	topology := millrace.NewTopology()
	rates := millrace.ReadTable(topology, idling("rates"), millrace.VersionedStore[string, string]{Name: "rates", History: time.Hour})
	joined := millrace.JoinTable(millrace.Read(topology, ordered("orders")), rates,
		func(_, order, rate string) string { return order + rate }, millrace.Waiting())
	side := millrace.ToTable(millrace.Read(topology, idling("side")), millrace.Store[string, string]{Name: "side"}).Updates()
	writeTens(millrace.Rekey(joined.Merge(side), func(string, string) string { return "all" }), "tens")
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Partitions: 3})}
	d.send("rates", "k=r@1")
	d.send("orders", "k=a@5 k=b@15")
	d.Sleep(ms(999))
	d.expect(t, "")
	d.Sleep(ms(1))
	d.expect(t, "all=ar@9")
	d.send("orders", "k=c@25")
	d.expect(t, "all=br@19")
}

// The short way round hears first that the source has woken, and must not go on
// without the long way.
func TestWakingSourceIsWaitedForOnEveryRoute(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, idling("in"))
	far := in
	for _, store := range []string{"one", "two"} {
		far = millrace.ToTable(millrace.Rekey(far, func(k, _ string) string { return k }), millrace.Store[string, string]{Name: store}).Updates()
	}
	tens, _ := millrace.ReduceWindows(far, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "first"},
		func(_, list, v string) string { return list + v })
	results := millrace.Rekey(tens.Updates(), func(millrace.Windowed[string], string) string { return "far" })
	writeTens(in.Merge(results), "second")
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Partitions: 3}), anyOrder: true}
	d.send("in", "k=a@1")
	d.Sleep(time.Hour)
	d.send("in", "k=b@50")
	d.expect(t, "k=a@9 far=a@9")
	expect(t, d, lateOut, "")
}

func TestClockIsFollowedOnlyWhenAllInputsAreQuiet(t *testing.T) {
	a := idling("a")
	a.FollowClock = true
	d := &driver{Driver: millracetest.New(t, tensOf(a, idling("b")), millracetest.Config{Partitions: 2})}
	d.send("a", "k=a@5")
	for range 5 {
		d.send("b", "k=b@5")
		d.Sleep(ms(900))
		expectWatermark(t, d.Driver, 5)
	}
	d.Sleep(ms(100))
	d.expect(t, "k=abbbbb@9")
	for i := range int64(3) {
		expectWatermark(t, d.Driver, 1005+500*i)
		d.Sleep(ms(500))
	}
	d.Restart()
	d.send("a", "k=late@2400")
	expect(t, d, lateOut, "k=late@2400")
	d.Sleep(time.Second)
	expectWatermark(t, d.Driver, 3505)
}

func TestStatusFollowsAHoldToItsRootAndWarnsOnce(t *testing.T) {
	topology := millrace.NewTopology()
	joined, _, _ := millrace.LeftJoinStreams(millrace.Read(topology, ordered("left")), millrace.Read(topology, ordered("right")),
		millrace.Within{After: ms(100)}, func(_, l string, _ millrace.Optional[string]) string { return l })
	writeTens(millrace.Rekey(joined, func(_, v string) string { return v }), "tens")
	cfg, log := logged(millracetest.Config{Partitions: 2})
	d := &driver{Driver: millracetest.New(t, topology, cfg)}
	d.send("left", "k=a@5 k=b@60")
	d.send("right", "other=c@50")
	expectChain := func(want string) {
		t.Helper()
		var got string
		for _, cause := range lastStage(d.Driver).HeldBy {
			got += fmt.Sprint(cause.Kind, cause.Topic, " ")
		}
		if got != want {
			t.Fatalf("the chain is %q, want %q\n%v", got, want, d.Status())
		}
	}
	expectWatermark(t, d.Driver, -40)
	expectChain("upstream hold ")
	d.Sleep(59 * time.Second)
	expectChain("upstream hold upstream partitionright ")
	expectLog(t, log, 0)
	d.Sleep(time.Second)
	d.Sleep(time.Hour)
	expectLog(t, log, 1, `input \"right\", partition 0`, "IdleAfter")

	d.send("right", "other=c@500")
	d.Sleep(time.Second)
	d.Sleep(time.Minute)
	expectLog(t, log, 2, `input \"left\"`)
	d.Finish()
	if stage := lastStage(d.Driver); !stage.Output.Ended || stage.HeldBy != nil {
		t.Errorf("a finished job is held:\n%v", d.Status())
	}
}
