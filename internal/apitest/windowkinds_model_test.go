package apitest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

// modelSteps returns the start of the period that holds a time, and the bounds of its steps.
func modelSteps(w millrace.Cumulating, t int64) (bounds []int64) {
	period, step := w.Period.(millrace.Tumbling), w.Step.(millrace.Tumbling)
	start := t
	for (start-period.Offset.Milliseconds())%period.Size.Milliseconds() != 0 {
		start--
	}
	for at := start; at < start+period.Size.Milliseconds(); at++ {
		if at == start || (at-start-step.Offset.Milliseconds())%step.Size.Milliseconds() == 0 {
			bounds = append(bounds, at)
		}
	}
	return append(bounds, start+period.Size.Milliseconds())
}

// modelCumulating is modelWindows for cumulating ones.
func modelCumulating(w millrace.Cumulating, events []modelEvent, lateness int64) (results map[window][]modelEvent, late []int64) {
	results = map[window][]modelEvent{}
	for _, e := range events {
		bounds := modelSteps(w, e.time)
		for _, end := range bounds {
			if key := (window{Key: e.key, Start: at(bounds[0]), End: at(end)}); end > e.time && end+lateness > e.watermark {
				results[key] = append(results[key], e)
			}
		}
		if bounds[len(bounds)-1]+lateness <= e.watermark {
			late = append(late, int64(e.id))
		}
	}
	return results, late
}

// modelDynamicSessions is modelSessions for a gap from each record.
func modelDynamicSessions(w millrace.DynamicSessions[int64], events []modelEvent, lateness int64) (results map[window][]modelEvent, late []int64) {
	results = map[window][]modelEvent{}
	sealed := map[window]bool{}
	for _, e := range events {
		reach := e.time + w.Gap(int64(e.id)).Milliseconds()
		start, end, members := e.time, reach, []modelEvent{e}
		var passed []window
		for s, records := range results {
			switch from, to := s.Start.UnixMilli(), s.End.UnixMilli(); {
			case s.Key != e.key || sealed[s] || to < e.time:
			case to+lateness < e.watermark:
				passed = append(passed, s)
			case from <= reach:
				start, end, members = min(start, from), max(end, to), append(members, records...)
				delete(results, s)
			}
		}
		if end+lateness < e.watermark {
			late = append(late, int64(e.id))
			continue
		}
		for _, s := range passed {
			sealed[s] = true
		}
		slices.SortFunc(members, func(a, b modelEvent) int { return a.id - b.id })
		results[window{Key: e.key, Start: at(start), End: at(end)}] = members
	}
	return results, late
}

// withNewerKind returns a scenario with cumulating windows or dynamic sessions.
func withNewerKind(r *rand.Rand) windowScenario {
	s := newWindowScenario(r)
	if step, longest := 1+r.IntN(6), 1+r.IntN(30); r.IntN(2) == 0 {
		s.windows = millrace.Cumulating{
			Period: millrace.Tumbling{Size: ms(step + r.IntN(30)), Offset: ms(r.IntN(9) - 4)},
			Step:   millrace.Tumbling{Size: ms(step), Offset: ms(r.IntN(2) * r.IntN(5))},
		}
	} else {
		// Most gaps are short, so that a long one has several sessions to join.
		s.windows = millrace.DynamicSessions[int64]{MaxGap: ms(longest), Gap: func(id int64) time.Duration {
			return ms(min(longest, []int{0, 1, longest, 2, 0, 3, longest / 2}[id%7]))
		}}
	}
	return s
}

func TestCumulatingWindowsAndDynamicSessionsAgreeWithABatchModel(t *testing.T) {
	for seed := range 2 * *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 3))
			withNewerKind(r).check(t, r)
		})
	}
}
