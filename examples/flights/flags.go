package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

const usage = `Usage: flights [flags]

Joins flights to the weather at their airports, and sums them up by hour and by
carrier. With no flags it runs on a generated week and keeps nothing.

On Kafka, run it once with --brokers and --load, and then with --brokers alone,
as many times at once as you want instances.

`

// settings are what the command line asks for.
type settings struct {
	flights, weather string // both empty for generated input
	out              string // empty to keep nothing
	maxDelay         time.Duration
	rate             int
	stopAfter        int
	savepoint        string
	input            file.Options
	skipBadRows      bool
	listen           string
	config           local.Config
	kafka            kafkaSettings
}

func (s settings) topology() *millrace.Topology {
	t := newTopology(s.kafka.prefix(), s.maxDelay)
	if s.skipBadRows {
		t.SkipFailures()
	}
	return t
}

// parseFlags returns [flag.ErrHelp] if it was asked for help and has written it.
func parseFlags(args []string, help io.Writer) (settings, error) {
	s := settings{config: local.Config{OpenBucket: openBucket}}
	flags := flag.NewFlagSet("flights", flag.ContinueOnError)
	flags.StringVar(&s.flights, "flights", "", "CSV or JSON `file` of flights, or a quoted glob; gzip is fine (default: generated)")
	flags.StringVar(&s.weather, "weather", "", "CSV or JSON `file` of weather reports in time order (default: generated)")
	addInputFlags(flags, &s.input)
	flags.BoolVar(&s.skipBadRows, "skip-bad-rows", false, "log a row that cannot be read and go on, instead of stopping")
	flags.StringVar(&s.out, "out", "", "`directory` for hourly/, late/ and carriers/ (default: temporary)")
	flags.StringVar(&s.config.StateDir, "state", "", "`directory` to keep state in and resume from (default: .state in --out)")
	flags.TextVar(&s.config.Backend, "backend", millrace.Auto, "where working state is kept: `auto|memory|lsm`")
	flags.IntVar(&s.config.Partitions, "partitions", 0, "tasks per stage (default: as in the state, or one per core; on Kafka, one per file)")
	flags.Int64Var(&s.config.CacheBytes, "cache-bytes", 10<<20, "size of the record cache; 0 is off")
	flags.DurationVar(&s.maxDelay, "max-delay", 3*time.Hour, "how long an hour stays open for delayed flights")
	flags.DurationVar(&s.config.CheckpointEvery, "checkpoint-every", 5*time.Second, "time between checkpoints, which without --brokers also commit the output")
	flags.IntVar(&s.rate, "rate", 0, "most flights to read in a second, over all files (default: no limit)")
	flags.StringVar(&s.config.Checkpoints, "checkpoints", "", "path or `URL` (file, s3, gs, azblob) to keep checkpoints at (default: in --state)")
	flags.StringVar(&s.savepoint, "savepoint", "", "new `directory` or URL to write a savepoint to when the job stops")
	flags.IntVar(&s.stopAfter, "stop-after", 0, "stop with the --savepoint after about this many flights")
	flags.StringVar(&s.config.FromSavepoint, "from-savepoint", "", "`directory` or URL of a savepoint to start from, with a new --state")
	flags.StringVar(&s.listen, "listen", "", "`address`, such as localhost:7070, to serve the console and the stores on until interrupted")
	addKafkaFlags(flags, &s.kafka)

	flags.SetOutput(io.Discard) // the caller reports errors
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	if err != nil {
		return s, fmt.Errorf("%w; see --help", err)
	}
	if flags.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q; name files with --flights and --weather, and put a glob in quotes", flags.Arg(0))
	}
	s.config.NoCache = s.config.CacheBytes == 0
	if s.out != "" && s.config.StateDir == "" {
		s.config.StateDir = filepath.Join(s.out, ".state")
	}
	return s, cmp.Or(s.kafka.check(flags), s.check())
}

func (s settings) check() error {
	unkept := s.out == "" && s.kafka.brokers == nil
	switch {
	case (s.flights == "") != (s.weather == ""):
		return errors.New("--flights and --weather go together; give both, or neither for a generated week")
	case unkept && s.config.StateDir != "":
		return errors.New("--state needs --out, because a resumed run does not write the earlier results again")
	case unkept && (s.config.Checkpoints != "" || s.savepoint != "" || s.config.FromSavepoint != ""):
		return errors.New("--checkpoints and savepoints need --out, because a resumed run does not write the earlier results again")
	case s.stopAfter < 0:
		return errors.New("--stop-after is negative; give a number of flights")
	case s.stopAfter > 0 && s.savepoint == "":
		return errors.New("--stop-after needs --savepoint; name a new directory for it")
	case s.config.Partitions < 0:
		return errors.New("--partitions is negative; give the number of tasks per stage")
	case s.config.CacheBytes < 0:
		return errors.New("--cache-bytes is negative; give a size, or 0 for no cache")
	case s.maxDelay < 0:
		return errors.New("--max-delay is negative; give a duration such as 3h")
	case s.config.CheckpointEvery <= 0:
		return errors.New("--checkpoint-every is not positive; give a duration such as 5s")
	case s.rate < 0:
		return errors.New("--rate is negative; give flights a second, or 0 for no limit")
	}
	return nil
}
