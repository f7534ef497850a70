package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

const (
	queriedKeys = 10_000
	queryRate   = 1000 // a second
)

var queriedSums = millrace.Store[int64, int64]{Name: "sums"}

// startSums runs the job of BenchmarkKeyedSum until the benchmark ends, and
// returns once every key has a row.
func startSums(b *testing.B, source local.Source[event]) *local.App {
	events := millrace.Topic[int64, event]{Name: "events", Key: func(e event) int64 { return e.Key }}
	totals := millrace.Topic[int64, int64]{Name: "totals"}
	topology := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(topology, events), queriedSums, func(_, sum int64, e event) int64 { return sum + e.Amount }).Write(totals)
	app, err := local.New(topology, local.Config{StateDir: b.TempDir(), NoCache: true, CheckpointEvery: checkpointEvery},
		local.From(events, source), local.ToRecords(totals, newCounter(queriedKeys)))
	if err != nil {
		b.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- app.Run(b.Context()) }()
	b.Cleanup(func() {
		if err := <-done; err != nil {
			b.Error(err)
		}
	})
	for rows := int64(0); rows < queriedKeys; time.Sleep(time.Millisecond) {
		if rows, _, err = query.KeyValue(app, queriedSums).Count(b.Context(), millrace.Range[int64]{}); err != nil {
			b.Fatal(err)
		}
	}
	return app
}

// paced calls f queryRate times a second for a while, on a goroutine each time so
// that a slow call puts off no other. It returns how long each took, in order.
func paced(b *testing.B, duration time.Duration, f func(key int64) error) []time.Duration {
	took := make([]time.Duration, duration*queryRate/time.Second)
	var calls sync.WaitGroup
	start := time.Now()
	for i := range took {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / queryRate)))
		calls.Go(func() {
			began := time.Now()
			if err := f(generate(int64(queriedKeys+i), queriedKeys).Key); err != nil {
				b.Error(err)
			}
			took[i] = time.Since(began)
		})
	}
	calls.Wait()
	slices.Sort(took)
	return took
}

func reportLatency(b *testing.B, sorted []time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(sorted[len(sorted)/2].Seconds()*1e6, "p50-µs")
	b.ReportMetric(sorted[len(sorted)*99/100].Seconds()*1e6, "p99-µs")
}

// BenchmarkPointQuery times a typed Get, 1,000 times a second for five seconds,
// while the job has no input and while it has more than it can take.
func BenchmarkPointQuery(b *testing.B) {
	measure := func(b *testing.B, app *local.App) {
		reader, before, start := query.KeyValue(app, queriedSums), app.Stats().Read, time.Now()
		reportLatency(b, paced(b, 5*time.Second, func(key int64) error {
			sum, err := reader.Get(context.Background(), key)
			if err == nil && sum.Value.Value <= 0 {
				return fmt.Errorf("key %d has the sum %v", key, sum.Value)
			}
			return err
		}))
		report(b, app.Stats().Read-before, time.Since(start))
	}
	b.Run("idle", func(b *testing.B) {
		inbox := new(local.Inbox[event])
		var fill []event
		for n := range int64(queriedKeys) {
			fill = append(fill, generate(n, queriedKeys))
		}
		if _, err := inbox.Send(b.Context(), fill...); err != nil {
			b.Fatal(err)
		}
		measure(b, startSums(b, inbox))
	})
	b.Run("loaded", func(b *testing.B) { measure(b, startSums(b, &generator{keys: queriedKeys})) })
}

// BenchmarkHTTPQueries reports the share of its throughput that a job at full load
// loses to 1,000 HTTP queries a second. Periods with and without them alternate.
// The caller runs in the same process, so its work counts as well.
func BenchmarkHTTPQueries(b *testing.B) {
	app := startSums(b, &generator{keys: queriedKeys})
	server, err := query.Listen(app, query.Config{Addr: "127.0.0.1:0"})
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 64, MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	var answered atomic.Int64
	get := func(key int64) error {
		resp, err := client.Get(fmt.Sprintf("%s/v1/stores/sums/keys/%d", server.URL(), key))
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("key %d: %s", key, resp.Status)
		}
		answered.Add(1)
		return err
	}

	type period struct {
		records int64
		elapsed time.Duration
	}
	var alone, queried period
	during := func(p *period, f func()) {
		before, start := app.Stats().Read, time.Now()
		f()
		p.records, p.elapsed = p.records+app.Stats().Read-before, p.elapsed+time.Since(start)
	}
	var took []time.Duration
	for range 4 {
		during(&alone, func() { time.Sleep(checkpointEvery) })
		during(&queried, func() { took = append(took, paced(b, checkpointEvery, get)...) })
	}
	slices.Sort(took)
	reportLatency(b, took)
	b.ReportMetric(100*(1-report(b, queried.records, queried.elapsed)/(float64(alone.records)/alone.elapsed.Seconds())), "%lost")
	b.ReportMetric(float64(answered.Load())/queried.elapsed.Seconds(), "queries/s")
}
