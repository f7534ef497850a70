// First bills each order at the price that was valid when it was placed.
// Run it in this directory, and read bills/*.csv.
package main

import (
	"context"
	"log"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

type order struct {
	At       time.Time
	Item     string
	Quantity int64
}

type price struct {
	At    time.Time
	Item  string
	Cents int64
}

type bill struct {
	order
	Cents int64
}

func main() {
	orders := millrace.Topic[string, order]{Name: "orders",
		Key: func(o order) string { return o.Item }, Time: func(o order) time.Time { return o.At }}
	prices := millrace.Topic[string, price]{Name: "prices",
		Key: func(p price) string { return p.Item }, Time: func(p price) time.Time { return p.At }}
	history := millrace.VersionedStore[string, price]{Name: "price-history", History: 24 * time.Hour}
	bills := millrace.Topic[string, bill]{Name: "bills"}

	t := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(t, orders), millrace.ReadTable(t, prices, history),
		func(_ string, o order, p price) bill { return bill{o, o.Quantity * p.Cents} },
	).Write(bills)

	app, err := local.New(t, local.Config{StateDir: "state"},
		local.From(orders, file.CSV[order]("orders.csv")),
		local.From(prices, file.CSV[price]("prices.csv")),
		local.To(bills, file.CSVSink[bill]("bills")))
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
