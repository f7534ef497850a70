package kafka_test

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// sendByCRC places events as librdkafka does.
func (r *rig) sendByCRC(to topic, events ...event) {
	r.t.Helper()
	var records []*kgo.Record
	for _, e := range events {
		record := r.record(to, e)
		record.Partition = int32(crc32.ChecksumIEEE(record.Key) % uint32(r.partitions[to.Name]))
		records = append(records, record)
	}
	r.Produce(records...)
}

// repartitions returns the partition count of each repartition topic of an application.
func (r *rig) repartitions(cfg kafka.Config) (counts []int) {
	topics, err := r.Admin.ListTopics(r.t.Context())
	r.Must(err)
	for name, details := range topics {
		if strings.HasPrefix(name, cfg.Application+"-") && strings.HasSuffix(name, "-repartition") {
			counts = append(counts, len(details.Partitions))
		}
	}
	return counts
}

func TestAnotherPartitionerFromTheStart(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 4), r.topic("out", 1)
	r.sendByCRC(in, ones(200, 20)...)
	r.start(summing(in, out), r.config())
	r.awaitTable(out, each(20, 10))
	r.checkCounting(out)
}

func TestAnotherPartitionerLater(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 4), r.topic("out", 1)
	// Partitions is for other shuffles: the state keeps the count that it has.
	first, second := r.config(), r.config()
	first.Partitions, second.Partitions = 3, 3
	a, b := r.start(summing(in, out), first), r.start(summing(in, out), second)
	a.awaitActive(2)
	r.send(in, ones(100, 20)...)
	r.awaitTable(out, each(20, 5))
	if counts := r.repartitions(first); len(counts) > 0 {
		t.Fatal("input that murmur2 has placed is shuffled")
	}

	r.sendByCRC(in, ones(100, 20)...)
	r.Await("an instance to notice", func() bool { return a.Stats().Aborts+b.Stats().Aborts > 0 })
	a.crash()
	a = r.start(summing(in, out), first)
	r.awaitTable(out, each(20, 10))

	a.stop()
	b.stop()
	r.send(in, ones(100, 20)...)
	first.StateDir = t.TempDir()
	a = r.start(summing(in, out), first)
	r.awaitTable(out, each(20, 15))
	r.checkCounting(out)
	if counts := r.repartitions(first); len(counts) != 1 || counts[0] != 4 || strings.Contains(a.logged(), "has to be shuffled") {
		t.Errorf("the repartition topics have %v partitions, or the decision was not kept", counts)
	}
}

// valued returns events in which each of so many keys has the values from one
// number up to another.
func valued(keys int, from, to int64) (events []event) {
	for value := from; value <= to; value++ {
		for _, e := range ones(keys, keys) {
			events = append(events, event{e.key, value, 0})
		}
	}
	return events
}

func tabling(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	millrace.ReadTable(t, in, store{Name: "rows", NoCache: true}).Write(out)
	return t
}

func TestAKeysOrderHoldsAcrossAChangeOfPartition(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(r *rig, in topic, events []event){
		"partitioner": func(r *rig, in topic, events []event) { r.sendByCRC(in, events...) },
		"count": func(r *rig, in topic, events []event) {
			r.grow(in, 5)
			r.send(in, events...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			in, out, cfg := r.topic("in", 3), r.topic("out", 1), r.config()
			r.send(in, valued(8, 1, 1)...)
			app := r.start(tabling(in, out), cfg)
			r.awaitTable(out, each(8, 1))
			app.stop()

			// Only one key has a backlog, so other partitions come to the change long before its own.
			const last = 5000
			r.send(in, valued(8, 2, 2)...)
			moved := ""
			for _, e := range ones(8, 8) {
				if key := []byte(e.key); kafkatest.Partition(key, 3) != kafkatest.Partition(key, 5) && uint32(kafkatest.Partition(key, 3)) != crc32.ChecksumIEEE(key)%3 {
					moved = e.key
				}
			}
			var backlog []event
			for value := int64(3); value < last; value++ {
				backlog = append(backlog, event{moved, value, 0})
			}
			r.send(in, backlog...)
			change(r, in, []event{{moved, last, 0}})
			r.start(tabling(in, out), cfg)
			r.start(tabling(in, out), r.config())
			r.Await("every update", func() bool { return len(r.Read(out.Name)) == 14+last })
			r.checkCounting(out)
		})
	}
}

func TestMorePartitionsUnderAJoin(t *testing.T) {
	r := newRig(t)
	left, right, out, cfg := r.topic("left", 2), r.topic("right", 2), r.topic("out", 1), r.config()
	r.send(right, valued(12, 10, 10)...)
	r.send(left, ones(12, 12)...)
	app := r.start(joining(left, right, out), cfg)
	r.awaitTable(out, each(12, 11))
	r.grow(left, 5)
	r.send(left, valued(12, 2, 2)...)
	r.awaitTable(out, each(12, 12))
	app.stop()
	r.send(left, valued(12, 3, 3)...)
	r.start(joining(left, right, out), cfg)
	r.awaitTable(out, each(12, 13))
}

// leftJoining writes the row that each record meets, or -1.
func leftJoining(left, right, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	table := millrace.ReadTable(t, right, store{Name: "rows"})
	millrace.LeftJoinTable(millrace.Read(t, left), table, func(_ string, _ int64, row millrace.Optional[int64]) int64 { return row.Or(-1) }).Write(out)
	return t
}

// ownCodec is the default under another name, which makes a topic's keys need a shuffle.
type ownCodec struct{}

func (ownCodec) Append(dst []byte, key string) ([]byte, error) { return append(dst, key...), nil }
func (ownCodec) Decode(data []byte) (string, error)            { return string(data), nil }

func TestAJoinOfTwoPartitionersMissesNoRow(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"in place", "shuffled"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			left, right, out := r.topic("left", 4), r.topic("right", 4), r.topic("out", 1)
			if name == "shuffled" {
				left.KeyCodec, right.KeyCodec = ownCodec{}, ownCodec{}
			}
			var want []string
			round := func(send func(topic, ...event), row, at int64) {
				var rows, records []event
				for _, e := range ones(12, 12) {
					rows, records = append(rows, event{e.key, row, at}), append(records, event{e.key, 0, at + 1})
					want = append(want, fmt.Sprint(e.key, "=", row))
				}
				send(right, rows...)
				r.send(left, records...)
			}
			round(r.send, 1, 0)
			app := r.start(leftJoining(left, right, out), r.config())
			r.awaitLines(out, want...)
			app.stop()
			round(r.send, 2, 10)
			round(r.sendByCRC, 3, 20)
			round(r.sendByCRC, 4, 30)
			r.start(leftJoining(left, right, out), r.config())
			r.start(leftJoining(left, right, out), r.config())
			r.awaitLines(out, want...)
		})
	}
}

func TestABoundedRunIsShuffledAfterSomeOfItHasFinished(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	in.Watermark, cfg.Bounded, cfg.Workers = millrace.InOrder(), true, 1
	home := kafkatest.Partition([]byte("a"), 2)
	r.send(in, event{"a", 1, 0})
	other := "b"
	for kafkatest.Partition([]byte(other), 2) == home {
		other += "b"
	}
	var backlog []event
	for i := range int64(5000) {
		backlog = append(backlog, event{other, -i, 0})
	}
	r.sendTo(in, 1-home, append(backlog, event{"a", 2, 1})...)

	topology := millrace.NewTopology()
	positive := millrace.Read(topology, in).Filter(func(_ string, v int64) bool {
		if v%1000 == 0 {
			time.Sleep(4 * cfg.CommitEvery) // The other partition has time to finish.
		}
		return v > 0
	})
	sums, _ := millrace.ReduceWindows(positive, millrace.Tumbling{Size: time.Second}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
	named(sums).Write(out)
	r.Must(r.start(topology, cfg).wait())
	r.awaitLines(out, "a@0=3")
}

func TestMorePartitionsBeforeAGlobalJoin(t *testing.T) {
	r := newRig(t)
	in, rates, out := r.topic("in", 2), r.topic("rates", 1), r.topic("out", 1)
	r.send(rates, event{"rate", 10, 0})
	r.send(in, valued(12, 1, 1)...)
	topology := millrace.NewTopology()
	global := millrace.ReadGlobalTable(topology, rates, store{Name: "rates"})
	millrace.JoinGlobal(millrace.Read(topology, in), global, func(string, int64) string { return "rate" }, add).Write(out)
	r.start(topology, r.config())
	r.awaitTable(out, each(12, 11))
	r.grow(in, 5)
	r.send(in, valued(12, 2, 2)...)
	if r.awaitTable(out, each(12, 12)); len(r.Read(out.Name)) != 24 {
		t.Errorf("the output is %q", r.lines(out))
	}
}
