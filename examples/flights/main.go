// Flights joins departures to the weather at their airports, and sums them up
// by hour and by carrier, exactly once. The job itself is in topology.go.
//
// With no flags it runs on a generated week and keeps nothing. On your own files:
//
//	go run ./examples/flights --flights 'flights-*.csv.gz' --weather weather.csv --out out
//
// Stop it or kill it at any moment, and the same command goes on from there.
//
// On Kafka, load the input into topics, and then start any number of instances:
//
//	go run ./examples/flights --brokers localhost:9092 --load
//	go run ./examples/flights --brokers localhost:9092 --partitions 4 --out out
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
	"strings"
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
		fmt.Fprintln(os.Stderr, "flights:", asFlags.Replace(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	s, err := parseFlags(args, stdout)
	if err != nil {
		return err
	}
	if err := refuseEmpty(s.flights, s.weather); err != nil {
		return err
	}
	generated, kept := s.flights == "" && s.readsFiles(), s.out != ""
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
	if s.kafka.brokers != nil {
		return onKafka(ctx, s, temp, stdout, stderr)
	}
	if !kept {
		s.out, s.config.StateDir = filepath.Join(temp, "out"), filepath.Join(temp, "state")
	}

	flights, allowed := limit(source[Flight](s.flights, s.input), s.rate), newQuota(s.stopAfter)
	if s.stopAfter > 0 {
		flights = paced(flights, allowed.pace)
	}
	app, err := local.New(s.topology(), s.config,
		local.From(flightsTopic, flights),
		local.From(weatherTopic, source[Weather](s.weather, s.input)),
		local.To(hourlyTopic, file.CSVSink[HourlyRow](filepath.Join(s.out, hourlyTopic.Name))),
		local.To(lateTopic, file.CSVSink[Flight](filepath.Join(s.out, lateTopic.Name))),
		local.To(carriersTopic, file.CSVSink[CarrierRow](filepath.Join(s.out, carriersTopic.Name))),
	)
	if err != nil {
		return err
	}
	return serve(ctx, app, s, kept, stdout, func() (ended bool, err error) {
		if s.savepoint == "" {
			err = runWithProgress(ctx, app, stderr)
		} else if err = runToSavepoint(ctx, app, s.savepoint, allowed.spent, stderr); err == nil {
			fmt.Fprintf(stdout, "Took a savepoint. To go on from it, give a new --state and --from-savepoint %s\n", s.savepoint)
		}
		if err != nil {
			return false, err
		}
		return app.Stats().Finished, report(context.WithoutCancel(ctx), app, s, kept, stdout)
	})
}

// report says how the run has ended, and sums up the results of a finished job.
func report(ctx context.Context, app *local.App, s settings, kept bool, stdout io.Writer) error {
	switch stats := app.Stats(); {
	case !stats.Finished && s.savepoint != "":
		return nil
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
	sum, err := summarize(ctx, results{s.out, app.Jobs()})
	if err != nil {
		return fmt.Errorf("the job has finished, but its results cannot be read back: %w", err)
	}
	if sum.isEmpty() {
		_, err = fmt.Fprintln(stdout, whyEmpty(app.Stats(), s))
		return err
	}
	where := "Nothing was kept. Give --out DIR to keep the results."
	if kept {
		jobs := strings.Join(app.Jobs(), ",")
		if len(app.Jobs()) > 1 {
			jobs = "{" + jobs + "}"
		}
		where = "The results are in " + filepath.Join(s.out, "{hourly,late,carriers}", jobs+"-*.csv")
	}
	_, err = fmt.Fprintf(stdout, "\n%v\n%s\n", sum, where)
	return err
}

func whyEmpty(stats local.Stats, s settings) string {
	if stats.Resumed {
		return s.out + " holds no results of this job. Any that it has are under its earlier --out; to write them again, give a new --state."
	}
	return "The input has no flights that could be read, so there are no results."
}
