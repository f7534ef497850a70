package kafka_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// windowing writes the sums of windows of 100 ms, and the late records as "late".
func windowing(in, out topic, route func(stream) stream) *millrace.Topology {
	t := millrace.NewTopology()
	if in.Watermark = millrace.InOrder(); route == nil {
		route = shuffled
	}
	sums, late := millrace.ReduceWindows(route(millrace.Read(t, in)), millrace.Tumbling{Size: 100 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
	named(sums).Write(out)
	millrace.Rekey(late, func(string, int64) string { return "late" }).Write(out)
	return t
}

func inPlace(s stream) stream { return s }

// keyIn returns a key that belongs in a partition of so many.
func keyIn(partition int32, partitions int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); kafkatest.Partition([]byte(key), partitions) == partition {
			return key
		}
	}
}

func routes(t *testing.T, test func(r *rig, route func(stream) stream)) {
	t.Parallel()
	t.Run("in place", func(t *testing.T) { test(newRig(t), inPlace) })
	t.Run("shuffled", func(t *testing.T) { test(newRig(t), shuffled) })
}

func TestAWindowWaitsForEveryPartitionAndSaysWhich(t *testing.T) {
	routes(t, func(r *rig, route func(stream) stream) {
		in, out := r.topic("in", 2), r.topic("out", 1)
		a, b := keyIn(0, 2), keyIn(1, 2)
		r.send(in, event{a, 1, 10}, event{a, 1, 500}, event{b, 2, 20})
		app := r.start(windowing(in, out, route), r.config())
		r.Await("the status to name the partition", func() bool {
			stages := app.Status().Stages
			return app.Stats().Read == 3 && strings.Contains(fmt.Sprint(stages[len(stages)-1].HeldBy), "partition 1, which has had nothing to read")
		})
		r.send(in, event{b, 2, 30}, event{b, 2, 100})
		r.awaitLines(out, a+"@0=1", b+"@0=4")
	})
}

func TestAnIdlePartitionIsPassedOverAndRejoins(t *testing.T) {
	routes(t, func(r *rig, route func(stream) stream) {
		in, out := r.topic("in", 4), r.topic("out", 1) // The last partition never has a record.
		in.IdleAfter = 300 * time.Millisecond
		a, b, c := keyIn(0, 4), keyIn(1, 4), keyIn(2, 4)
		r.send(in, event{a, 1, 10}, event{a, 1, 150}, event{b, 2, 20}, event{b, 2, 160}, event{c, 5, 25})
		r.start(windowing(in, out, route), r.config())
		r.start(windowing(in, out, route), r.config())
		r.awaitLines(out, a+"@0=1", b+"@0=2", c+"@0=5")
		r.send(in, event{c, 7, 30}, event{c, 3, 170}, event{c, 3, 250})
		r.awaitLines(out, a+"@0=1", b+"@0=2", c+"@0=5", "late=7", a+"@100=1", b+"@100=2", c+"@100=3")
	})
}

func TestTheLastWindowOfAQuietInputFollowsTheClock(t *testing.T) {
	routes(t, func(r *rig, route func(stream) stream) {
		in, out := r.topic("in", 2), r.topic("out", 1)
		in.IdleAfter, in.FollowClock = 200*time.Millisecond, true
		r.send(in, event{"a", 1, 10}, event{"a", 1, 20}, event{"a", 1, 30}, event{"a", 1, 40})
		r.start(windowing(in, out, route), r.config())
		r.awaitLines(out, "a@0=4")
	})
}

func TestAClosedWindowStaysClosedAfterARestart(t *testing.T) {
	routes(t, func(r *rig, route func(stream) stream) {
		in, out := r.topic("in", 1, "message.timestamp.after.max.ms=9223372036854775807"), r.topic("out", 1)
		tomorrow := time.Now().Add(24*time.Hour).UnixMilli() - epoch
		r.send(in, event{"a", 1, 10}, event{"a", 9, tomorrow}, event{"a", 1, 20}, event{"a", 1, 150})
		app := r.start(windowing(in, out, route), r.config())
		r.awaitLines(out, "a@0=2")
		if app.stop(); app.Stats().Ahead != 1 {
			r.t.Errorf("%+v", app.Stats())
		}
		r.send(in, event{"a", 5, 30}, event{"a", 1, 160}, event{"a", 1, 200})
		r.start(windowing(in, out, route), r.config())
		r.awaitLines(out, "a@0=2", "late=5", "a@100=2")
	})
}

func TestTimesThatABrokerWouldRefuseSurviveInAChangelog(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	in.Time = time.UnixMilli
	topology := func() *millrace.Topology {
		t := millrace.NewTopology()
		latest := millrace.Reduce(millrace.Read(t, in), store{Name: "latest"}, func(_ string, _, v int64) int64 { return v })
		p := millrace.NewProcessor[string](t)
		times := millrace.NewKeyedOutput[int64](p)
		millrace.OnRecord(p, latest.Updates(), func(c millrace.Context, key string, _ int64) error {
			times.Emit(c.WithTime(time.UnixMilli(epoch)), key, c.Time().UnixMilli())
			return nil
		})
		times.Stream().Write(out)
		return t
	}
	// A row keeps the later of its time and an update's, which shows what was restored.
	const old, far = -5000, 200_000_000_000_000
	r.send(in, event{"old", old, 0}, event{"far", far, 0})
	app := r.start(topology(), r.config())
	r.awaitLines(out, "far=200000000000000", "old=-5000")
	app.stop()
	r.send(in, event{"old", old - 1, 0}, event{"far", 1, 0})
	r.start(topology(), r.config())
	r.awaitLines(out, "far=200000000000000", "far=200000000000000", "old=-5000", "old=-5000")
}

// stall fails the fetches of a partition until the result is called.
func (r *rig) stall(in topic, partition int32) (heal func()) {
	return r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: in.Name, Partitions: []int32{partition}, Err: kerr.RequestTimedOut, Count: -1}).Remove
}

func TestAStalledPartitionIsReportedAndIsNeverIdle(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	in.IdleAfter, cfg.StallAfter = 100*time.Millisecond, time.Second
	a, b := keyIn(0, 2), keyIn(1, 2)
	r.send(in, event{a, 1, 10}, event{a, 1, 500}, event{b, 2, 20}, event{b, 2, 500})
	heal := r.stall(in, 1)
	app := r.start(windowing(in, out, nil), cfg)
	stalled := func() (partitions []string) {
		for _, task := range job.HostOf(app.App).Report().Tasks {
			for _, in := range task.Inputs {
				if in.Stalled {
					partitions = append(partitions, fmt.Sprint(in.Partition, " lag ", in.Lag))
				}
			}
		}
		return partitions
	}
	r.Await("the report", func() bool { return fmt.Sprint(stalled()) == "[1 lag 2]" })
	heal()
	r.awaitLines(out, a+"@0=1", b+"@0=2")
	r.Await("the report to clear", func() bool { return stalled() == nil })
}

func TestAJoinOnABacklogWaitsForASlowTable(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(stream) stream{"in place": inPlace, "shuffled": shuffled} {
		t.Run(name, func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			orders, prices, out := r.topic("orders", 2), r.topic("prices", 2), r.topic("out", 1)
			var versions []event
			for i := range int64(3000) {
				versions = append(versions, event{fmt.Sprint("k", i%3), i, i})
			}
			r.send(prices, versions...)
			r.send(orders, event{"k0", 0, 1501}, event{"k1", 0, 2500}, event{"k2", 0, 9000})
			heals := []func(){r.stall(prices, 0), r.stall(prices, 1)}
			topology := millrace.NewTopology()
			table := millrace.ReadTable(topology, prices, millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour})
			millrace.JoinTable(route(millrace.Read(topology, orders)), table, add).Write(out)
			app := r.start(topology, r.config())
			app.awaitStats("its tasks", func(s kafka.Stats) bool { return s.Active > 0 && s.Restoring == 0 })
			time.Sleep(300 * time.Millisecond) // long enough for the orders to be fetched
			for _, heal := range heals {
				heal()
			}
			r.awaitLines(out, "k0=1500", "k1=2500", "k2=2999")
		})
	}
}

func TestAPartitionThatIsAheadWaitsForTheSlowest(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.MaxLead, cfg.Bounded = 2048, true
	const n = 20_000
	for partition := range int32(2) {
		var events []event
		for i := range int64(n) {
			events = append(events, event{"a", 1, i / 100})
		}
		r.sendTo(in, partition, events...)
	}
	heal := r.stall(in, 1)
	app := r.start(windowing(in, out, nil), cfg)
	r.Await("the pause", func() bool { return strings.Contains(app.Status().String(), "partition 0: paused") })
	if read := app.Stats().Read; read > n/4 {
		t.Errorf("it has read %d records", read)
	}
	heal()
	r.Must(app.wait())
	r.awaitLines(out, "a@0=20000", "a@100=20000")
}

// produced counts the batches that clients write.
type produced struct{ atomic.Int64 }

func (p *produced) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	p.Add(1)
}

func TestAnIdleApplicationWritesNothing(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 3), r.topic("out", 1), r.config()
	var batches produced
	in.IdleAfter, cfg.ClientOptions = 100*time.Millisecond, []kgo.Opt{kgo.WithHooks(&batches)}
	r.send(in, event{"a", 1, 10}, event{"a", 1, 150})
	r.start(windowing(in, out, nil), cfg)
	r.awaitLines(out, "a@0=1")
	// That is longer than any of its periods.
	count, since := batches.Load(), time.Now()
	r.Await("four seconds of silence", func() bool {
		if now := batches.Load(); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > 4*time.Second
	})
}

func TestIdlenessDoesNotOutliveItsInstance(t *testing.T) {
	routes(t, func(r *rig, route func(stream) stream) {
		in, out := r.topic("in", 2), r.topic("out", 1)
		in.IdleAfter = 200 * time.Millisecond
		keys := []string{keyIn(0, 2), keyIn(1, 2)}
		topology := windowing(in, out, route)
		a, b := r.start(topology, r.config()), r.start(topology, r.config())
		r.Await("each to read a partition", func() bool {
			return strings.Count(a.Status().String(), ": idle") == 1 && strings.Count(b.Status().String(), ": idle") == 1
		})
		r.send(in, event{keys[0], 1, 0}, event{keys[0], 1, 100})
		r.awaitLines(out, keys[0]+"@0=1") // That took the other partition's being idle.
		time.Sleep(1500 * time.Millisecond)
		b.crash()
		read := a.Stats().Read

		var events []event
		want := []string{keys[0] + "@0=1", keys[0] + "@100=1"}
		for at := int64(200); at <= 2000; at += 100 {
			for _, key := range keys {
				if events = append(events, event{key, 1, at}); at < 2000 {
					want = append(want, fmt.Sprintf("%s@%d=1", key, at))
				}
			}
		}
		r.send(in, events...)
		a.awaitStats("its own partition", func(s kafka.Stats) bool { return s.Read == read+int64(len(events)/2) })
		time.Sleep(500 * time.Millisecond) // Windows would close by now, were the other still taken for idle.
		b.expire()
		r.awaitLines(out, want...)
	})
}

func TestAnEmptyAnswerSkipsNoInput(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.send(in, ones(100, 1)...)
	heal := r.stall(in, 0)
	var probes atomic.Int64
	r.Fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req := request.(*kmsg.FetchRequest)
		if len(req.Topics) == 0 || req.Topics[0].Topic != in.Name {
			return nil, nil, false
		}
		r.Fake.KeepControl()
		probes.Add(1)
		resp, empty := req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		empty.HighWatermark, empty.LastStableOffset = 100, 100
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: in.Name, Partitions: []kmsg.FetchResponseTopicPartition{empty}}}
		return resp, nil, true
	})
	r.start(summing(in, out), r.config())
	r.Await("it to ask what is left", func() bool { return probes.Load() >= 2 })
	heal()
	r.awaitTable(out, each(1, 100))
}
