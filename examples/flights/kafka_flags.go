package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

type kafkaSettings struct {
	brokers               []string // nil for the embedded runtime
	application           string
	load, results, follow bool
	sessionTimeout        time.Duration
}

func addKafkaFlags(flags *flag.FlagSet, k *kafkaSettings) {
	flags.Func("brokers", "run on the Kafka brokers at these `addresses`, separated by commas", func(list string) error {
		if k.brokers = strings.Split(list, ","); slices.Contains(k.brokers, "") {
			return errors.New("give host:port, such as localhost:9092")
		}
		return nil
	})
	flags.StringVar(&k.application, "application", "flights", "with --brokers: the `name` that instances share, which starts those of their topics")
	flags.BoolVar(&k.load, "load", false, "with --brokers: only create the topics and load the input, one partition for each file")
	flags.BoolVar(&k.results, "results", false, "with --brokers: only read back the results so far")
	flags.BoolVar(&k.follow, "follow", false, "with --brokers: wait for more input instead of finishing")
	flags.DurationVar(&k.sessionTimeout, "session-timeout", 10*time.Second, "with --brokers: how long an instance may be silent before its work moves")
}

func (k kafkaSettings) prefix() string {
	if k.brokers == nil {
		return ""
	}
	return k.application + "."
}

func (s settings) readsFiles() bool { return s.kafka.brokers == nil || s.kafka.load }

// check refuses the flags that would have no effect.
func (k kafkaSettings) check(flags *flag.FlagSet) (err error) {
	files := []string{"flights", "weather", "time-layout", "windows-1252", "zone", "decimal"}
	flags.Visit(func(f *flag.Flag) {
		among := func(names ...string) bool { return slices.Contains(names, f.Name) }
		var why string
		switch {
		case k.brokers == nil && among("application", "load", "results", "follow", "session-timeout"):
			why = "needs --brokers"
		case k.brokers == nil || among("brokers", "application"):
		case among("savepoint", "stop-after", "from-savepoint", "rate"):
			why = "is only for the embedded runtime in this example; leave it or --brokers out"
		case k.load && !among(files...) && !among("load", "skip-bad-rows"):
			why = "does not go with --load, which only fills the topics; give it to a later run"
		case !k.load && among(files...):
			why = "needs --load, because on Kafka the job reads topics"
		case k.results && !k.load && !among("results", "out"):
			why = "does not go with --results, which runs nothing"
		}
		if why != "" && err == nil {
			err = fmt.Errorf("--%s %s", f.Name, why)
		}
	})
	return err
}
