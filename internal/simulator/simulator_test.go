package simulator

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var (
	seedFlag     = flag.Uint64("seed", 0, "the one seed to run, or with -duration the first")
	durationFlag = flag.Duration("duration", 0, "how long to run seeds for, from -seed or else a random one")
)

// defaultRuns is a count and not a time, so that a slow machine covers as much.
const defaultRuns = 200

// maxFailures is enough to tell one fault from several.
const maxFailures = 5

// features must each be exercised by a set of runs.
var features = []string{
	"fixed watermark", "in-order watermark", "adaptive watermark",
	"branch", "flat map", "rekey", "merge", "diamond", "chain of three stores",
	"count", "reduce", "aggregate", "group-by of an aggregate", "group-by of windows", "group-by of a versioned table",
	"tumbling", "hopping", "hopping with Merge", "sliding", "sessions", "stamp end", "stamp earliest", "stamp latest",
	"months", "cumulating", "cumulating with Merge", "dynamic sessions",
	"summary of windows", "distinct count in windows", "summary of a stream", "summary of groups",
	"final results", "panes", "every update", "allowed lateness", "suppress until close", "windows of windows", "late stream",
	"waiting join on a topic's table", "waiting join on a stream's table", "waiting join on a shared table",
	"inner stream join", "left stream join", "outer stream join", "timers",
	"join from behind the watermark", "session from behind the watermark",
	"sort by time", "ties in time order", "previous record", "pattern", "pattern that times out",
	"running with Remove", "running with Merge", "running with neither", "running with ready aggregators",
	"memory backend", "lsm backend", "tiny memory budget", "spill", "no cache", "tiny cache", "large cache",
	"checkpoint", "rest before the end of input", "parcel held behind a barrier", "savepoint rescale", "change of backend",
	"crash", "crash before any checkpoint", "crash during a checkpoint", "crash before publishing", "crash after a rescale",
}

// A tally counts how often each feature has been exercised.
type tally map[string]int

func (t tally) add(feature string) { t[feature]++ }

func TestReplaysAgree(t *testing.T) {
	first, began, used := *seedFlag, time.Now(), tally{}
	more := func(runs uint64) bool { return runs < defaultRuns }
	switch {
	case *durationFlag > 0:
		more = func(uint64) bool { return time.Since(began) < *durationFlag }
		if first == 0 {
			first = 1 + rand.Uint64N(1e12)
		}
	case first != 0:
		t.Log(strings.Join(run(t, first, used), "\n"))
		return
	default:
		first = 1
	}

	var runs uint64
	for failures := 0; more(runs) && failures < maxFailures; runs++ {
		if run(t, first+runs, used) == nil {
			failures++
		}
	}
	var report strings.Builder
	for _, feature := range features {
		fmt.Fprintf(&report, "\n%9d %s", used[feature], feature)
		if used[feature] == 0 && !t.Failed() {
			defer t.Errorf("no run exercised %q; run for longer, or make it more likely", feature)
		}
	}
	t.Logf("%d runs, of seeds %d to %d, in %v:%s", runs, first, first+runs-1, time.Since(began).Round(time.Second), &report)
}

// run returns the story of a seed's run, or reports its failure and returns nil.
func run(t *testing.T, seed uint64, used tally) []string {
	t.Helper()
	story, err := simulate(seed, used)
	if err != nil {
		t.Errorf("seed %d: %v\n\n%s\n\nreplay it with: go test ./internal/simulator -v -seed %[1]d", seed, err, strings.Join(story, "\n"))
		return nil
	}
	return story
}
