package kafka_test

import (
	"context"
	"log"
	"os"
	"os/signal"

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
