package bench

import (
	"context"
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// BenchmarkCatchUp counts a backlog in one-second windows. Its two partitions
// cover the same span of event time, one ten times as densely as the other.
// peak-rows is the most window rows that were in state at once.
func BenchmarkCatchUp(b *testing.B) {
	for _, c := range []struct {
		name string
		off  bool
	}{{"aligned", false}, {"unaligned", true}} {
		b.Run(c.name, func(b *testing.B) {
			var records, peak int64
			for b.Loop() {
				read, rows := catchUp(b, c.off)
				records, peak = records+read, max(peak, rows)
			}
			report(b, records, b.Elapsed())
			b.ReportMetric(float64(peak), "peak-rows")
		})
	}
}

func catchUp(b *testing.B, noAlignment bool) (read, peak int64) {
	events := millrace.Topic[int64, stamped]{
		Name: "events", Watermark: millrace.InOrder(),
		Key: func(e stamped) int64 { return e.Key }, Time: func(e stamped) time.Time { return time.UnixMilli(e.At) },
	}
	var open, most, counted atomic.Int64
	topology := millrace.NewTopology()
	counts, _ := millrace.AggregateWindows(millrace.Read(topology, events), millrace.Tumbling{Size: time.Second},
		millrace.WindowStore[int64, int64]{Name: "counts"}, func(_, n int64, _ stamped) int64 {
			if n == 0 {
				most.Store(max(most.Load(), open.Add(1)))
			}
			return n + 1
		})
	counts.Updates().Peek(func(_ millrace.Windowed[int64], n int64) {
		open.Add(-1)
		counted.Add(n)
	})
	app, err := local.New(topology, local.Config{StateDir: b.TempDir(), NoAlignment: noAlignment}, local.From(events, backlog{}))
	if err == nil {
		err = app.Run(b.Context())
	}
	if want := int64(backlogMillis + backlogMillis/10); err != nil || counted.Load() != want {
		b.Fatalf("counted %d records of %d: %v", counted.Load(), want, err)
	}
	return counted.Load(), most.Load()
}

type stamped struct{ Key, At int64 }

const backlogMillis = 20_000_000

// A backlog's partitions are named for the milliseconds between their records.
type backlog struct{}

func (backlog) Partitions(context.Context) ([]string, error) { return []string{"1", "10"}, nil }

func (backlog) Open(_ context.Context, partition, _ string) (local.Reader[stamped], error) {
	step, err := strconv.ParseInt(partition, 10, 64)
	return &backlogReader{step: step}, err
}

type backlogReader struct{ step, at int64 }

func (r *backlogReader) Read(_ context.Context, rows []local.Row[stamped]) (int, error) {
	for i := range rows {
		if r.at == backlogMillis {
			return i, io.EOF
		}
		rows[i].Value = stamped{generate(r.at, 100).Key, r.at}
		r.at += r.step
	}
	return len(rows), nil
}

func (r *backlogReader) Position() string { return strconv.FormatInt(r.at, 10) }

func (*backlogReader) Close() error { return nil }
