package apitest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A modelEvent's id is its value, and its watermark that of its partition before it.
// lowest is that of the slowest partition.
type modelEvent struct {
	key                     string
	id, partition           int
	time, watermark, lowest int64
}

// modelSessions is modelWindows for sessions, whose records from behind their
// watermarks make the order of arrival matter.
func modelSessions(events []modelEvent, gap, lateness int64) (results map[window][]modelEvent, late []int64) {
	results = map[window][]modelEvent{}
	for _, e := range events {
		var before, after []window
		taken := e.time+gap+lateness >= e.watermark
		for _, w := range slices.SortedFunc(maps.Keys(results), func(a, b window) int { return a.Start.Compare(b.Start) }) {
			start, end := w.Start.UnixMilli(), w.End.UnixMilli()
			if w.Key != e.key || end+gap+lateness < e.lowest || e.time < start-gap || e.time > end+gap {
				continue
			}
			open := end+gap+lateness >= e.watermark
			switch taken = taken || open; {
			case start > e.time:
				after = append(after, w)
			case open || e.time <= end:
				before = []window{w}
			}
		}
		if !taken {
			late = append(late, int64(e.id))
			continue
		}
		start, end, members := e.time, e.time, []modelEvent{e}
		for _, w := range append(before, after[:min(len(after), 1)]...) {
			start, end, members = min(start, w.Start.UnixMilli()), max(end, w.End.UnixMilli()), append(members, results[w]...)
			delete(results, w)
		}
		slices.SortFunc(members, func(a, b modelEvent) int { return a.id - b.id })
		results[window{Key: e.key, Start: at(start), End: at(end)}] = members
	}
	return results, late
}

// modelWindows returns the events in each window, and the late ones, from the
// rules alone: it knows nothing of how the partitions interleave.
func modelWindows(windows millrace.Windows, events []modelEvent, lateness int64) (results map[window][]modelEvent, late []int64) {
	switch w := windows.(type) {
	case millrace.Sessions:
		return modelSessions(events, w.Gap.Milliseconds(), lateness)
	case millrace.DynamicSessions[int64]:
		return modelDynamicSessions(w, events, lateness)
	case millrace.Cumulating:
		return modelCumulating(w, events, lateness)
	}
	results = map[window][]modelEvent{}
	put := func(e modelEvent, start, end int64) {
		w := window{Key: e.key, Start: at(start), End: at(end)}
		if !slices.Contains(results[w], e) {
			results[w] = append(results[w], e)
		}
	}
	for _, e := range events {
		isLate := e.time+lateness < e.watermark
		switch w := windows.(type) {
		case millrace.Hopping:
			size := w.Size.Milliseconds()
			isLate = true
			for start := e.time - size + 1; start <= e.time; start++ {
				if (start-w.Offset.Milliseconds())%w.Advance.Milliseconds() == 0 && start+size+lateness > e.watermark {
					put(e, start, start+size)
					isLate = false
				}
			}
		case millrace.Sliding:
			d := w.Difference.Milliseconds()
			for _, maker := range events {
				for _, end := range []int64{maker.time, maker.time + 1 + d} {
					made := min(end, maker.time+d)+lateness >= maker.watermark
					if made && maker.key == e.key && end-d <= e.time && e.time <= end && end+lateness >= e.watermark {
						put(e, end-d, end)
					}
				}
			}
		}
		if isLate {
			late = append(late, int64(e.id))
		}
	}
	return results, late
}

// A windowScenario is a random topology of one windowed aggregation.
type windowScenario struct {
	windows          millrace.Windows // Tumbling is modelled as Hopping
	delay, lateness  int
	merge            bool
	emits, stamp     string
	config           millracetest.Config
	sourcePartitions int
}

var (
	modelIn      = millrace.Topic[string, int64]{Name: "in"}
	modelLate    = millrace.Topic[string, int64]{Name: "late"}
	modelChanges = millrace.Topic[window, millrace.Change[[]int]]{Name: "changes"}
	modelPanes   = millrace.Topic[window, millrace.Pane[[]int]]{Name: "panes"}
	modelOverdue = millrace.Topic[window, string]{Name: "overdue"}
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newWindowScenario(r *rand.Rand) windowScenario {
	size := 1 + r.IntN(16)
	s := windowScenario{
		windows: oneOf[millrace.Windows](r,
			millrace.Hopping{Size: ms(size), Advance: ms(size), Offset: ms(r.IntN(9) - 4)},
			millrace.Hopping{Size: ms(size), Advance: ms(1 + r.IntN(size)), Offset: ms(r.IntN(9) - 4)},
			millrace.Hopping{Size: ms(size + 5), Advance: ms(1 + r.IntN(5))},
			millrace.Sliding{Difference: ms(size - 1)}, millrace.Sessions{Gap: ms(r.IntN(7))}),
		delay: r.IntN(8), merge: r.IntN(4) > 0, sourcePartitions: 1 + r.IntN(3),
		emits: oneOf(r, "final", "final", "final", "updates", "suppressed", "accumulating", "discarding", "retracting"),
		stamp: oneOf(r, "end", "earliest", "latest"),
	}
	if s.emits != "final" {
		s.lateness = oneOf(r, 0, 1+r.IntN(12))
	}
	if s.emits == "updates" || s.emits == "suppressed" {
		s.stamp = "latest"
	}
	s.config = millracetest.Config{
		Partitions: 1 + r.IntN(3), SourcePartitions: map[string]int{"in": s.sourcePartitions}, Cache: r.IntN(2) == 0, CacheBytes: oneOf[int64](r, 0, 2000),
	}
	if r.IntN(4) == 0 {
		s.config.Backend, s.config.MemoryBytes = millrace.LSM, oneOf[int64](r, 0, 1)
	}
	return s
}

func (s windowScenario) options(r *rand.Rand) []millrace.WindowOption {
	trigger := func() millrace.Trigger {
		return oneOf(r, millrace.Trigger{Count: 1 + r.IntN(3)}, millrace.Trigger{Count: r.IntN(4), Delay: ms(3)})
	}
	options := windowOptions(millrace.AllowedLateness(ms(s.lateness)))
	options = append(options, map[string][]millrace.WindowOption{
		"earliest": {millrace.StampEarliest()}, "latest": {millrace.StampLatest()},
	}[s.stamp]...)
	switch s.emits {
	case "final":
		return options
	case "updates", "suppressed":
		return append(options, millrace.EveryUpdate())
	case "discarding":
		options = append(options, millrace.Discarding())
	case "retracting":
		options = append(options, millrace.Retracting())
	}
	if s.lateness > 0 && r.IntN(2) == 0 {
		options = append(options, millrace.FireLate(trigger()))
	}
	return append(options, millrace.FireEarly(trigger()))
}

// topology has accumulators that change in place, to show any that are shared.
func (s windowScenario) topology(r *rand.Rand) *millrace.Topology {
	insert := func(_ string, ids []int, id int64) []int {
		i, _ := slices.BinarySearch(ids, int(id))
		return slices.Insert(ids, i, int(id))
	}
	store := millrace.WindowStore[string, []int]{Name: "ids"}
	if _, sessions := s.longestGap(); s.merge || sessions {
		store.Merge = func(k string, a, b []int) []int {
			for _, id := range a {
				b = insert(k, b, int64(id))
			}
			clear(a)
			return b
		}
	}
	topology, in := millrace.NewTopology(), modelIn
	in.Watermark = millrace.MaxDelay(ms(s.delay))
	results, late := millrace.AggregateWindows(millrace.Read(topology, in), s.windows, store, insert, s.options(r)...)
	late.Write(modelLate)

	var panes millrace.Stream[window, millrace.Pane[[]int]]
	switch s.emits {
	case "updates":
		millrace.Changes(results).Write(modelChanges)
		return topology
	case "suppressed":
		results = millrace.SuppressUntilClose(results)
		panes = millrace.Map(results.Updates(), func(_ window, ids []int) millrace.Pane[[]int] {
			return millrace.Pane[[]int]{Value: ids, Timing: millrace.OnTime}
		})
	default:
		panes = millrace.Panes(results)
	}
	millrace.Changes(results).Write(modelChanges)
	panes.Write(modelPanes)
	timely := panes.Filter(func(_ window, p millrace.Pane[[]int]) bool { return p.Timing != millrace.Late })
	if s.lateness > 0 {
		timely = timely.Filter(func(_ window, p millrace.Pane[[]int]) bool { return !p.Retraction })
	}
	printed := millrace.Map(timely, func(_ window, p millrace.Pane[[]int]) string { return fmt.Sprint(p) })
	_, overdue := millrace.CountWindows(printed, millrace.Tumbling{Size: ms(1)}, millrace.WindowStore[window, int64]{Name: "next"})
	overdue.Write(modelOverdue)
	return topology
}

// run sends random events, with restarts between them, and returns them.
func (s windowScenario) run(r *rand.Rand, d *millracetest.Driver) (events []modelEvent) {
	clocks := slices.Repeat([]int64{-40}, s.sourcePartitions)
	watermarks := slices.Repeat([]int64{math.MinInt64}, s.sourcePartitions)
	for id := range 50 {
		p := r.IntN(s.sourcePartitions)
		clocks[p] += oneOf[int64](r, 0, 1, 1, 2, 3, 4, 5, int64(r.IntN(30)))
		e := modelEvent{oneOf(r, "A", "A", "B", "C"), id, p, clocks[p] - oneOf(r, 0, r.Int64N(6), r.Int64N(25)), watermarks[p], slices.Min(watermarks)}
		watermarks[p] = max(watermarks[p], e.time-int64(s.delay))
		events = append(events, e)
		millracetest.InputOf(d, modelIn).Partition(p).Put(e.key, int64(id), at(e.time))
		switch r.IntN(40) {
		case 0, 1:
			d.Restart()
		case 2:
			d.Rescale(1+r.IntN(3), s.config.Backend)
		case 3, 4, 5, 6:
			d.Sleep(ms(2))
		}
	}
	d.Finish()
	return events
}

func (s windowScenario) timestamp(w window, events []modelEvent) int64 {
	byTime := func(a, b modelEvent) int { return cmp.Compare(a.time, b.time) }
	_, fixed := s.windows.(millrace.Hopping)
	steps, cumulating := s.windows.(millrace.Cumulating)
	switch {
	case cumulating && (s.emits == "updates" || s.emits == "suppressed"):
		bounds := modelSteps(steps, w.Start.UnixMilli())
		return max(slices.MaxFunc(events, byTime).time, bounds[slices.Index(bounds, w.End.UnixMilli())-1])
	case s.stamp == "earliest":
		return slices.MinFunc(events, byTime).time
	case s.stamp == "latest":
		return slices.MaxFunc(events, byTime).time
	case fixed || cumulating:
		return w.End.UnixMilli() - 1
	}
	return w.End.UnixMilli()
}

func (s windowScenario) longestGap() (gap time.Duration, sessions bool) {
	if dynamic, ok := s.windows.(millrace.DynamicSessions[int64]); ok {
		return dynamic.MaxGap, true
	}
	fixed, ok := s.windows.(millrace.Sessions)
	return fixed.Gap, ok
}

// mayRaise reports whether a window's stamp may have had to give way to the output
// watermark: it is a session's earliest record, and one came over a gap behind.
func (s windowScenario) mayRaise(events []modelEvent) bool {
	gap, ok := s.longestGap()
	return ok && s.stamp == "earliest" && slices.ContainsFunc(events, func(e modelEvent) bool {
		return e.time+gap.Milliseconds()+int64(s.lateness) < e.watermark
	})
}

// finalRows plays the table's changes, each of which must follow from the last.
func (s windowScenario) finalRows(t *testing.T, d *millracetest.Driver) (rows map[window][]int, times map[window]int64) {
	rows, times = map[window][]int{}, map[window]int64{}
	for _, r := range millracetest.Records(d, modelChanges) {
		c := r.Value.Value
		old, had := rows[r.Key]
		if c.Old.Present != had || !slices.Equal(c.Old.Value, old) || had && (s.emits == "final" || s.emits == "suppressed") {
			t.Fatalf("%s was %v, and then changed by %+v", keyText(r.Key), old, c)
		}
		if rows[r.Key], times[r.Key] = c.New.Value, r.Time.UnixMilli(); !c.New.Present {
			delete(rows, r.Key)
		}
	}
	return rows, times
}

// sumOfPanes adds up panes that discard or retract. A session's go to the one of
// windows that it ends up in.
func (s windowScenario) sumOfPanes(d *millracetest.Driver, windows map[window][]modelEvent) map[window][]int {
	sums := map[window][]int{}
	for _, r := range millracetest.Records(d, modelPanes) {
		w, pane := r.Key, r.Value.Value
		if _, sessions := s.longestGap(); sessions {
			for final, events := range windows {
				spans := final.Key == r.Key.Key && !r.Key.Start.Before(final.Start) && !r.Key.End.After(final.End)
				if spans && slices.ContainsFunc(events, func(e modelEvent) bool { return e.id == pane.Value[0] }) {
					w = final
				}
			}
		}
		if pane.Retraction {
			sums[w] = slices.DeleteFunc(sums[w], func(id int) bool { return slices.Contains(pane.Value, id) })
		} else {
			sums[w] = slices.Sorted(slices.Values(append(sums[w], pane.Value...)))
		}
	}
	return sums
}

func TestWindowsAgreeWithABatchModel(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			newWindowScenario(r).check(t, r)
		})
	}
}

// check runs the scenario, and compares it with the model.
func (s windowScenario) check(t *testing.T, r *rand.Rand) {
	t.Logf("%T %+v", s.windows, s)
	d := millracetest.New(t, s.topology(r), s.config)
	windows, wantLate := modelWindows(s.windows, s.run(r, d), int64(s.lateness))

	if late := millracetest.Values(d, modelLate); !slices.Equal(late, wantLate) {
		t.Errorf("the late records are %v, want %v", late, wantLate)
	}
	rows, times := s.finalRows(t, d)
	want := map[window][]int{}
	for w, events := range windows {
		for _, e := range events {
			want[w] = append(want[w], e.id)
		}
		if stamp := s.timestamp(w, events); times[w] < stamp || times[w] > stamp && !s.mayRaise(events) {
			t.Errorf("%s is stamped %d, want %d", keyText(w), times[w], stamp)
		}
	}
	if s.emits != "discarding" && !maps.EqualFunc(rows, want, slices.Equal) {
		t.Errorf("the rows are\n%v\nwant\n%v", rows, want)
	}
	if s.emits == "discarding" || s.emits == "retracting" {
		if sums := s.sumOfPanes(d, windows); !maps.EqualFunc(sums, want, slices.Equal) {
			t.Errorf("the panes add up to\n%v\nwant\n%v", sums, want)
		}
	}
	if s.emits != "updates" {
		if overdue := millracetest.Records(d, modelOverdue); len(overdue) > 0 {
			t.Errorf("these results were late for the next window: %v", overdue)
		}
	}
}
