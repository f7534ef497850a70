package apitest_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func swallow(v string) string {
	if v == "pill" {
		panic(io.ErrUnexpectedEOF)
	}
	return v
}

func TestPanicInAnyFunctionGoesToTheFailurePolicy(t *testing.T) {
	type stream = millrace.Stream[string, string]
	store, letters := millrace.Store[string, string]{Name: "store"}, millrace.Topic[string, millrace.DeadLetter]{Name: "letters"}
	last := func(_, _, v string) string { return swallow(v) }
	for operator, add := range map[string]func(stream) stream{
		"Filter": func(s stream) stream { return s.Filter(func(_, v string) bool { return swallow(v) != "" }) },
		"Peek":   func(s stream) stream { return s.Peek(func(_, v string) { swallow(v) }) },
		"Map":    func(s stream) stream { return millrace.Map(s, func(_, v string) string { return swallow(v) }) },
		"FlatMap": func(s stream) stream {
			return millrace.FlatMap(s, func(_, v string) []string { return []string{swallow(v)} })
		},
		"Rekey":     func(s stream) stream { return millrace.Rekey(s, func(k, v string) string { swallow(v); return k }) },
		"Reduce":    func(s stream) stream { return millrace.Reduce(s, store, last).Updates() },
		"Aggregate": func(s stream) stream { return millrace.Aggregate(s, store, last).Updates() },
	} {
		t.Run(operator, func(t *testing.T) {
			topology := millrace.NewTopology()
			add(millrace.Read(topology, topic{Name: "in"})).Write(out)
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
			d.send("in", "k=a@1")
			d.Commit()
			err := d.Try(func() { d.send("in", "k=pill@2") })
			e, ok := errors.AsType[*millrace.RecordError](err)
			if !ok || !errors.Is(err, io.ErrUnexpectedEOF) || e.Topic != "in" || e.Partition != "0" || e.Offset != 1 ||
				!strings.HasPrefix(e.Operator, operator+" (failure_test.go:") || !strings.Contains(e.Stack, "swallow") {
				t.Fatalf("the error is %#v", err)
			}

			topology.DeadLetterTo(letters)
			d.Crash()
			d.send("in", "k=pill@2 k=b@3")
			d.expect(t, "k=a@1 k=b@3")
			want := millrace.DeadLetter{Topic: "in", Partition: "0", Offset: 1, Operator: e.Operator, Cause: "panic: unexpected EOF", Key: "k", Value: "pill"}
			if got := millracetest.Values(d.Driver, letters); len(got) != 1 || got[0] != want {
				t.Errorf("the dead letters are %+v, want %+v", got, want)
			}
		})
	}
}

func TestSkippedRecordLeavesNoChangeAndReachesOtherOperators(t *testing.T) {
	topology := millrace.NewTopology()
	topology.SkipFailures()
	in := millrace.Read(topology, topic{Name: "in"})
	store := millrace.Store[string, letterCounts]{Name: "seen", Initial: func() letterCounts { return letterCounts{} }}
	seen := millrace.Topic[string, letterCounts]{Name: "seen"}
	millrace.Aggregate(in, store, func(_ string, acc letterCounts, v string) letterCounts {
		acc["n"]++
		swallow(v)
		return acc
	}).Write(seen)
	millrace.Count(in, countStore).Write(countsOut)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=pill@1 k=a@2 k=pill@3 k=b@4")
		expect(t, d, seen, "k=map[n:1]@2 k=map[n:2]@4")
		expect(t, d, countsOut, "k=1@1 k=2@2 k=3@3 k=4@4")
	})
}

func TestRowThatCannotBeGroupedFailsOnceAndJoinsNoGroup(t *testing.T) {
	topology := millrace.NewTopology()
	topology.SkipFailures()
	rows := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "rows"})
	millrace.CountGroups(millrace.GroupBy(rows, func(k, v string) (string, string) { return swallow(v), k }), countStore).Write(countsOut)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@1 k=pill@2 k=a@3")
		if expect(t, d, countsOut, "a=1@1 a=0@2 a=1@3"); d.Counts().Failed != 1 {
			t.Errorf("the counts are %+v", d.Counts())
		}
	})
}

func TestGroupLosesARowWhoseNewValueCannotBeAdded(t *testing.T) {
	topology := millrace.NewTopology()
	topology.SkipFailures()
	rows := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "rows"})
	millrace.AggregateGroups(millrace.GroupBy(rows, func(_, v string) (string, string) { return "all", v }), millrace.Store[string, string]{Name: "sum"},
		func(k, sum, v string) string { return addDigits(k, sum, swallow(v)) },
		func(k, sum, v string) string { return addDigits(k, sum, "-"+swallow(v)) }).Write(out)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "j=100@0 k=5@1 k=pill@2 k=7@3 k=∅@4")
		d.expect(t, "all=100@0 all=105@1 all=100@2 all=107@3 all=100@4")
	})
}

func TestEventTimeMustBeBelievable(t *testing.T) {
	for text, when := range map[string]time.Time{"is missing": {}, "in the year 55840": time.Unix(1_700_000_000_000, 0).UTC()} {
		topology := millrace.NewTopology()
		millrace.Read(topology, topic{Name: "in", Time: func(string) time.Time { return when }})
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
		expectError(t, d.Try(func() { d.send("in", "k=a@1") }), text)
	}
}

func TestOnlyTheFirstFailuresAreLogged(t *testing.T) {
	var logged bytes.Buffer
	topology := millrace.NewTopology()
	topology.SkipFailures()
	millrace.Read(topology, topic{Name: "in"}).Peek(func(_, v string) { swallow(v) })
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})}
	d.send("in", strings.Repeat("k=pill@1 ", 25))
	if n := strings.Count(logged.String(), "was skipped"); n != 10 || d.Counts().Failed != 25 {
		t.Errorf("%d failures were logged, and the counts are %+v", n, d.Counts())
	}
}

// The lookup fails in the table's own operator, while that is passing on its changes.
func TestFailedLookupBeneathATablesOwnChange(t *testing.T) {
	topology, letters := millrace.NewTopology(), millrace.Topic[string, millrace.DeadLetter]{Name: "letters"}
	topology.DeadLetterTo(letters)
	rows := millrace.ReadTable(topology, topic{Name: "in"}, millrace.Store[string, string]{Name: "rows", NoCache: true})
	mapped, calls := millrace.MapTable(rows, func(_, v string) string { return swallow(v) }), 0
	changes := millrace.Changes(mapped).Filter(func(string, millrace.Change[string]) bool {
		calls++
		return calls < 10 // or a change that came again would overflow the stack
	})
	millrace.LeftJoinTable(changes, mapped, func(_ string, _ millrace.Change[string], row millrace.Optional[string]) string {
		return row.String()
	}).Write(out)

	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "k=a@1 k=pill@2 k=b@3")
	d.expect(t, "k=a@1 k=none@2 k=b@3")
	if got := millracetest.Values(d.Driver, letters); len(got) != 2 {
		t.Errorf("the dead letters are %+v, want one for the change and one for the lookup", got)
	}
}

func TestNaNKeyFailsItsRecord(t *testing.T) {
	nan := func(_, _ string) float64 { return math.NaN() }
	in, floats := topic{Name: "in"}, millrace.Store[float64, string]{Name: "floats"}
	for operator, add := range map[string]func(*millrace.Topology){
		"Read": func(t *millrace.Topology) {
			in := millrace.Topic[float64, string]{Name: in.Name, Key: func(v string) float64 { return nan(v, v) }}
			millrace.Rekey(millrace.Read(t, in), func(_ float64, v string) string { return v }).Write(out)
		},
		"GroupBy": func(t *millrace.Topology) {
			rows := millrace.ReadTable(t, in, millrace.Store[string, string]{Name: "rows", NoCache: true})
			groups := millrace.GroupBy(rows, func(k, v string) (float64, string) { return nan(k, v), v })
			millrace.CountGroups(groups, millrace.Store[float64, int64]{Name: "counts"})
		},
		"JoinGlobal": func(t *millrace.Topology) {
			rows := millrace.ReadGlobalTable(t, millrace.Topic[float64, string]{Name: "floats"}, floats)
			millrace.JoinGlobal(millrace.Read(t, in), rows, nan, plus).Write(out)
		},
	} {
		t.Run(operator, func(t *testing.T) {
			topology := millrace.NewTopology()
			add(topology)
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
			err := d.Try(func() {
				if operator == "Read" {
					millracetest.InputOf(d.Driver, millrace.Topic[float64, string]{Name: in.Name}).Put(1, "a", at(1))
				} else {
					d.send(in.Name, "k=a@1")
				}
			})
			e, ok := errors.AsType[*millrace.RecordError](err)
			if !ok || !strings.HasPrefix(e.Operator, operator) || !strings.HasPrefix(e.Cause.Error(), "panic: key of type float64: it is NaN") {
				t.Errorf("the error is %v", err)
			}
		})
	}
}
