package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/millracetest"
)

// sequences has results that depend on the order of records, whose keys come from all partitions.
func sequences(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	label := func(name string, s stream) {
		millrace.Rekey(s, func(key string, _ int64) string { return name + ":" + key }).Write(out)
	}
	sorted, late := millrace.Rekey(millrace.Read(t, in), func(_ string, v int64) string { return fmt.Sprint(v % 3) }).SortByTime()
	label("late", late)
	pairs, _ := millrace.WithPrevious(sorted, func(_ string, v int64, previous millrace.Optional[int64]) int64 { return 1000*previous.Value + v })
	label("previous", pairs)
	highest, _ := millrace.SummarizeOver(sorted, millrace.Frame{Span: 20 * time.Millisecond, Peers: true}, store{Name: "highest"},
		millrace.Max(func(v int64) int64 { return v }), func(_ string, v, highest int64) int64 { return 1000*highest + v })
	label("highest", highest)
	rises, timedOut, _ := millrace.MatchPattern(sorted, millrace.Pattern[int64]{Within: 30 * time.Millisecond, Steps: []millrace.Step[int64]{
		{Name: "low"},
		{Name: "higher", Times: 2, Given: func(v int64, m millrace.Match[int64]) bool { return v > m.First("low").Value }},
	}}, func(_ string, m millrace.Match[int64]) int64 {
		return 1000*m.First("low").Value + m.Last("higher").Value
	})
	label("rises", rises)
	label("timed-out", timedOut)
	return t
}

// The state goes through a replay of the changelogs, onto the other backend.
func TestSequencesGiveWhatTheDriverDoes(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 2), r.topic("out", 1)
	in.Watermark = millrace.MaxDelay(20 * time.Millisecond)
	d := millracetest.New(t, sequences(in, out), millracetest.Config{SourcePartitions: map[string]int{in.Name: 2}})
	random, events := rand.New(rand.NewPCG(1, 2)), make([]event, 200)
	for i := range events {
		e := event{fmt.Sprint("k", random.IntN(12)), random.Int64N(900), int64(i)/3*8 - random.Int64N(5)*8}
		events[i] = e
		millracetest.InputOf(d, in).Partition(int(kafkatest.Partition([]byte(e.key), 2))).Put(e.key, e.value, time.UnixMilli(epoch+e.at))
	}
	d.Finish()
	var want []string
	for _, record := range millracetest.Records(d, out) {
		want = append(want, fmt.Sprintf("%s=%d", record.Key, record.Value.Value))
	}
	slices.Sort(want)

	r.send(in, events[:100]...)
	first := r.start(sequences(in, out), r.config())
	first.awaitStats("the input to be read", func(s kafka.Stats) bool { return s.Read >= 100 })
	r.Await("some results", func() bool { return len(r.lines(out)) > 100 })
	first.stop()

	r.send(in, events[100:]...)
	cfg := r.config()
	cfg.Backend, cfg.Bounded = millrace.LSM, true
	r.Must(r.start(sequences(in, out), cfg).wait())
	if got := r.lines(out); !slices.Equal(got, want) || len(want) < 400 {
		t.Errorf("got %d records, want %d; only got %q; only wanted %q", len(got), len(want), without(got, want), without(want, got))
	}
}
