package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A summary describes a job's committed results. It is made from the files,
// because an App's Stats cover only the last run.
type summary struct {
	hours    int
	origins  map[string]Tally
	late     int64
	carriers map[string]Total

	unfinished bool // the job may have open hours
}

func summarize(ctx context.Context, r results) (summary, error) {
	s := summary{origins: map[string]Tally{}, carriers: map[string]Total{}}
	err := errors.Join(
		readBack(ctx, r, hourlyTopic.Name, func(row HourlyRow) {
			s.hours++
			s.origins[row.Origin] = s.origins[row.Origin].plus(row.Tally)
		}),
		readBack(ctx, r, lateTopic.Name, func(Flight) { s.late++ }),
		readBack(ctx, r, carriersTopic.Name, func(row CarrierRow) {
			s.carriers[row.Carrier] = row.Total // files sort in commit order
		}),
	)
	return s, err
}

func (t Tally) plus(u Tally) Tally {
	return Tally{t.Flights + u.Flights, t.DelayMin + u.DelayMin, t.LowVisibility + u.LowVisibility}
}

func (s summary) isEmpty() bool { return s.hours == 0 && s.late == 0 && len(s.carriers) == 0 }

func (s summary) String() string {
	var all Tally
	for _, t := range s.origins {
		all = all.plus(t)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d flights: %d in %d hourly rows, and %d that came after their hour had closed.\n",
		all.Flights+s.late, all.Flights, s.hours, s.late)
	var total int64
	for _, t := range s.carriers {
		total += t.Flights
	}
	switch {
	case total == all.Flights+s.late:
	case s.unfinished:
		fmt.Fprintf(&b, "The carriers have %d, because the job has not finished.\n", total)
	default:
		fmt.Fprintf(&b, "The carriers have %d, so some of the job's files were moved or went to another --out.\n", total)
	}

	const originLine = "%-8s %9v %10v %15v\n"
	fmt.Fprintf(&b, "\n"+originLine, "origin", "flights", "delay_min", "low_visibility")
	for _, origin := range busiest(s.origins, func(t Tally) int64 { return t.Flights }) {
		t := s.origins[origin]
		fmt.Fprintf(&b, originLine, origin, t.Flights, t.DelayMin, t.LowVisibility)
	}
	fmt.Fprintf(&b, originLine, fmt.Sprint("all ", len(s.origins)), all.Flights, all.DelayMin, all.LowVisibility)

	const carrierLine = "%-8s %9v %10v\n"
	fmt.Fprintf(&b, "\n"+carrierLine, "carrier", "flights", "delay_min")
	shown := busiest(s.carriers, func(t Total) int64 { return t.Flights })
	for _, carrier := range shown {
		t := s.carriers[carrier]
		fmt.Fprintf(&b, carrierLine, carrier, t.Flights, t.DelayMin)
	}
	if rest := len(s.carriers) - len(shown); rest > 0 {
		fmt.Fprintf(&b, "and %d more\n", rest)
	}
	return b.String()
}

// busiest returns the five keys with the most flights.
func busiest[V any](rows map[string]V, flights func(V) int64) []string {
	keys := slices.SortedFunc(maps.Keys(rows), func(a, b string) int {
		return cmp.Or(cmp.Compare(flights(rows[b]), flights(rows[a])), cmp.Compare(a, b))
	})
	return keys[:min(5, len(keys))]
}
