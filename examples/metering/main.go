// Metering turns a log of API calls, in which retries appear twice, into each tenant's
// monthly usage and each month's ten largest tenants.
// Run it in this directory, and read usage/*.csv and leaders/*.csv.
package main

import (
	"context"
	"log"
	"time"
	_ "time/tzdata" // for machines with no time zones installed

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/sketch"
)

type call struct {
	At               time.Time
	ID, Tenant, User string
	Units, Millis    int64
}

type usage struct {
	Month, Tenant string
	Units, Users  int64
	P99Millis     float64
}

type leader struct {
	Month  string
	Rank   int
	Tenant string
	Units  int64
}

type (
	month = millrace.Windowed[string] // of a tenant, or of "all"
	place = millrace.Ranked[month]
)

func main() {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		log.Fatal(err)
	}
	name := func(m month) string { return m.Start.In(zone).Format("2006-01") }

	calls := millrace.Topic[string, call]{Name: "calls", Watermark: millrace.MaxDelay(time.Hour),
		Key: func(c call) string { return c.Tenant }, Time: func(c call) time.Time { return c.At }}
	lateCalls := millrace.Topic[string, call]{Name: "late"}
	usages := millrace.Topic[month, usage]{Name: "usage"}
	leaders := millrace.Topic[place, leader]{Name: "leaders"}

	t := millrace.NewTopology()
	unique, late := millrace.DeduplicateBy(millrace.Read(t, calls),
		func(_ string, c call) string { return c.ID }, millrace.Deduplication{For: 24 * time.Hour})
	late.Write(lateCalls)

	// The calls are in order by now, so none is late for its month.
	monthly, _ := millrace.SummarizeWindows(unique, millrace.Months{Location: zone},
		millrace.WindowStore[string, usage]{Name: "monthly"},
		millrace.Combine(func(u *usage) []millrace.Field[call] {
			return []millrace.Field[call]{
				millrace.Sum(func(c call) int64 { return c.Units }).Into(&u.Units),
				millrace.CountDistinct(func(c call) string { return c.User }).Into(&u.Users),
				sketch.Quantile(0.99, func(c call) int64 { return c.Millis }).Into(&u.P99Millis),
			}
		}))
	millrace.MapTable(monthly, func(m month, u usage) usage {
		u.Month, u.Tenant = name(m), m.Key
		return u
	}).Updates().Write(usages)

	top := millrace.RankWindowRows(monthly, func(string, usage) string { return "all" },
		10, millrace.Descending(func(u usage) int64 { return u.Units }))
	millrace.MapTable(top, func(p place, e millrace.Entry[string, usage]) leader {
		return leader{name(p.Key), p.Rank, e.Key, e.Value.Units}
	}).Updates().Write(leaders)

	app, err := local.New(t, local.Config{StateDir: "state"},
		local.From(calls, file.CSV[call]("calls.csv")),
		local.To(usages, file.CSVSink[usage]("usage")),
		local.To(leaders, file.CSVSink[leader]("leaders")),
		local.To(lateCalls, file.CSVSink[call]("late")))
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
