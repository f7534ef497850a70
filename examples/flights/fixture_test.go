package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A fixture is input files and a place for the job's output and state.
type fixture struct{ flights, weather, out, state string }

func generatedWeek(t *testing.T) fixture {
	t.Helper()
	flights, weather, err := generateWeek(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return fixture{flights: flights, weather: weather}.afresh(t)
}

// afresh returns the same input with no output or state.
func (f fixture) afresh(t *testing.T) fixture {
	dir := t.TempDir()
	f.out, f.state = filepath.Join(dir, "out"), filepath.Join(dir, "state")
	return f
}

func (f fixture) args(more ...string) []string {
	return append([]string{"--flights", f.flights, "--weather", f.weather, "--out", f.out, "--state", f.state}, more...)
}

func (f fixture) want(t *testing.T) outcome {
	t.Helper()
	return model(t, f.flights, f.weather, 3*time.Hour)
}

// succeed runs the program in this process and returns its standard output.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if err := run(t.Context(), args, &stdout, &stderr); err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return stdout.String()
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func readLines(path string) []string { return strings.Fields(string(must(os.ReadFile(path)))) }

func rewrite(t *testing.T, path string, lines []string) {
	t.Helper()
	if err := writeLines(path, lines); err != nil {
		t.Fatal(err)
	}
}

// everySetting returns the flags for both backends, 1 and 4 partitions, and the
// cache on and off. The first and the last have nothing in common.
func everySetting() (settings [][]string) {
	for _, backend := range []string{"memory", "lsm"} {
		for _, partitions := range []string{"1", "4"} {
			for _, cache := range []int{10 << 20, 0} {
				settings = append(settings, []string{"--backend=" + backend, "--partitions=" + partitions, "--cache-bytes=" + strconv.Itoa(cache)})
			}
		}
	}
	return settings
}
