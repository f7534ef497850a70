package apitest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSortByTime(t *testing.T) {
	t.Parallel()
	topology, tooLate := millrace.NewTopology(), topic{Name: "late"}
	letters := millrace.FlatMap(millrace.Read(topology, delayed("in", 3)), func(_, v string) []string { return strings.Split(v, "") })
	sorted, late := letters.SortByTime()
	sorted.Write(out)
	late.Write(tooLate)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=zyx@5 k=b@3 k=a@5 k=c@1 k=d@2")
		d.expect(t, "")
		d.send("in", "k=e@8")
		d.expect(t, "k=d@2 k=b@3")
		d.Finish()
		d.expect(t, "k=z@5 k=y@5 k=x@5 k=a@5 k=e@8")
		expect(t, d, tooLate, "k=c@1")
	})
}

// The windows of all keys end together, in tasks that race.
func TestTiesAmongMadeRecordsAreTheSameInEveryRun(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	windows, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Tumbling{Size: ms(10)},
		millrace.WindowStore[string, string]{Name: "windows"}, func(_, a, _ string) string { return a })
	sorted, _ := millrace.Rekey(windows.Updates(), func(millrace.Windowed[string], string) string { return "all" }).SortByTime()
	sorted.Write(out)
	var first []string
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=1@1 b=2@2 c=3@3 d=4@4 e=5@5 f=6@6")
		d.Finish()
		got := millracetest.Values(d.Driver, out)
		if first == nil {
			first = got
		}
		if len(got) != 6 || !slices.Equal(got, first) {
			t.Errorf("the order is %v, and was %v", got, first)
		}
	})
}

type textList = millrace.Accumulation[string, string, []string]

// appended changes its list in place before it fails.
func appended(_ string, list []string, v string) []string {
	if v == "!" {
		clear(list)
		panic("no")
	}
	return append(list, v)
}

var listings = map[string]textList{
	"Remove":  {Add: appended, Remove: func(_ string, list []string, _ string) []string { return list[1:] }},
	"Merge":   {Add: appended, Merge: func(_ string, a, b []string) []string { return append(a, b...) }},
	"neither": {Add: appended},
}

// listing gives each record the values of its frame.
func listing(in textStream, frame millrace.Frame, with textList) textStream {
	lists, _ := millrace.AggregateOver(in, frame, millrace.Store[string, []string]{Name: "lists"}, with,
		func(_, _ string, list []string) []string { return list })
	return millrace.Map(lists, func(_ string, list []string) string { return strings.Join(list, "") })
}

func TestFramesKeepTheirOrderAndSurviveFailures(t *testing.T) {
	t.Parallel()
	for name, with := range listings {
		for frame, want := range map[millrace.Frame]string{
			{}:                         "k=a@1 k=ab@2 k=abc@2 k=abcd@4 k=abcde@5 k=abcdef@20",
			{Rows: 3}:                  "k=a@1 k=ab@2 k=abc@2 k=bcd@4 k=cde@5 k=def@20",
			{Span: ms(2), Peers: true}: "k=a@1 k=abc@2 k=abc@2 k=bcd@4 k=de@5 k=f@20",
		} {
			topology := millrace.NewTopology()
			topology.SkipFailures()
			listing(millrace.Read(topology, delayed("in", 2)), frame, with).Write(out)
			t.Run(fmt.Sprint(name, frame), func(t *testing.T) {
				d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
				d.send("in", "k=b@2 k=a@1 k=!@2 k=c@2 k=d@4")
				d.Restart()
				d.send("in", "k=e@5 k=!@19 k=f@20")
				d.Finish()
				d.expect(t, want)
			})
		}
	}
}

func TestMistakesInARunningAggregate(t *testing.T) {
	build := func(frame millrace.Frame, with textList) *millrace.Topology {
		topology := millrace.NewTopology()
		listing(millrace.Read(topology, ordered("in")), frame, with).Write(out)
		return topology
	}
	both := listings["Merge"]
	both.Remove = appended
	expectMistakes(t, build(millrace.Frame{Rows: 2, Peers: true}, both), "both Remove and Merge", "both Rows and Peers")
	expectMistakes(t, build(millrace.Frame{Rows: -1}, textList{}), "add is nil", "Rows is -1")

	d := &driver{Driver: millracetest.New(t, build(millrace.Frame{}, listings["Merge"]), millracetest.Config{})}
	d.send("in", "k=a@1 k=b@2")
	expectError(t, d.Try(func() { d.Upgrade(build(millrace.Frame{Rows: 2}, listings["Merge"])) }), `is now "aggregates over 2 records"`)
}

func TestSequencesGoOnAfterYieldsAndRestarts(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(textStream) textStream{
		"peers": func(in textStream) textStream {
			all := millrace.Rekey(in, func(k, _ string) string { return fmt.Sprint(k[1] % 2) })
			return listing(all, millrace.Frame{Span: ms(3), Peers: true}, listings["Merge"])
		},
		"pattern": func(in textStream) textStream {
			matches, timedOut, _ := millrace.MatchPattern(in, textPattern{Steps: []textStep{{Name: "a", Times: 3}}, Within: ms(9), Skip: millrace.SkipToNext},
				func(_ string, m textMatch) string { return strings.Join(m.All("a"), "") })
			return matches.Merge(timedOut)
		},
	} {
		topology := millrace.NewTopology()
		results := build(millrace.Read(topology, delayed("in", 2)))
		// Had the watermark passed what was still to come, that would be late here.
		sorted, _ := millrace.Rekey(results, func(k, _ string) string { return k }).SortByTime()
		sorted.Write(out)
		var want pacedRun
		want.play(t, topology)
		due := &task.Pace{MaxBatch: 1}
		due.Set(task.Due)
		for _, onDisk := range []bool{false, true} {
			got := &pacedRun{pace: due, restarts: rand.New(rand.NewPCG(3, 4)), onDisk: onDisk}
			if got.play(t, topology); !slices.Equal(got.output, want.output) || got.yields < 50 || len(got.output) < 100 {
				t.Errorf("%s yielded %d times, and gives\n%q\nand one that never stops\n%q", name, got.yields, got.output, want.output)
			}
			if left := slices.IndexFunc(got.rows, func(rows loggedRows) bool { return len(rows) > 0 }); left >= 0 {
				t.Errorf("%s leaves %d rows in stage %d", name, len(got.rows[left]), left)
			}
		}
	}
}

// A meter is a codec that counts its calls with those of the user's functions.
type meter struct {
	readLog
	work int
}

func (m *meter) Append(dst []byte, v int64) ([]byte, error) {
	m.work++
	return m.readLog.Append(dst, v)
}

func (m *meter) Decode(data []byte) (int64, error) {
	m.work++
	return m.readLog.Decode(data)
}

func (m *meter) add(_, a, b int64) int64 {
	m.work++
	return a + b
}

// longSequences keep a number of records that grows with n, even of one key.
func longSequences(m *meter, n int) map[string]load {
	read := func(t *millrace.Topology, delay int) numberStream {
		return millrace.Read(t, millrace.Topic[int64, int64]{Name: "l", Watermark: millrace.MaxDelay(ms(delay))}).WithCodec(m)
	}
	running := func(frame millrace.Frame, with millrace.Accumulation[int64, int64, int64]) load {
		return func(t *millrace.Topology) {
			millrace.AggregateOver(read(t, 0), frame, millrace.Store[int64, int64]{Name: "sums", Codec: m}, with, m.add)
		}
	}
	return map[string]load{
		"sort":   func(t *millrace.Topology) { read(t, n/2).SortByTime() },
		"remove": running(millrace.Frame{Span: ms(n / 3)}, millrace.Accumulation[int64, int64, int64]{Add: m.add, Remove: m.add}),
		"merge":  running(millrace.Frame{Rows: n / 3}, millrace.Accumulation[int64, int64, int64]{Add: m.add, Merge: m.add}),
		"pattern": func(t *millrace.Topology) {
			millrace.MatchPattern(read(t, 0), millrace.Pattern[int64]{Steps: []millrace.Step[int64]{
				{Name: "a", Where: func(v int64) bool { return v == 0 }},
				{Name: "b", OrMore: true, Given: func(v int64, earlier millrace.Match[int64]) bool { return m.add(0, v, earlier.First("a").Value) > 0 }},
				{Name: "c", Where: func(v int64) bool { return v < 0 }, Contiguity: millrace.Next},
			}}, func(int64, millrace.Match[int64]) int64 { return 0 })
		},
	}
}

func TestLongSequencesOfOneKeyCostLinearWorkWithinTheBudget(t *testing.T) {
	t.Parallel()
	const batches, budget = 4, 64 << 10
	for _, name := range slices.Sorted(maps.Keys(longSequences(nil, 0))) {
		var work [2]int
		for i, batches := range []int{batches, 10 * batches} {
			m := new(meter)
			r := newRigWith(t, job.Settings{Backend: millrace.LSM, MemoryBytes: budget, StateDir: t.TempDir()}, longSequences(m, batches*rigBatch/2)[name])
			r.send(batches, 1)
			if work[i] = m.work; r.rows() > budget/64 {
				t.Errorf("%s has %d rows in memory", name, r.rows())
			}
		}
		if work[1] > 12*work[0] {
			t.Errorf("%s takes %d calls, and %d for ten times the records", name, work[0], work[1])
		}
	}
}

// An op is all the records of one key. Ten times as many should take at most 12 times as long.
func BenchmarkLongSequences(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(longSequences(nil, 0))) {
		for _, batches := range []int{100, 1000} {
			b.Run(fmt.Sprint(name, "/", batches*rigBatch/2), func(b *testing.B) {
				for b.Loop() {
					newRig(b, longSequences(new(meter), batches*rigBatch/2)[name]).send(batches, 1)
				}
			})
		}
	}
}

func TestSequencesForgetKeysThatHaveExpired(t *testing.T) {
	t.Parallel()
	same := func(v int64) int64 { return v }
	expectBounded(t, "a span", func(t *millrace.Topology) {
		with := millrace.Combine(func(r *[2]int64) []millrace.Field[int64] {
			return []millrace.Field[int64]{millrace.Max(same).Into(&r[0]), millrace.CountDistinct(same).Into(&r[1])}
		})
		millrace.SummarizeOver(readNumbers(t, "l"), millrace.Frame{Span: ms(100)}, millrace.Store[int64, [2]int64]{Name: "s"}, with,
			func(_, v int64, _ [2]int64) int64 { return v })
	}, neverAgain)
	expectBounded(t, "a pattern", func(t *millrace.Topology) {
		millrace.MatchPattern(readNumbers(t, "l"), millrace.Pattern[int64]{Steps: []millrace.Step[int64]{{Name: "a", Times: 2}}, Within: ms(100)},
			func(int64, millrace.Match[int64]) int64 { return 0 })
	}, neverAgain)
}
