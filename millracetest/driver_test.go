package millracetest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var (
	words  = millrace.Topic[string, string]{Name: "words", Key: strings.ToLower}
	counts = millrace.Topic[string, int64]{Name: "counts"}
	store  = millrace.Store[string, int64]{Name: "counts"}
)

func wordCount() *millrace.Topology {
	topology := millrace.NewTopology()
	millrace.Count(millrace.Read(topology, words), store).Write(counts)
	return topology
}

func TestCrashForgetsWhatWasNotCommitted(t *testing.T) {
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		d := millracetest.New(t, wordCount(), millracetest.Config{Backend: backend, Partitions: 2})
		in := millracetest.InputOf(d, words)
		in.Send("a", "A")
		d.Commit()
		in.Send("a", "b")
		d.Crash()
		in.Send("a")
		if got := millracetest.Values(d, counts); !slices.Equal(got, []int64{1, 2, 3}) {
			t.Errorf("%v: the output is %v", backend, got)
		}
		if got := millracetest.Values(d, counts); got != nil {
			t.Errorf("%v: the output %v was taken twice", backend, got)
		}
		if got := millracetest.Rows(d, store); !maps.Equal(got, map[string]int64{"a": 3}) {
			t.Errorf("%v: the store holds %v", backend, got)
		}
	}
}

func TestRecordWithoutATimeGetsTheManualClocks(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	d := millracetest.New(t, wordCount(), millracetest.Config{Now: start})
	d.Sleep(time.Hour)
	millracetest.InputOf(d, words).Send("a")
	if got := millracetest.Records(d, counts)[0].Time; !got.Equal(start.Add(time.Hour)) || !got.Equal(d.Now()) {
		t.Errorf("the record is at %v, and the clock at %v", got, d.Now())
	}
}

// A fatal is a test that panics with the message that would fail it.
type fatal struct{ *testing.T }

func (fatal) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestMisuseFailsTheTestWithItsCause(t *testing.T) {
	for want, misuse := range map[string]func(d *millracetest.Driver){
		`does not read a topic "counts"`: func(d *millracetest.Driver) { millracetest.InputOf(d, counts) },
		`does not write a topic "words"`: func(d *millracetest.Driver) { millracetest.Records(d, words) },
		"is a Topic[string, int64] here": func(d *millracetest.Driver) { millracetest.InputOf(d, millrace.Topic[string, int64]{Name: "words"}) },
		"has no partition 1":             func(d *millracetest.Driver) { millracetest.InputOf(d, words).Partition(1) },
		`has no store "other"`:           func(d *millracetest.Driver) { millracetest.Rows(d, millrace.Store[string, int64]{Name: "other"}) },
		"another kind or other types":    func(d *millracetest.Driver) { millracetest.Rows(d, millrace.Store[string, string]{Name: "counts"}) },
		"the topology is empty":          func(d *millracetest.Driver) { d.Upgrade(millrace.NewTopology()) },
		"has ended": func(d *millracetest.Driver) {
			d.Finish()
			d.Restart()
			millracetest.InputOf(d, words).Send("a")
		},
		"is a Topic[string, string] here": func(d *millracetest.Driver) {
			in, numbers := millracetest.InputOf(d, words), millrace.NewTopology()
			read := millrace.Read(numbers, millrace.Topic[string, int64]{Name: "words"})
			millrace.Count(read, store)
			d.Upgrade(numbers)
			in.Send("a")
		},
		`SourcePartitions names "terms"`: func(*millracetest.Driver) {
			millracetest.New(fatal{t}, wordCount(), millracetest.Config{SourcePartitions: map[string]int{"terms": 2}})
		},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the test failed with %s", got)
				}
			}()
			misuse(millracetest.New(fatal{t}, wordCount(), millracetest.Config{}))
		})
	}
}

func TestRoutedRecordsAreInTheirTopics(t *testing.T) {
	routed := millrace.Topic[string, int64]{Name: "routed", Route: func(r millrace.Record[string, int64]) string { return r.Key }}
	topology := millrace.NewTopology()
	topology.SkipFailures()
	millrace.Count(millrace.Read(topology, words), store).Write(routed)
	d := millracetest.New(t, topology, millracetest.Config{})
	millracetest.InputOf(d, words).Send("a", "b", "no name", "a", "c")
	if got := millracetest.Values(d, millrace.Topic[string, int64]{Name: "a"}); !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("topic a has %v", got)
	}
	if got := millracetest.Records(d, routed); len(got) != 2 || got[0].Key != "b" || got[1].Key != "c" {
		t.Errorf("the other topics have %v", got)
	}
}
