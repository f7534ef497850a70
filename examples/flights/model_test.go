package main

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"
	"time"
)

// An outcome is what must not depend on settings or crashes: sorted lines.
type outcome struct{ hourly, late, totals []string }

func (got outcome) mustEqual(t *testing.T, want outcome) {
	t.Helper()
	compare := func(name string, got, want []string) {
		t.Helper()
		if slices.Equal(got, want) {
			return
		}
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		t.Errorf("%s: got %d rows, want %d; the first difference is %q, want %q",
			name, len(got), len(want), got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
	}
	compare("hourly", got.hourly, want.hourly)
	compare("late", got.late, want.late)
	compare("totals", got.totals, want.totals)
}

// model computes the outcome in one batch, with no code of the library or the job.
func model(t *testing.T, flightsGlob, weatherPath string, maxDelay time.Duration) outcome {
	t.Helper()
	type report struct {
		at  time.Time
		low bool
	}
	reports := map[string][]report{}
	for _, row := range readRows(t, weatherPath, weatherHeader) {
		low := row[5] != "" && must(strconv.ParseFloat(row[5], 64)) < 3
		reports[row[1]] = append(reports[row[1]], report{must(time.Parse(time.RFC3339, row[0])), low})
	}

	var o outcome
	type sums struct{ flights, delay, low int }
	hours, carriers := map[string]sums{}, map[string]sums{}
	for _, path := range must(filepath.Glob(flightsGlob)) {
		var newest time.Time // each file has its own watermark
		for _, row := range readRows(t, path, flightsHeader) {
			at, origin, carrier, delay := must(time.Parse(time.RFC3339, row[0])), row[2], row[4], must(strconv.Atoi(row[7]))
			c := carriers[carrier]
			carriers[carrier] = sums{flights: c.flights + 1, delay: c.delay + delay}

			if at.After(newest) {
				newest = at
			}
			hour := at.Truncate(time.Hour)
			if newest.Sub(hour) >= time.Hour+maxDelay {
				o.late = append(o.late, strings.Join(row, ","))
				continue
			}
			key, known := origin+","+hour.UTC().Format(time.RFC3339), reports[origin]
			h := hours[key]
			if n := sort.Search(len(known), func(i int) bool { return known[i].at.After(at) }); n > 0 && known[n-1].low {
				h.low++
			}
			hours[key] = sums{h.flights + 1, h.delay + delay, h.low}
		}
	}
	for key, h := range hours {
		o.hourly = append(o.hourly, fmt.Sprintf("%s,%d,%d,%d", key, h.flights, h.delay, h.low))
	}
	for carrier, c := range carriers {
		o.totals = append(o.totals, fmt.Sprintf("%s,%d,%d", carrier, c.flights, c.delay))
	}
	slices.Sort(o.hourly)
	slices.Sort(o.late)
	slices.Sort(o.totals)
	return o
}

const (
	hourlyHeader   = "origin,hour,flights,delay_min,low_visibility"
	carriersHeader = "carrier,flights,delay_min"
)

// committed reads the outcome in an output directory, and checks that no update
// of a carrier is doubled or out of order.
func committed(t *testing.T, out string) outcome {
	t.Helper()
	totals, flights := map[string]string{}, map[string]int{}
	for _, row := range readRows(t, filepath.Join(out, "carriers", "*.csv"), carriersHeader) {
		n := must(strconv.Atoi(row[1]))
		if n <= flights[row[0]] {
			t.Fatalf("the update %q follows one with %d flights", row, flights[row[0]])
		}
		totals[row[0]], flights[row[0]] = strings.Join(row, ","), n
	}
	return outcome{
		hourly: sortedLines(t, filepath.Join(out, "hourly", "*.csv"), hourlyHeader),
		late:   sortedLines(t, filepath.Join(out, "late", "*.csv"), flightsHeader),
		totals: slices.Sorted(maps.Values(totals)),
	}
}

func sortedLines(t *testing.T, glob, header string) (lines []string) {
	t.Helper()
	for _, row := range readRows(t, glob, header) {
		lines = append(lines, strings.Join(row, ","))
	}
	slices.Sort(lines)
	return lines
}

// readRows returns the rows of the matching files, which must each have the header.
func readRows(t *testing.T, glob, header string) (rows [][]string) {
	t.Helper()
	for _, path := range must(filepath.Glob(glob)) {
		var r io.Reader = strings.NewReader(string(must(os.ReadFile(path))))
		if strings.HasSuffix(path, ".gz") {
			r = must(gzip.NewReader(r))
		}
		all := must(csv.NewReader(r).ReadAll())
		if len(all) == 0 || strings.Join(all[0], ",") != header {
			t.Fatalf("%s does not start with %s", path, header)
		}
		rows = append(rows, all[1:]...)
	}
	return rows
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
