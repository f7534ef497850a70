package parquet

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/connector"
)

func benchmarkRows() []bid {
	rows := make([]bid, 200_000)
	for i := range rows {
		rows[i] = bid{int64(i % 10_000), int64(i * 7919 % 100_003), float64(i) / 8, fmt.Sprint("channel", i%40), fmt.Sprint("https://example.com/item/", i), time.Unix(int64(i), 0)}
	}
	return rows
}

type bid struct {
	Auction, Bidder int64
	Price           float64
	Channel, URL    string
	At              time.Time
}

func BenchmarkSink(b *testing.B) {
	rows := benchmarkRows()
	for b.Loop() {
		write(b, Sink[bid](b.TempDir()), rows...)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(rows)), "ns/row")
}

func BenchmarkSource(b *testing.B) {
	rows := benchmarkRows()
	s, batch := Source[bid](fileOf(b, rows...)), make([]connector.Row[bid], 256)
	for b.Loop() {
		r, err := s.Open(b.Context(), "in.parquet", "")
		for check(b, err); err == nil; {
			_, err = r.Read(b.Context(), batch)
		}
		check(b, r.Close())
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(rows)), "ns/row")
}
