package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A unit is something to compare.
type unit struct {
	name   string
	lower  bool // is better
	of     func(sample) float64
	format func(float64) string
}

var (
	perSecond    = &unit{"records/s", false, func(s sample) float64 { return float64(s.Read) / s.Seconds }, metric}
	perCPUSecond = &unit{"records/CPU s", false, func(s sample) float64 { return float64(s.Read) / s.CPUSeconds }, metric}
	peakMemory   = &unit{"MiB", true, func(s sample) float64 { return s.peakBytes }, func(b float64) string { return fmt.Sprintf("%.0f", b/mib) }}
	milliseconds = &unit{"ms", true, nil, func(seconds float64) string { return fmt.Sprintf("%.0f", seconds*1000) }}
)

func (u *unit) each(samples []sample) (values []float64) {
	for _, s := range samples {
		values = append(values, u.of(s))
	}
	return values
}

// A row is a comparison, with a pair of values for each run.
type row struct {
	workload
	peer         string
	unit         *unit
	ours, theirs []float64

	// Only a row of throughput has these.
	ourSamples, theirSamples []sample
}

func throughput(w workload, peer string, by *unit, ours, theirs []sample) row {
	return row{w, peer, by, by.each(ours), by.each(theirs), ours, theirs}
}

func (r *row) add(our, their float64) {
	r.ours, r.theirs = append(r.ours, our), append(r.theirs, their)
}

// ratios returns each run's, such that higher is better for Millrace.
func (r *row) ratios() (ratios []float64) {
	for i, our := range r.ours {
		if r.unit.lower {
			ratios = append(ratios, r.theirs[i]/our)
		} else {
			ratios = append(ratios, our/r.theirs[i])
		}
	}
	return ratios
}

func (r *row) ratio() float64 { return median(r.ratios()) }

func (r *row) met() bool { return r.ratio() >= r.target }

func (r *row) describeRatio() string {
	ratios := r.ratios()
	if len(ratios) == 1 {
		return figure(ratios[0]) + "×"
	}
	return fmt.Sprintf("%s× (%s–%s)", figure(median(ratios)), figure(slices.Min(ratios)), figure(slices.Max(ratios)))
}

// withNexmarkMean adds the geometric mean after the queries, if all of them ran.
func withNexmarkMean(rows []row) []row {
	isQuery := func(r row) bool { return strings.HasPrefix(r.name, "nexmark-") }
	queries := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !isQuery(r) })
	if len(queries) < len(nexmark) {
		return rows
	}
	mean := row{
		workload: workload{name: "nexmark-mean", title: "Nexmark, geometric mean", target: nexmarkMeanTarget},
		peer:     "Flink, faster backend", unit: perSecond,
	}
	for run := range queries[0].ours {
		our, their := 1.0, 1.0
		for _, q := range queries {
			our *= math.Pow(q.ours[run], 1/float64(len(queries)))
			their *= math.Pow(q.theirs[run], 1/float64(len(queries)))
		}
		mean.add(our, their)
	}
	return slices.Insert(rows, slices.IndexFunc(rows, isQuery)+len(queries), mean)
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// figure gives two or three digits, rounded down so that a near miss does not read as its target.
func figure(x float64) string {
	decimals := 2
	if x >= 10 {
		decimals = 0
	} else if x >= 2 {
		decimals = 1
	}
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Floor(x*scale+1e-9)/scale, 'f', decimals, 64)
}

func metric(x float64) string {
	if x >= million {
		return figure(x/million) + "M"
	}
	return figure(x/1000) + "k"
}
