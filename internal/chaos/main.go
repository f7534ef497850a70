// Chaos runs an application as several processes, under load and seeded faults,
// and compares its committed output with a batch model. scripts/chaos gives it
// brokers, and runs it from the root of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	brokers []string
	seed    uint64
	faults  int
	limit   time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "chaos:", err)
		}
		os.Exit(1)
	}
}

// errReported is a failure that has been printed, so that the verdict can come last.
var errReported = errors.New("failed")

func run(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == "instance" {
		return runInstance(ctx, args[1])
	}
	var s settings
	flags := flag.NewFlagSet("chaos", flag.ExitOnError)
	flags.IntVar(&s.faults, "faults", len(deck), "how many faults to inject; the default has every kind")
	flags.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "seed of the input and the faults")
	flags.DurationVar(&s.limit, "limit", 0, "time after which the run fails (default: 3 minutes, and 20 seconds a fault)")
	brokers := flags.String("brokers", "", "the three `addresses` that scripts/kafka up printed; scripts/chaos sets this")
	checkOnly := flags.Bool("check-flags", false, "stop after reading the flags")
	_ = flags.Parse(args) // It exits at an error.
	switch s.brokers = strings.Split(*brokers, ","); {
	case flags.NArg() > 0 || s.faults < 0 || s.limit < 0:
		return errors.New("give only flags, and no negative number; see --help")
	case *checkOnly:
		return nil
	case len(s.brokers) != 3:
		return errors.New("it needs three brokers; run scripts/chaos, which starts them")
	case s.limit == 0:
		s.limit = 3*time.Minute + time.Duration(s.faults)*20*time.Second
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, fmt.Errorf("the time limit of %v has passed", s.limit))
	defer cancel()

	dir, err := os.MkdirTemp("", "millrace-chaos-")
	if err != nil {
		return err
	}
	fmt.Printf("seed %d\n", s.seed)
	v, err := runTrial(ctx, s, dir)
	if err == nil && !v.exact() {
		err = errors.New("the output differs from the model:\n" + strings.Join(v.examples, "\n"))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "chaos: %v\nThe instances' logs and state are in %s. The seed was %d.\n", err, dir, s.seed)
		err = errReported
	} else {
		err = os.RemoveAll(dir)
	}
	if v != nil {
		fmt.Printf("%d faults, %d records, %d lost, %d duplicated\n", s.faults, v.records, v.lost, v.duplicated)
	}
	return err
}
