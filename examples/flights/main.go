// Flights joins departures to the weather at their airports, and sums them up
// by hour and by carrier, exactly once. The job itself is in topology.go.
//
// With no flags it runs on a generated week and keeps nothing. On your own files:
//
//	go run ./examples/flights --flights 'flights-*.csv.gz' --weather weather.csv --out out
//
// Stop it or kill it at any moment, and the same command goes on from there.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)   // a second signal ends the process at once
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not skip the cleaning up

	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "flights:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	s, err := parseFlags(args, stdout)
	if err != nil {
		return err
	}
	generated, kept := s.flights == "", s.out != ""
	var temp string
	if generated || !kept {
		if temp, err = os.MkdirTemp("", "flights-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(temp)) }()
	}
	if generated {
		fmt.Fprintln(stdout, "The input is a generated week, not real flights. Give --flights and --weather for your own.")
		if s.flights, s.weather, err = generateWeek(temp); err != nil {
			return err
		}
	}
	if !kept {
		s.out, s.config.StateDir = filepath.Join(temp, "out"), filepath.Join(temp, "state")
	}

	out := &results{dir: s.out}
	app, err := local.New(newTopology(s.maxDelay), s.config,
		local.From(flightsTopic, limit(file.CSV[Flight](s.flights), s.rate)),
		local.From(weatherTopic, file.CSV[Weather](s.weather)),
		local.To(hourlyTopic, sink[HourlyRow](out, hourlyTopic.Name)),
		local.To(lateTopic, sink[Flight](out, lateTopic.Name)),
		local.To(carriersTopic, sink[CarrierRow](out, carriersTopic.Name)),
	)
	if err != nil {
		return err
	}
	if err := runWithProgress(ctx, app, stderr); err != nil {
		return err
	}

	switch stats := app.Stats(); {
	case !stats.Finished && kept:
		fmt.Fprintf(stdout, "Stopped, with the state saved in %s. Run the same command again to resume.\n", s.config.StateDir)
		return nil
	case !stats.Finished:
		fmt.Fprintln(stdout, "Stopped, and nothing was kept. Give --out DIR for a run that can resume.")
		return nil
	case stats.Checkpoints == 0:
		fmt.Fprintf(stdout, "The job in %s had already finished, so nothing was added.\n", s.config.StateDir)
	case stats.Resumed:
		fmt.Fprintln(stdout, "Resumed and finished. The figures include the earlier runs.")
	}
	sum, err := summarize(context.WithoutCancel(ctx), out)
	if err != nil {
		return fmt.Errorf("the job has finished, but its results cannot be read back: %w", err)
	}
	where := "Nothing was kept. Give --out DIR to keep the results."
	if kept {
		where = "The results are in " + filepath.Join(s.out, "{hourly,late,carriers}", out.job+"-*.csv")
	}
	_, err = fmt.Fprintf(stdout, "\n%v\n%s\n", sum, where)
	return err
}
