// Rates prices each order at the exchange rate of its moment. It runs on files
// first. With --brokers it then moves to Kafka through a savepoint, and prices
// more orders there at rates that only the files had. docs/tutorial.md walks
// through it.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

//go:embed data
var data embed.FS

const rowsInFiles = 7

func main() {
	brokers := flag.String("brokers", "", "the `host:port,...` of a Kafka cluster to try it on, where it makes the topics orders, rates and bills")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *brokers); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, brokers string) error {
	dir, err := os.MkdirTemp("", "rates")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.CopyFS(dir, data); err != nil {
		return err
	}

	if err := onFiles(ctx, dir); err != nil {
		return err
	}
	var printed []string
	for b, err := range local.Values(ctx, file.CSV[bill](filepath.Join(dir, "bills", "*.csv"))) {
		if err != nil {
			return err
		}
		printed = append(printed, b.String())
	}
	slices.Sort(printed) // Each task has a file of its own.
	for _, b := range printed {
		fmt.Fprintln(out, "files:", b)
	}
	if brokers == "" {
		fmt.Fprintln(out, "Give --brokers to go on from here on Kafka.")
		return nil
	}
	return demonstrate(ctx, out, strings.Split(brokers, ","), dir)
}

// onFiles prices the orders of a file, and leaves the state in a savepoint. It
// follows the files, because their end would end event time for good.
func onFiles(ctx context.Context, dir string) error {
	follow := file.Options{Follow: true}
	app, err := local.New(topology(), local.Config{StateDir: filepath.Join(dir, "state")},
		local.From(orders, file.CSV[order](filepath.Join(dir, "data", "orders.csv"), follow)),
		local.From(rates, file.CSV[rate](filepath.Join(dir, "data", "rates.csv"), follow)),
		local.To(bills, file.CSVSink[bill](filepath.Join(dir, "bills"))))
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return app.Run(ctx) })
	group.Go(func() error {
		for app.Stats().Read < rowsInFiles && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return app.StopWithSavepoint(ctx, filepath.Join(dir, "savepoint"))
	})
	return group.Wait()
}
