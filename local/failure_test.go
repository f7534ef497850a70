package local_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/local"
)

var dead = millrace.Topic[string, millrace.DeadLetter]{Name: "dead"}

// A pill is a job of ten events, of which the one at 6 fails in a chosen place.
type pill struct {
	topology *millrace.Topology
	place    string
	to       *sink[string]
}

func newPill(place string) *pill {
	p := &pill{millrace.NewTopology(), place, newSink[string]()}
	poison := func(place string) func(int64, event) {
		return func(_ int64, e event) {
			if e.At == 6 && p.place == place {
				panic("poison")
			}
		}
	}
	topic := in
	topic.Key = func(e event) int64 { poison("key")(0, e); return e.Key }
	stream := millrace.Read(p.topology, topic).Peek(poison("before"), millrace.Named("before"))
	stream = millrace.ToTable(stream, millrace.Store[int64, event]{Name: "last"}).Updates().Peek(poison("after"), millrace.Named("after"))
	millrace.Map(stream, func(_ int64, e event) string { return fmt.Sprint(e.At) }).Write(out)
	p.to.refuse = func(row string) bool { return row == "6" && p.place == "sink" }
	return p
}

func (p *pill) bindings(more ...local.Binding) []local.Binding {
	from := sourceOf(2, events(10, 10)...).withRaw()
	if p.place == "decode" {
		from.rows["0"][3].Err = errors.New("poison")
	}
	return append(more, local.From(in, from), local.To(out, p.to))
}

func TestFailurePolicies(t *testing.T) {
	t.Parallel()
	rest := strings.Fields("0 1 2 3 4 5 7 8 9")
	for place, want := range map[string]struct{ operator, cause, key, value string }{
		"decode": {"Read (", "poison", "", "raw {6 6 1}"},
		"key":    {"Read (", "panic: poison", "", "raw {6 6 1}"},
		"before": {`Peek "before" (failure_test.go:`, "panic: poison", "", "raw {6 6 1}"},
		"after":  {`Peek "after" (failure_test.go:`, "panic: poison", "\x00\x00\x00\x00\x00\x00\x00\x06", `{"Key":6,"At":6,"N":1}`},
		"sink":   {`the output "out" (failure_test.go:`, local.ErrBadRow.Error(), "", "6"},
	} {
		inBubble(t, place+"/stop", func(t *testing.T) {
			p, cfg := newPill(place), config(t)
			_, err := run(t.Context(), p.topology, cfg, p.bindings()...)
			expectError(t, err, `input "in", partition 0, offset 3: `+want.cause, want.operator, "run again")
			if e, ok := errors.AsType[*millrace.RecordError](err); !ok || e.Topic != "in" || e.Partition != "0" || e.Offset != 3 {
				t.Errorf("the RecordError is %#v", e)
			}
			p.place = "mended"
			finish(t, p.topology, cfg, p.bindings()...)
			expectRows(t, p.to, append([]string{"6"}, rest...))
		})
		inBubble(t, place+"/skip", func(t *testing.T) {
			p := newPill(place)
			p.topology.SkipFailures()
			if stats := finish(t, p.topology, config(t), p.bindings()...); stats.Failed != 1 || stats.Read != 10 || stats.Written != 9 {
				t.Errorf("the counts are %+v", stats.Counts)
			}
			expectRows(t, p.to, rest)
		})
		inBubble(t, place+"/dead letter", func(t *testing.T) {
			p, cfg, letters := newPill(place), config(t), newSink[millrace.DeadLetter]()
			p.topology.DeadLetterTo(dead)
			letters.hook = nth("after Prepare", 1, inject)
			_, err := run(t.Context(), p.topology, cfg, p.bindings(local.To(dead, letters))...)
			expectError(t, err, "injected")
			finish(t, p.topology, cfg, p.bindings(local.To(dead, letters))...)
			expectRows(t, p.to, rest)
			got := letters.rows()
			if len(got) != 1 || !strings.HasPrefix(got[0].Operator, want.operator) || got[0] != (millrace.DeadLetter{
				Topic: "in", Partition: "0", Offset: 3, Operator: got[0].Operator, Cause: want.cause,
				Key: millrace.Verbatim(want.key), Value: millrace.Verbatim(want.value),
			}) {
				t.Errorf("the dead letters are %+v, want one with %+v", got, want)
			}
		})
	}
}

func TestDeadLetterWithoutItsRowBorrowsNothingFromTheRowBefore(t *testing.T) {
	t.Parallel()
	p, from, letters := newPill("key"), sourceOf(1, events(7, 10)...).withRaw(), newSink[millrace.DeadLetter]()
	from.rows["0"][6].Raw = ""
	p.topology.DeadLetterTo(dead)
	finish(t, p.topology, config(t), local.From(in, from), local.To(out, p.to), local.To(dead, letters))
	if got := letters.rows(); len(got) != 1 || got[0].Key != "" || got[0].Value != `{"Key":6,"At":6,"N":1}` {
		t.Errorf("the dead letters are %#v", got)
	}
}

func TestDeadLetterThatCannotBeWrittenStopsTheJob(t *testing.T) {
	t.Parallel()
	p, letters := newPill("before"), newSink[millrace.DeadLetter]()
	p.topology.DeadLetterTo(dead)
	letters.refuse = func(millrace.DeadLetter) bool { return true }
	_, err := run(t.Context(), p.topology, config(t), p.bindings(local.To(dead, letters))...)
	expectError(t, err, `output "dead"`, local.ErrBadRow.Error())
}

func TestTombstonesNeedASinkOfRecords(t *testing.T) {
	t.Parallel()
	type record = millrace.Record[int64, string]
	topology, rows := millrace.NewTopology(), millrace.Topic[int64, string]{Name: "rows"}
	millrace.ReadTable(topology, rows, millrace.Store[int64, string]{Name: "rows"}).Write(out)
	at := time.UnixMilli(5).UTC()
	from := sourceOf(1, record{Key: 1, Value: millrace.Some("a"), Time: at}, record{Key: 1, Time: at})

	_, err := run(t.Context(), topology, config(t), local.FromRecords(rows, from), local.To(out, newSink[string]()))
	expectError(t, err, "offset 1", "ToRecords")
	to := newSink[record]()
	finish(t, topology, config(t), local.FromRecords(rows, from), local.ToRecords(out, to))
	if got := to.rows(); len(got) != 2 || got[0] != from.rows["0"][0].Value || got[1] != from.rows["0"][1].Value {
		t.Errorf("the records are %v", got)
	}
}

func TestPanicInASourceOrSinkIsAnError(t *testing.T) {
	t.Parallel()
	for _, call := range []string{
		"Partitions", "Source.Open", "Read", "Reader.Close", "Discard", "Sink.Open", "Write", "Prepare", "Commit", "Writer.Close",
	} {
		for _, resumed := range []bool{false, true} {
			inBubble(t, fmt.Sprintf("%s/resumed=%t", call, resumed), func(t *testing.T) {
				j := newTally(t)
				if j.cfg.Workers, j.cfg.CheckpointEvery = 1, time.Hour; resumed {
					j.advance(t)
				}
				j.from.hook = nth(call, 1, func(context.Context) error { panic("broken") })
				j.to.hook = j.from.hook
				if err := j.run(t.Context()); call != "Reader.Close" { // which may come after the job's end
					expectError(t, err, "panic: broken")
				}
				j.finish(t)
			})
		}
	}
}

// A test's Fatal, called from a user's function, ends a goroutine in this way.
func TestFunctionThatEndsItsGoroutineStopsTheJob(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		j := newTally(t)
		j.cfg.Workers, j.cfg.CheckpointEvery = 1, time.Hour
		j.to.hook = nth("Write", 1, func(context.Context) error { runtime.Goexit(); return nil })
		expectError(t, j.run(ctx), "Goexit")
		j.finish(t)
	})
}

// A brittle codec panics in the named method.
type brittle struct{ in *string }

func (b brittle) trip(method string) {
	if *b.in == method {
		panic("broken")
	}
}

func (b brittle) Append(dst []byte, v []byte) ([]byte, error) {
	b.trip("Append")
	return append(dst, v...), nil
}

func (b brittle) Decode(data []byte) ([]byte, error) {
	b.trip("Decode")
	return append([]byte(nil), data...), nil
}

var _ codec.Codec[[]byte] = brittle{}

func TestPanicInACodecOrCloneIsAnError(t *testing.T) {
	t.Parallel()
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		for _, method := range []string{"Append", "Decode", "Clone"} {
			inBubble(t, fmt.Sprint(backend, "/", method), func(t *testing.T) {
				j, b := newTally(t), brittle{new(string)}
				store := millrace.Store[int64, []byte]{Name: "marks", Codec: b, Clone: func(v []byte) []byte {
					b.trip("Clone")
					return append([]byte(nil), v...)
				}}
				j.topology, j.cfg.Backend, j.cfg.CheckpointEvery = millrace.NewTopology(), backend, time.Hour
				marks := millrace.Aggregate(millrace.Read(j.topology, in), store, func(_ int64, acc []byte, _ event) []byte { return append(acc, 1) })
				millrace.Map(marks.Updates(), func(k int64, v []byte) string { return fmt.Sprint(k, "=", len(v)) }).Write(out)

				j.advance(t)
				*b.in = method
				expectError(t, j.run(t.Context()), "panic: broken")
				*b.in = ""
				finish(t, j.topology, j.cfg, j.bindings()...)
				expectRows(t, j.to, tallied(600, 0))
			})
		}
	}
}

func TestMistakesInBindingsAndConfigComeTogether(t *testing.T) {
	t.Parallel()
	topology, keyless, spare := millrace.NewTopology(), millrace.Topic[int64, event]{Name: "keyless"}, eventTopic("spare")
	millrace.Read(topology, in)
	millrace.Read(topology, keyless).Write(eventTopic("copy"))
	millrace.Read(topology, eventTopic("unbound")).Write(eventTopic("nil"))
	millrace.Read(topology, eventTopic("twice")).Write(eventTopic("lost"))
	from := sourceOf[event](1)
	_, err := local.New(topology, local.Config{Backend: 7, Partitions: 5000, Workers: -1, StopTimeout: -1},
		local.From(millrace.Topic[struct{}, event]{Name: "in"}, from), local.From(keyless, from), local.From(spare, from),
		local.From(eventTopic("twice"), from), local.From(eventTopic("twice"), from),
		local.To(eventTopic("nil"), nil), local.From(eventTopic("copy"), from))
	expectError(t, err, "StateDir is empty", "Backend is Backend(7)", "Partitions is 5000", "Workers is negative", "StopTimeout is negative",
		`topic "in" is a Topic[struct {}, local_test.event] here`, `topic "keyless" has no Key`, `does not read a topic "spare"`,
		`topic "twice" is bound twice`, `topic "nil" has a nil`, `does not read a topic "copy"`,
		`topic "unbound" is read but has no source`, `topic "lost" is written at failure_test.go:`)

	_, err = local.New(millrace.NewTopology(), local.Config{})
	expectError(t, err, "the topology is empty", "StateDir is empty")
	_, err = run(t.Context(), newPill("").topology, config(t), local.From(in, sourceOf[event](0)), local.To(out, newSink[string]()))
	expectError(t, err, `input "in"`, "no partitions")
}
