package query_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

// start runs a topology on an Inbox, until the last result is called.
func start(build func(*millrace.Topology)) (*local.App, *local.Inbox[record], func()) {
	t, inbox, dir := millrace.NewTopology(), new(local.Inbox[record]), must(os.MkdirTemp("", "example-"))
	build(t)
	app := must(local.New(t, local.Config{StateDir: dir}, local.FromRecords(events, inbox)))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- app.Run(ctx) }()
	for unready(app) {
		time.Sleep(time.Millisecond)
	}
	return app, inbox, func() {
		cancel()
		check(<-done)
		check(os.RemoveAll(dir))
	}
}

// A query can wait for the effect of records that have just been sent.
func ExampleKeyValue() {
	ctx := context.Background()
	balances := millrace.Store[string, int64]{Name: "balances"}
	app, inbox, stop := start(func(t *millrace.Topology) {
		millrace.Reduce(millrace.Read(t, events), balances, func(_ string, total, v int64) int64 { return total + v })
	})
	defer stop()

	ack := must(inbox.Send(ctx,
		record{Key: "eu/ana", Value: millrace.Some[int64](30)},
		record{Key: "us/bo", Value: millrace.Some[int64](5)},
		record{Key: "eu/ana", Value: millrace.Some[int64](12)},
		record{Key: "eu/cy", Value: millrace.Some[int64](7)},
	))
	reader := query.KeyValue(app, balances).With(query.Options{AtLeast: []millrace.Position{must(ack.Position(ctx))}})

	fmt.Println(must(reader.Get(ctx, "eu/ana")).Value, must(reader.Get(ctx, "nobody")).Value)
	for row, err := range reader.Scan(ctx, millrace.Prefix("eu/")) {
		check(err)
		fmt.Println(row.Key, row.Value)
	}
	// Output:
	// 42 none
	// eu/ana 42
	// eu/cy 7
}

// A watch has every change to its keys from the time that Watch returns.
func ExampleKeyValueReader_Watch() {
	ctx := context.Background()
	stock := millrace.Store[string, int64]{Name: "stock"}
	app, inbox, stop := start(func(t *millrace.Topology) { millrace.ReadTable(t, events, stock) })
	defer stop()

	changes := must(query.KeyValue(app, stock).Watch(ctx, millrace.Prefix("eu/")))
	must(inbox.Send(ctx,
		record{Key: "eu/tea", Value: millrace.Some[int64](3)},
		record{Key: "us/tea", Value: millrace.Some[int64](9)},
		record{Key: "eu/tea", Value: millrace.Some[int64](2)},
		record{Key: "eu/tea"},
	))
	for change, err := range changes {
		check(err)
		if fmt.Println(change.Key, change.Value); !change.Value.Present {
			break // which ends the watch
		}
	}
	// Output:
	// eu/tea 3
	// eu/tea 2
	// eu/tea none
}

func ExampleVersionedReader_GetAsOf() {
	ctx := context.Background()
	prices := millrace.VersionedStore[string, int64]{Name: "prices", History: 24 * time.Hour}
	app, inbox, stop := start(func(t *millrace.Topology) { millrace.ReadTable(t, events, prices) })
	defer stop()

	noon := time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	ack := must(inbox.Send(ctx,
		record{Key: "pizza", Value: millrace.Some[int64](8), Time: noon.Add(-time.Hour)},
		record{Key: "pizza", Value: millrace.Some[int64](10), Time: noon.Add(time.Hour)},
	))
	reader := query.Versioned(app, prices).With(query.Options{AtLeast: []millrace.Position{must(ack.Position(ctx))}})

	if version, ok := must(reader.GetAsOf(ctx, "pizza", noon)).Value.Get(); ok {
		fmt.Println(version.Value, "from", version.ValidFrom.Format(time.Kitchen), "to", version.ValidTo.Value.Format(time.Kitchen))
	}
	// Output: 8 from 11:00AM to 1:00PM
}

// The application listens, and another program watches it through a Client.
func ExampleClient() {
	ctx := context.Background()
	stock := millrace.Store[string, int64]{Name: "stock"}
	app, inbox, stop := start(func(t *millrace.Topology) { millrace.ReadTable(t, events, stock) })
	defer stop()
	server := must(query.Listen(app, query.Config{Addr: "127.0.0.1:0"}))
	defer func() { check(server.Close()) }()

	client := must(query.NewClient(query.ClientConfig{URLs: []string{server.URL()}}))
	defer client.Close()
	changes := must(query.KeyValue(client, stock).Watch(ctx, millrace.Prefix("tea")))

	must(inbox.Send(ctx, record{Key: "tea", Value: millrace.Some[int64](3)}, record{Key: "tea"}))
	for change, err := range changes {
		check(err)
		if fmt.Println(change.Key, change.Value); !change.Value.Present {
			break
		}
	}
	// Output:
	// tea 3
	// tea none
}

func ExampleWindows() {
	ctx := context.Background()
	hourly := millrace.WindowStore[string, int64]{Name: "hourly", Retention: 24 * time.Hour}
	app, inbox, stop := start(func(t *millrace.Topology) {
		millrace.ReduceWindows(millrace.Read(t, events), millrace.Tumbling{Size: time.Hour}, hourly,
			func(_ string, total, v int64) int64 { return total + v })
	})
	defer stop()

	noon := time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	ack := must(inbox.Send(ctx,
		record{Key: "tea", Value: millrace.Some[int64](2), Time: noon},
		record{Key: "tea", Value: millrace.Some[int64](3), Time: noon.Add(20 * time.Minute)},
		record{Key: "tea", Value: millrace.Some[int64](1), Time: noon.Add(70 * time.Minute)},
	))
	reader := query.Windows(app, hourly).With(query.Options{AtLeast: []millrace.Position{must(ack.Position(ctx))}})

	// The first has closed and is retained, and the second is still open.
	for row, err := range reader.Find(ctx, "tea", noon, time.Time{}) {
		check(err)
		fmt.Println(row.Key.Start.Format(time.Kitchen), row.Value)
	}
	// Output:
	// 12:00PM 5
	// 1:00PM 1
}

// ValueState and MapState read a processor's other kinds of state alike.
func ExampleListState() {
	ctx := context.Background()
	amounts := millrace.State[int64]{Name: "amounts"}
	app, inbox, stop := start(func(t *millrace.Topology) {
		p := millrace.NewProcessor[string](t)
		list := millrace.UseListState(p, amounts)
		millrace.OnRecord(p, millrace.Read(t, events), func(c millrace.Context, _ string, v int64) error {
			list.Append(c, v)
			return nil
		})
	})
	defer stop()

	ack := must(inbox.Send(ctx, record{Key: "ana", Value: millrace.Some[int64](30)}, record{Key: "ana", Value: millrace.Some[int64](12)}))
	reader := query.ListState[string](app, amounts).With(query.Options{AtLeast: []millrace.Position{must(ack.Position(ctx))}})
	for row, err := range reader.Find(ctx, "ana") {
		check(err)
		fmt.Println(row.Key.Key, row.Value)
	}
	// Output:
	// ana 30
	// ana 12
}

func ExampleStores() {
	app, _, stop := start(func(t *millrace.Topology) {
		millrace.ReadTable(t, events, millrace.Store[string, int64]{Name: "stock"})
	})
	defer stop()

	for _, store := range must(query.Stores(context.Background(), app)) {
		fmt.Println(store.Name, store.Kind, store.KeyType, store.ValueType)
	}
	// Output: stock key-value string int64
}

func ExampleListen() {
	app, inbox, stop := start(func(t *millrace.Topology) {
		millrace.ReadTable(t, events, millrace.Store[string, int64]{Name: "stock"})
	})
	defer stop()
	server := must(query.Listen(app, query.Config{Addr: "127.0.0.1:0"}))
	defer func() { check(server.Close()) }()

	must(inbox.Send(context.Background(), record{Key: "green tea", Value: millrace.Some[int64](3)}))
	resp, err := http.Get(server.URL() + "/v1/stores/stock/keys/green%20tea?atLeast=events:inbox:1")
	check(err)
	defer func() { check(resp.Body.Close()) }()
	var row struct {
		Key   string
		Value int64
	}
	check(json.NewDecoder(resp.Body).Decode(&row))
	fmt.Println(resp.Status, row)
	// Output: 200 OK {green tea 3}
}
