// Command harness runs Millrace and its peers one after another on the same
// input, checks that their results agree, and reports the ratios. Start it with
// bench/run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A session is one run of the harness.
type session struct {
	bench   string // the directory of bench/run
	runs    int
	scale   float64
	quick   bool
	profile string

	scratch  string
	commands map[string][]string // of the engines that have been built
	broker   *broker             // nil until a workload needs it
	topics   int                 // made so far
}

const quickScale = 0.3

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	s := &session{commands: map[string][]string{}}
	flag.StringVar(&s.bench, "bench", "bench", "the `directory` of the engines' sources")
	flag.IntVar(&s.runs, "runs", 3, "how many times to measure each workload")
	flag.Float64Var(&s.scale, "scale", 1, "what to multiply the number of records by")
	flag.StringVar(&s.profile, "profile", "", "write a CPU profile of Millrace for each workload into this `directory`")
	flag.BoolVar(&s.quick, "quick", false, fmt.Sprintf("measure once, at a scale of %v, and Nexmark on hashmap only", quickScale))
	only := flag.String("only", "*", "the workloads to run, as `patterns` such as 'sum-*,nexmark-q5'")
	list := flag.Bool("list", false, "list the workloads")
	jsonFile := flag.String("json", "", "write each ratio and its target to this `file`")
	publish := flag.Bool("publish", false, "write the tables and the chart into docs/performance.md")
	flag.Parse()
	if s.quick {
		s.runs, s.scale = 1, s.scale*quickScale
	}
	chosen, err := choose(*only)
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; pick workloads with --only", flag.Arg(0))
	case s.runs < 1 || !(s.scale >= 0.001 && s.scale <= 100):
		return errors.New("--runs must be at least 1, and --scale from 0.001 to 100")
	case *publish && (s.runs < 3 || s.scale != 1 || len(chosen) < len(workloads) || s.profile != ""):
		return errors.New("--publish takes every workload, at full size, at least three times; leave out --quick, --only, --scale and --profile")
	case *list:
		for _, w := range chosen {
			fmt.Printf("%-22s %s\n", w.name, w.title)
		}
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	rows, err := s.measure(ctx, chosen)
	fmt.Print(tables(rows))
	if *jsonFile != "" {
		err = errors.Join(err, writeJSON(*jsonFile, rows))
	}
	if *publish && err == nil {
		err = publishTo(filepath.Join(s.bench, "..", "docs"), rows, s.runs)
	}
	return err
}

func choose(patterns string) ([]workload, error) {
	var names []string
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(names)
		for _, w := range workloads {
			if ok, _ := path.Match(pattern, w.name); ok {
				names = append(names, w.name)
			}
		}
		if len(names) == before {
			return nil, fmt.Errorf("no workload matches %q; --list names them", pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !slices.Contains(names, w.name) }), nil
}

// measure goes on after a workload fails, and returns the rows of the others.
func (s *session) measure(ctx context.Context, chosen []workload) (rows []row, err error) {
	if s.scratch, err = os.MkdirTemp("", "millrace-bench-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.broker.close(), os.RemoveAll(s.scratch)) }()
	if s.profile != "" {
		if err := os.MkdirAll(s.profile, 0o777); err != nil {
			return nil, err
		}
	}
	for _, w := range chosen {
		start := time.Now()
		got, failure := w.measure(s, ctx, w)
		if ctx.Err() != nil {
			return rows, errors.Join(err, context.Cause(ctx))
		}
		if failure != nil {
			log.Printf("%s failed: %v", w.name, failure)
			err = errors.Join(err, fmt.Errorf("%s: %w", w.name, failure))
			continue
		}
		log.Printf("%s: %s, in %v", w.name, got[0].describeRatio(), time.Since(start).Round(time.Second))
		rows = append(rows, got...)
	}
	return withNexmarkMean(rows), err
}
