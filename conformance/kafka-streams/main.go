// This command compares Millrace with Kafka Streams on random scenarios. Start
// it with conformance/run, which builds the Java side first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// maxShrunk is how many differences are shrunk and shown. The rest are counted.
const maxShrunk = 3

type settings struct {
	seed        uint64
	first, size int
	record      string
}

func main() {
	var set settings
	flag.Uint64Var(&set.seed, "seed", 1, "the series of scenarios")
	flag.IntVar(&set.first, "first", 0, "the number of the first scenario")
	flag.IntVar(&set.size, "scenarios", 6000, "how many scenarios to run")
	flag.StringVar(&set.record, "record", "", "save the scenarios and Kafka Streams' output in this `file`, relative to conformance/kafka-streams")
	flag.Parse()
	if flag.NArg() > 0 || set.size < 1 {
		fmt.Fprintln(os.Stderr, "conformance: it takes only flags, and at least one scenario")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	total, err := run(ctx, set)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	}
	fmt.Print(total)
	if total.differences > 0 {
		os.Exit(1)
	}
}

func run(ctx context.Context, set settings) (total *tally, err error) {
	java, err := startJVM(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, java.Close()) }()
	fmt.Printf("seed %d\n", set.seed)

	// Kafka Streams runs ahead, on a core of its own.
	answered := make(chan trial, 64)
	var stopped error
	go func() {
		defer close(answered)
		for i := set.first; i < set.first+set.size && stopped == nil; i++ {
			t := trial{Index: i, Scenario: scenario.Generate(set.seed, i)}
			if t.Theirs, stopped = java.Ask(t.Scenario); stopped == nil {
				answered <- t
			}
		}
	}()

	total = newTally()
	var failed, recorded []trial
	for t := range answered {
		v := t.judge()
		total.add(t.Scenario, v)
		if v.difference != "" && len(failed) < maxShrunk {
			failed = append(failed, t)
		}
		if set.record != "" {
			recorded = append(recorded, t)
		}
	}
	if stopped != nil {
		return nil, stopped
	}
	for _, t := range failed {
		if t, err = shrink(t, java.Ask); err != nil {
			return nil, err
		}
		fmt.Printf("\nconformance/run --seed %d --first %d --scenarios 1 shrinks to:\n%v%s\n", set.seed, t.Index, t.Scenario, t.judge().difference)
	}
	if set.record != "" {
		err = save(set.record, recorded)
	}
	return total, err
}

// shrink returns the smallest form of a trial that still shows a difference.
func shrink(t trial, ask func(scenario.Scenario) (scenario.Trace, error)) (_ trial, err error) {
	scenario.Shrink(t.Scenario, func(s scenario.Scenario) bool {
		smaller := trial{Index: t.Index, Scenario: s}
		if err == nil {
			smaller.Theirs, err = ask(s)
		}
		if err != nil || smaller.judge().difference == "" {
			return false
		}
		t = smaller
		return true
	})
	return t, err
}
