package kafka_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

var tricklePartitions = flag.Int("trickle-partitions", 32, "the width of the shuffle whose bytes are counted")

// bytesIn returns the bytes of a topic's batches in the fake, with the markers of transactions.
func (r *rig) bytesIn(topic string) (bytes int64) {
	for _, partition := range r.Fake.PartitionInfos(topic) {
		bytes += partition.NumBytes
	}
	return bytes
}

// Each commit moves every sender's watermark, and has one record from it.
func TestATrickleThroughAWideShuffleCostsLittleMoreThanItsBytes(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	const rounds, size = 20, 250
	partitions, cfg := *tricklePartitions, r.config()
	in := millrace.Topic[string, string]{Name: r.topic("in", partitions).Name, Watermark: millrace.InOrder()}
	topology := millrace.NewTopology()
	var closed atomic.Int64
	byValue := millrace.Rekey(millrace.Read(topology, in), func(_, v string) string { return v[:4] })
	counts, _ := millrace.CountWindows(byValue, millrace.Tumbling{Size: time.Second}, millrace.WindowStore[string, int64]{Name: "counts"})
	counts.Updates().Peek(func(_ millrace.Windowed[string], n int64) { closed.Add(n) })
	app := r.start(topology, cfg)
	app.awaitActive(2 * partitions)
	random := rand.NewChaCha8([32]byte{})
	for round := range rounds {
		records := make([]*kgo.Record, partitions)
		for i := range records {
			records[i] = &kgo.Record{Topic: in.Name, Partition: int32(i), Value: make([]byte, size), Timestamp: time.UnixMilli(epoch).Add(time.Duration(round) * time.Second)}
			_, _ = random.Read(records[i].Value)
		}
		r.Produce(records...)
		app.awaitStats("a round", func(s kafka.Stats) bool {
			return s.Read == int64((round+1)*partitions) && closed.Load() >= int64(round*partitions)
		})
	}
	app.stop()
	input, shuffled := int64(rounds*partitions*size), r.bytesIn(cfg.Application+"-counts-repartition")
	t.Logf("%d bytes of values took %d in the repartition topic and %d in the progress topic", input, shuffled, r.bytesIn(cfg.Application+"-progress"))
	if shuffled < input*9/10 || shuffled > 2*input {
		t.Errorf("%d bytes took %d in the repartition topic", input, shuffled)
	}
	if got, want := closed.Load(), int64((rounds-1)*partitions); got != want || app.Stats().Late != 0 {
		t.Errorf("the closed windows have %d records, want %d: %+v", got, want, app.Stats())
	}
}

// The progress topic has the watermark long before the receiver can fetch the records.
func TestAWatermarkDoesNotOvertakeShuffledRecords(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
			a, b := keyIn(0, 2), keyIn(1, 2)
			shuffle := cfg.Application + "-sums-repartition"
			heal := r.stall(topic{Name: shuffle}, 0)
			r.send(in, event{a, 1, 10}, event{a, 2, 20}, event{b, 5, 30})
			app := r.start(windowing(in, out, nil), cfg)
			app.awaitStats("the records", func(s kafka.Stats) bool { return s.Read == 3 })
			if restart {
				app.stop()
				r.start(windowing(in, out, nil), cfg)
			}
			// Neither sender has any more for the stalled partition.
			r.sendTo(in, 0, event{b, 1, 500})
			r.sendTo(in, 1, event{b, 1, 500})
			r.awaitLines(out, b+"@0=5")
			heal()
			r.awaitLines(out, a+"@0=3", b+"@0=5")
		})
	}
}

// merging writes the sums of windows of a second, which it can combine if it has merge.
func merging(in, out topic, merge func(string, int64, int64) int64) *millrace.Topology {
	t := millrace.NewTopology()
	in.Watermark = millrace.MaxDelay(20 * time.Millisecond)
	sums, _ := millrace.AggregateWindows(shuffled(millrace.Read(t, in)), millrace.Tumbling{Size: time.Second}, millrace.WindowStore[string, int64]{Name: "sums", Merge: merge}, add)
	named(sums).Write(out)
	return t
}

// It runs alone, because a task that gets little of the CPU combines few records in a turn.
func TestWindowsAreCombinedBeforeTheShuffle(t *testing.T) {
	r := &rig{kafkatest.NewFake(t), t, map[string]int{}}
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	const n = 20_000
	random, sums, late := rand.New(rand.NewPCG(1, 2)), map[string]int64{}, int64(0)
	for partition := range int32(2) {
		var events []event
		for i := range int64(n) {
			e := event{fmt.Sprint("k", random.IntN(5)), random.Int64N(1000), 2000 + i/4 - random.Int64N(20)}
			if i%1000 == 999 {
				e.at, late = 0, late+1
			} else {
				sums[fmt.Sprint(e.key, "@", e.at/1000*1000)] += e.value
			}
			events = append(events, e)
		}
		r.sendTo(in, partition, append(events, event{"end", 0, 9000})...)
	}
	shuffle := topic{Name: cfg.Application + "-sums-repartition"}
	heal := r.stall(shuffle, 0)
	once := cfg
	once.CommitEvery = never // Each commit writes what has been combined so far.
	app := r.start(merging(in, out, add), once)
	app.awaitStats("the input", func(s kafka.Stats) bool { return s.Read == 2*(n+1) })
	app.stop()
	heal()
	if bytes := r.bytesIn(shuffle.Name); bytes > 2*n {
		t.Errorf("%d records took %d bytes in the repartition topic", 2*n, bytes)
	}
	r.start(merging(in, out, nil), cfg).fails(shuffle.Name, "still holds records", "savepoint")
	again := r.start(merging(in, out, add), cfg)
	r.awaitTable(out, sums)
	if again.stop(); app.Stats().Late+again.Stats().Late != late {
		t.Errorf("%d and %d records were late, want %d", app.Stats().Late, again.Stats().Late, late)
	}
	// The shuffle is empty now.
	r.start(merging(in, out, nil), cfg).awaitActive(4)
}
