package kafka_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

// Each copy of this program takes a share of the partitions. It needs a broker
// that has both topics.
func ExampleNew() {
	t := millrace.NewTopology()
	millrace.Read(t, millrace.Topic[string, int64]{Name: "payments"}).
		Filter(func(_ string, cents int64) bool { return cents >= 100_000 }).
		Write(millrace.Topic[string, int64]{Name: "large-payments"})

	app, err := kafka.New(t, kafka.Config{Brokers: []string{"localhost:9092"}, Application: "screening", StateDir: "state"})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := app.Run(ctx); err != nil {
		log.Print(err)
	}
}

// demo stands in for a cluster whose topic "visits" has a record for each page.
func demo(pages ...string) (cfg kafka.Config, cleanUp func()) {
	cluster, err := kfake.NewCluster(kfake.SeedTopics(1, "visits"))
	check(err)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	check(err)
	defer client.Close()
	for _, page := range pages {
		check(client.ProduceSync(context.Background(), &kgo.Record{Topic: "visits", Key: []byte(page), Value: make([]byte, 8)}).FirstErr())
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	cfg = kafka.Config{Brokers: cluster.ListenAddrs(), Application: "pages", StateDir: filepath.Join(dir, "state"), Logger: slog.New(slog.DiscardHandler)}
	return cfg, func() {
		cluster.Close()
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// countVisits prints each page's count as it grows.
func countVisits() *millrace.Topology {
	t := millrace.NewTopology()
	visits := millrace.Read(t, millrace.Topic[string, int64]{Name: "visits"})
	millrace.Count(visits, millrace.Store[string, int64]{Name: "counts", NoCache: true}).Updates().
		Peek(func(page string, count int64) { fmt.Println(page, count) })
	return t
}

// A Bounded application reads what its inputs hold, and finishes.
func ExampleApp_Run() {
	cfg, cleanUp := demo("home", "shop", "home")
	defer cleanUp()

	cfg.Bounded = true
	app, err := kafka.New(countVisits(), cfg)
	check(err)
	check(app.Run(context.Background()))
	fmt.Println("finished:", app.Stats().Finished)
	// Output:
	// home 1
	// shop 1
	// home 2
	// finished: true
}

// A new Application goes on from a savepoint, and reads nothing twice.
func ExampleApp_StopWithSavepoint() {
	cfg, cleanUp := demo("home", "home")
	defer cleanUp()
	ctx, savepoint := context.Background(), cfg.StateDir+"-savepoint"

	app, err := kafka.New(countVisits(), cfg)
	check(err)
	stopped := make(chan error)
	go func() { stopped <- app.Run(ctx) }()
	for app.Stats().Read < 2 {
		time.Sleep(10 * time.Millisecond)
	}
	check(app.StopWithSavepoint(ctx, savepoint))
	check(<-stopped)

	cfg.Application, cfg.StateDir, cfg.FromSavepoint, cfg.Bounded = "pages-2", cfg.StateDir+"-2", savepoint, true
	next, err := kafka.New(countVisits(), cfg)
	check(err)
	check(next.Run(ctx))
	fmt.Println("read again:", next.Stats().Read)
	// Output:
	// home 1
	// home 2
	// read again: 0
}

// Without Confirm, a reset only says what it would delete.
func ExampleReset() {
	cfg, cleanUp := demo()
	defer cleanUp()
	ctx := context.Background()
	cfg.Bounded = true
	app, err := kafka.New(countVisits(), cfg)
	check(err)
	check(app.Run(ctx))

	doomed, err := kafka.Reset(ctx, cfg, kafka.ResetOptions{})
	check(err)
	for _, what := range doomed {
		fmt.Println(what)
	}
	// Output:
	// the offsets of consumer group pages
	// topic pages-counts-changelog
	// topic pages-progress
}
