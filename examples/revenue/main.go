// Revenue keeps the orders and cents of each region in a PostgreSQL table, as orders and
// customers change in the same database. schema.sql makes those two tables.
//
//	export DATABASE_URL=postgres://user:password@localhost/shop
//	MILLRACE_STATE_DIR=state go run .
//
// With MILLRACE_BOOTSTRAP_SERVERS and MILLRACE_APPLICATION_ID it runs on Kafka.
// When the job is no longer needed, -drop lets the server release its log.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector/postgres"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/settings"
	"github.com/millrace-streams/millrace/settings/kafkasettings"
)

type (
	order    struct{ CustomerID, Cents int64 }
	customer struct{ Region string }
	sale     struct {
		Region string
		Cents  int64
	}
	total struct{ Orders, Cents int64 }
)

var (
	orders    = millrace.Topic[int64, order]{Name: "orders"}
	customers = millrace.Topic[int64, customer]{Name: "customers"}
	revenue   = millrace.Topic[string, total]{Name: "revenue"}
)

func topology() *millrace.Topology {
	t := millrace.NewTopology()
	sales := millrace.JoinForeignKey(
		millrace.ReadTable(t, orders, millrace.Store[int64, order]{Name: "orders"}),
		millrace.ReadTable(t, customers, millrace.Store[int64, customer]{Name: "customers"}),
		func(_ int64, o order) millrace.Optional[int64] { return millrace.Some(o.CustomerID) },
		func(_ int64, o order, c customer) sale { return sale{c.Region, o.Cents} })
	millrace.AggregateGroups(
		millrace.GroupBy(sales, func(_ int64, s sale) (string, int64) { return s.Region, s.Cents }),
		millrace.Store[string, total]{Name: "totals"},
		func(_ string, t total, cents int64) total { return total{t.Orders + 1, t.Cents + cents} },
		func(_ string, t total, cents int64) total { return total{t.Orders - 1, t.Cents - cents} },
	).Filter(func(_ string, t total) bool { return t.Orders > 0 }).Write(revenue)
	return t
}

func main() {
	drop := flag.Bool("drop", false, "drop the job's replication slot, and exit")
	flag.Parse()
	if err := run(*drop); err != nil {
		log.Fatal(err)
	}
}

func run(drop bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db := postgres.Database{URL: os.Getenv("DATABASE_URL")}
	slot := postgres.NewSlot(db, "revenue")
	if drop {
		return slot.Drop(ctx)
	}
	app, err := newApp(
		local.FromRecords(orders, postgres.Changes[int64, order](slot, "orders")),
		local.FromRecords(customers, postgres.Changes[int64, customer](slot, "customers")),
		local.ToRecords(revenue, postgres.Upsert[string, total](db, "revenue", postgres.SinkOptions{Create: true, Key: "region"})))
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func newApp(bindings ...local.Binding) (interface{ Run(context.Context) error }, error) {
	s, err := settings.Load("")
	if err != nil {
		return nil, err
	} else if !s.OnKafka() {
		return local.New(topology(), s.Local(), bindings...)
	}
	cfg, err := kafkasettings.Config(s)
	if err != nil {
		return nil, err
	}
	return kafka.New(topology(), cfg, bindings...)
}
