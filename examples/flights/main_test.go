package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/local"
)

const weekSummary = `
6368 flights: 6318 in 504 hourly rows, and 50 that came after their hour had closed.

origin     flights  delay_min  low_visibility
LGA           2161      21986             200
EWR           2116      22520             218
JFK           2041      27825             401
all 3         6318      72331             819

carrier    flights  delay_min
ALDER         2161      31677
BIRCH         1322      18801
CEDAR          935      13501
ELM            756       9213
FIR            493       6706
and 3 more
`

func TestNoFlagsRunAGeneratedWeekAndKeepNothing(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("TMPDIR", dir)
	var stdout, stderr strings.Builder
	if err := run(t.Context(), nil, &stdout, &stderr); err != nil {
		t.Fatal(err)
	}
	mustContain(t, stdout.String(), "generated week", weekSummary, "Nothing was kept")
	mustContain(t, stderr.String(), "read 6853 ", "late 50 ")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAFinishedJobAddsNothing(t *testing.T) {
	f := generatedWeek(t)
	succeed(t, "--out", f.out)
	mustContain(t, succeed(t, "--out", f.out), "already finished", weekSummary)
	committed(t, f.out).mustEqual(t, f.want(t))
}

func TestTheSummaryCoversOneJobsFiles(t *testing.T) {
	f := generatedWeek(t)
	succeed(t, f.args()...)
	f.state = t.TempDir()
	mustContain(t, succeed(t, f.args()...), weekSummary)

	if err := os.RemoveAll(filepath.Join(f.out, "late")); err != nil {
		t.Fatal(err)
	}
	mustContain(t, succeed(t, f.args()...), "files were moved")
	f.out = t.TempDir()
	said := succeed(t, f.args()...)
	mustContain(t, said, "no results of this job", "a new --state")
	if strings.Contains(said, "The results are in") {
		t.Errorf("it points to results that are not there: %s", said)
	}
}

func TestChangedInputIsReported(t *testing.T) {
	for name, change := range map[string]func([]string) []string{
		"grown":  func(lines []string) []string { return append(lines, lines[1]) },
		"edited": func(lines []string) []string { lines[9] += "0"; return lines },
		"cut":    func(lines []string) []string { return lines[:100] },
	} {
		t.Run(name, func(t *testing.T) {
			f := generatedWeek(t)
			want := f.want(t)
			succeed(t, f.args()...)
			rewrite(t, f.flights, change(readLines(f.flights)))
			err := run(t.Context(), f.args(), io.Discard, io.Discard)
			if !errors.Is(err, local.ErrInputChanged) {
				t.Fatalf("got %v, want ErrInputChanged", err)
			}
			mustContain(t, err.Error(), "flights.csv")
			committed(t, f.out).mustEqual(t, want)
		})
	}
}

// splitFlights deals the flights out to three files of unequal length.
func splitFlights(t *testing.T, f fixture) fixture {
	t.Helper()
	lines := readLines(f.flights)
	parts := [][]string{{flightsHeader}, {flightsHeader}, {flightsHeader}}
	for i, line := range lines[1:] {
		part := i % 3
		if i > len(lines)/2 {
			part = i % 2
		}
		parts[part] = append(parts[part], line)
	}
	dir := t.TempDir()
	for i, part := range parts {
		rewrite(t, filepath.Join(dir, fmt.Sprintf("part-%d.csv", i)), part)
	}
	f.flights = filepath.Join(dir, "part-*.csv")
	return f
}

func TestAGlobGivesTheSameResultsInEverySetting(t *testing.T) {
	split := splitFlights(t, generatedWeek(t))
	want := split.want(t)
	if len(want.late) == 0 {
		t.Fatal("the input has no late flights")
	}
	for _, flags := range append(everySetting(), []string{"--partitions=3", "--cache-bytes=300", "--rate=30000"}) {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			for _, every := range []string{"1h", "2ms"} {
				f := split.afresh(t)
				succeed(t, f.args(append(flags, "--checkpoint-every", every)...)...)
				committed(t, f.out).mustEqual(t, want)
			}
		})
	}
}

func TestMaxDelay(t *testing.T) {
	week := generatedWeek(t)
	for _, delay := range []time.Duration{0, 45 * time.Minute, 72 * time.Hour} {
		f := week.afresh(t)
		succeed(t, f.args("--max-delay", delay.String())...)
		committed(t, f.out).mustEqual(t, model(t, f.flights, f.weather, delay))
	}
}

func TestCacheBytes(t *testing.T) {
	week := generatedWeek(t)
	for size, want := range map[string]int{"0": len(readLines(week.flights)) - 1, "1000000": len(airlines)} {
		f := week.afresh(t)
		succeed(t, f.args("--cache-bytes", size, "--checkpoint-every=1h")...)
		if got := len(readRows(t, filepath.Join(f.out, "carriers", "*.csv"), carriersHeader)); got != want {
			t.Errorf("--cache-bytes %s gives %d updates of carriers, want %d", size, got, want)
		}
	}
}

func TestVisibilityAndLateRows(t *testing.T) {
	f := generatedWeek(t)
	rewrite(t, f.weather, []string{weatherHeader,
		"2025-03-03T10:10:00Z,AAA,,,,2.99",
		"2025-03-03T10:20:00Z,AAA,,,,",
		"2025-03-03T10:30:00Z,AAA,,,,3",
	})
	late := `2025-03-03T10:59:00Z,2025-03-03 09:05 EST,AAA,"B, C",ELM,007,NA,186`
	rewrite(t, f.flights, []string{flightsHeader,
		"2025-03-03T10:09:00Z,,AAA,,ELM,1,,1", // no weather yet
		"2025-03-03T10:30:00Z,,AAA,,ELM,2,,2", // 3 miles is not low
		"2025-03-03T10:25:00Z,,AAA,,ELM,3,,4", // not measured
		"2025-03-03T13:59:00Z,,ZZZ,,OAK,4,,-8",
		"2025-03-03T10:10:00Z,,AAA,,ELM,5,,16", // low, and just in time
		"2025-03-03T14:00:00Z,,ZZZ,,OAK,6,,0",
		late,
	})
	succeed(t, f.args()...)
	got := committed(t, f.out)
	got.mustEqual(t, outcome{
		hourly: []string{"AAA,2025-03-03T10:00:00Z,4,23,1", "ZZZ,2025-03-03T13:00:00Z,1,-8,0", "ZZZ,2025-03-03T14:00:00Z,1,0,0"},
		late:   []string{strings.ReplaceAll(late, `"`, "")},
		totals: []string{"ELM,5,209", "OAK,2,-8"},
	})
}

func TestMistakenFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"--flights f.csv":                 "--flights and --weather go together",
		"--weather w.csv":                 "--flights and --weather go together",
		"--flights f.csv --weather w.csv": "f.csv: no such file",
		"--flights a.csv b.csv":           "put a glob in quotes",
		"--state s":                       "--state needs --out",
		"--backend rocks":                 "lsm",
		"--partitions -1":                 "--partitions is negative",
		"--cache-bytes -1":                "--cache-bytes is negative",
		"--max-delay -1h":                 "--max-delay is negative",
		"--checkpoint-every 0":            "--checkpoint-every is not positive",
		"--rate -1":                       "--rate is negative",
		"--fast":                          "see --help",
	} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestHelp(t *testing.T) {
	var stdout strings.Builder
	if err := run(t.Context(), []string{"--help"}, &stdout, io.Discard); !errors.Is(err, flag.ErrHelp) {
		t.Fatal(err)
	}
	mustContain(t, stdout.String(), "Usage: flights", "-max-delay")
}
