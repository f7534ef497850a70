package apitest_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A workbench is a processor whose output goes to out.
type workbench struct {
	*millrace.Processor[string]
	topology *millrace.Topology
	output   millrace.Output[string, string]
}

func newWorkbench() workbench {
	topology := millrace.NewTopology()
	p := millrace.NewProcessor[string](topology)
	return workbench{p, topology, millrace.NewKeyedOutput[string](p)}
}

// on makes a topic the processor's last input, and writes what f returns unless
// that is empty.
func (w workbench) on(in topic, f func(c millrace.Context, k, v string) string) {
	millrace.OnRecord(w.Processor, millrace.Read(w.topology, in), func(c millrace.Context, k, v string) error {
		if text := f(c, k, v); text != "" {
			w.output.Emit(c, k, text)
		}
		return nil
	})
	w.output.Stream().Write(out)
}

// expectFailure checks that sending records stops the topology with a text.
func expectFailure(t *testing.T, d *driver, records, text string) {
	t.Helper()
	err := d.Try(func() { d.send("in", records) })
	if _, ok := errors.AsType[*millrace.RecordError](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("%s gives %v, want a RecordError with %q", records, err, text)
	}
	d.Crash()
}

var unmarked = topic{Name: "in"}

func TestProcessorInputsShareAStore(t *testing.T) {
	w, balances := newWorkbench(), millrace.Store[string, int64]{Name: "balances"}
	store := millrace.UseStore(w.Processor, balances)
	lengths := millrace.Map(millrace.Read(w.topology, topic{Name: "credits"}), func(_, v string) int64 { return int64(len(v)) })
	millrace.OnRecord(w.Processor, lengths, func(c millrace.Context, k string, n int64) error {
		store.Put(c, k, store.Get(c, k).Or(0)+n)
		return nil
	})
	w.on(unmarked, func(c millrace.Context, k, _ string) string {
		defer store.Delete(c, k)
		return store.Get(c, k).String()
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("credits", "a=xx@1 b=x@2 a=xxx@3 c=xxxx@4")
		d.send("in", "a=@5 a=@6 b=@7")
		d.expect(t, "a=5@5 a=none@6 b=1@7")
		if got := millracetest.Rows(d.Driver, balances); !maps.Equal(got, map[string]int64{"c": 4}) {
			t.Errorf("the store has %v, want c=4", got)
		}
	})
}

func TestProcessorOutputsReachTheOwnersOfTheirKeys(t *testing.T) {
	topology := millrace.NewTopology()
	p := millrace.NewProcessor[string](topology)
	same, swapped := millrace.NewKeyedOutput[string](p), millrace.NewOutput[string, string](p)
	millrace.OnRecord(p, millrace.Read(topology, unmarked), func(c millrace.Context, k, v string) error {
		same.Emit(c, k, v)
		swapped.Emit(c, v, k)
		return nil
	})
	byKey, byValue := millrace.Store[string, int64]{Name: "by-key"}, millrace.Store[string, int64]{Name: "by-value"}
	millrace.Count(same.Stream(), byKey)
	millrace.Count(swapped.Stream(), byValue)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=x@1 b=x@1 c=x@1 d=x@1 e=x@1 a=y@1")
		if got := fmt.Sprint(millracetest.Rows(d.Driver, byKey), millracetest.Rows(d.Driver, byValue)); got != "map[a:2 b:1 c:1 d:1 e:1] map[x:5 y:1]" {
			t.Errorf("the counts are %s", got)
		}
	})
}

func TestProcessorSeesAndSetsARecordsMetadata(t *testing.T) {
	w := newWorkbench()
	w.on(delayed("in", 2), func(c millrace.Context, k, _ string) string {
		w.output.Emit(c.WithTime(c.Time().Add(ms(5))).WithHeaders(c.Headers().With("hop", "2")), k, "changed")
		return fmt.Sprint(c.Origin(), c.Watermark().Value.UnixMilli(), c.Now().Year())
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=v@7")
		millracetest.Records(d.Driver, out)
		millracetest.InputOf(d.Driver, unmarked).SendRecord(millrace.Record[string, string]{
			Key: "k", Value: millrace.Some("v"), Time: at(10), Headers: millrace.Headers{}.With("hop", "1"),
		})
		var got []string
		for _, r := range millracetest.Records(d.Driver, out) {
			hop, _ := r.Headers.Get("hop")
			got = append(got, fmt.Sprintf("%v@%d hop %s", r.Value, r.Time.UnixMilli(), hop))
		}
		if want := "changed@15 hop 2, {in 0 1} 5 2100@10 hop 1"; strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestProcessorFailuresGoToThePolicy(t *testing.T) {
	w := newWorkbench()
	foreign := newWorkbench().output
	rules := millrace.UseBroadcastStore(w.Processor, millrace.Store[string, int64]{Name: "rules"})
	millrace.OnRecord(w.Processor, millrace.Read(w.topology, unmarked), func(c millrace.Context, k, v string) error {
		w.output.Emit(c, k, v)
		switch v {
		case "error":
			return errors.New("no good")
		case "panic":
			panic("worse")
		case "key":
			w.output.Emit(c, "other", v)
		case "foreign":
			foreign.Emit(c, k, v)
		case "context":
			w.output.Emit(millrace.Context{}, k, v)
		case "time":
			c.WithTime(time.Time{})
		case "rule":
			rules.Put(c, k, 1)
		}
		return nil
	})
	w.output.Stream().Write(out)
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		for v, text := range map[string]string{
			"error": `input "in", partition 0, offset 0: no good`, "panic": "panic: worse", "key": "make the output with NewOutput",
			"foreign": "another processor", "context": "outside the call", "time": "WithTime was given", "rule": "OnBroadcast",
		} {
			expectFailure(t, d, "k="+v+"@1", text)
		}
	})

	w.topology.SkipFailures()
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=error@1 k=panic@2 k=fine@3")
		d.expect(t, "k=error@1 k=panic@2 k=fine@3")
		if failed := d.Counts().Failed; failed != 2 {
			t.Errorf("%d records failed, want 2", failed)
		}
	})
}

func TestEmitIsImmediate(t *testing.T) {
	w, seen := newWorkbench(), ""
	w.on(unmarked, func(c millrace.Context, k, v string) string {
		w.output.Emit(c, k, v)
		return "after-" + seen
	})
	w.output.Stream().Peek(func(_, v string) { seen = v })
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=x@1 k=y@2")
		d.expect(t, "k=x@1 k=after-x@1 k=y@2 k=after-y@2")
	})
}

func TestProcessorCannotHideAFailureDownstream(t *testing.T) {
	w := newWorkbench()
	millrace.OnRecord(w.Processor, millrace.Read(w.topology, unmarked), func(c millrace.Context, k, v string) error {
		defer func() { _ = recover() }()
		w.output.Emit(c, k, v)
		return nil
	})
	w.output.Stream().Peek(func(string, string) { panic("downstream") })
	d := &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{})}
	if err := d.Try(func() { d.send("in", "k=v@1") }); err == nil || !strings.Contains(err.Error(), "must not recover") {
		t.Errorf("got %v, want the job to stop", err)
	}
}

func TestProcessorMistakes(t *testing.T) {
	nothing := func(millrace.Context, string, string) error { return nil }
	w := newWorkbench()
	expectMistakes(t, w.topology, "it has no input")

	in := millrace.Read(w.topology, unmarked)
	millrace.OnRecord(w.Processor, in, nil)
	millrace.OnRecord(w.Processor, millrace.Read(millrace.NewTopology(), unmarked), nothing)
	millrace.UseStore(w.Processor, millrace.Store[string, int64]{Name: "s"})
	millrace.UseWindowStore(w.Processor, millrace.WindowStore[string, int64]{Name: "s"})
	millrace.Punctuate(w.Processor, 7, 0, nil)
	millrace.UseTimers(w.Processor, "timers", millrace.EventTime)
	w.output.Stream().Write(out)
	millrace.OnRecord(w.Processor, in, nothing)
	expectMistakes(t, w.topology,
		"OnRecord: the function is nil", "not made in the processor's topology", `"s" is already used`, "has no Retention",
		"Punctuate: the function is nil", "the Clock is 7", "the interval is 0s", "add all its inputs first",
		"give them one with OnFire", "declares no Watermark")
}

func TestProcessorReadsATable(t *testing.T) {
	// An input that has been through the table's stage and a shuffle makes the
	// processor keep a copy of the table.
	for _, detour := range []bool{false, true} {
		w := newWorkbench()
		prices := millrace.ReadTable(w.topology, topic{Name: "prices"}, millrace.VersionedStore[string, string]{Name: "prices", History: time.Second})
		table := millrace.UseTable(w.Processor, prices)
		in := millrace.Read(w.topology, unmarked)
		if detour {
			joined := millrace.LeftJoinTable(in, prices, func(_, v string, _ millrace.Optional[string]) string { return v })
			in = millrace.Rekey(joined, func(k, _ string) string { return k })
		}
		millrace.OnRecord(w.Processor, in, func(c millrace.Context, k, v string) error {
			w.output.Emit(c, k, fmt.Sprint(table.GetAsOf(c, v, c.Time()), "/", table.Get(c, v)))
			return nil
		})
		w.output.Stream().Write(out)
		everywhere(t, w.topology, func(t *testing.T, d *driver) {
			d.send("prices", "a=1@10 a=2@20 b=3@10")
			d.send("in", "a=a@15 b=b@5 c=c@15")
			d.expect(t, "a=1/2@15 b=none/3@5 c=none/none@15")
			expectFailure(t, d, "a=b@15", "Rekey the input first")
		})
	}
}

func TestTransformTableSeesEachUpdateOnce(t *testing.T) {
	topology := millrace.NewTopology()
	p := millrace.NewProcessor[string](topology)
	calls := millrace.UseStore(p, millrace.Store[string, int64]{Name: "calls"})
	rows := millrace.ReadTable(topology, unmarked, millrace.VersionedStore[string, string]{Name: "rows", History: time.Second})
	numbered := millrace.TransformTable(p, rows, func(c millrace.Context, k string, row millrace.Optional[string]) (millrace.Optional[string], error) {
		n := calls.Get(c, k).Or(0) + 1
		calls.Put(c, k, n)
		return millrace.Optional[string]{Value: fmt.Sprint(row, n), Present: row.Value != "hide"}, nil
	})
	millrace.Map(millrace.Changes(numbered), func(_ string, c millrace.Change[string]) string {
		return strings.ReplaceAll(fmt.Sprint(c.Old, ">", c.New), " ", "")
	}).Write(out)
	joined := topic{Name: "joined"}
	millrace.JoinTable(millrace.Read(topology, topic{Name: "probes"}), numbered, func(_, _, row string) string { return strings.ReplaceAll(row, " ", "") }).Write(joined)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@10 k=∅@20 k=hide@30")
		d.expect(t, "k=none>a1@10 k=a1>none2@20 k=none2>none@30")
		d.send("probes", "k=@15 k=@25 k=@35 k=@15")
		expect(t, d, joined, "k=a1@15 k=none2@25 k=a1@15")
	})
}

func TestBroadcastReachesEveryPartition(t *testing.T) {
	w := newWorkbench()
	rules := millrace.UseBroadcastStore(w.Processor, millrace.Store[string, string]{Name: "rules"})
	timers := millrace.UseTimers(w.Processor, "timers", millrace.EventTime)
	timers.OnFire(func(c millrace.Context, k string, _ time.Time) error {
		w.output.Emit(c, k, rules.Get(c, "rule").String())
		return nil
	})
	millrace.OnBroadcast(w.Processor, millrace.Read(w.topology, topic{Name: "rules"}), func(c millrace.Context, k, v string) error {
		rules.Put(c, k, v)
		return nil
	})
	w.on(ordered("in"), func(c millrace.Context, _, _ string) string {
		timers.Set(c, c.Time())
		return ""
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("rules", "rule=old@1 rule=new@2")
		d.send("in", "a=@10 b=@10 c=@10 d=@10 e=@10 z=@11")
		d.expect(t, "a=new@10 b=new@10 c=new@10 d=new@10 e=new@10")
	})
}

// A touchyCodec panics at the value that names its method.
type touchyCodec struct{}

func (touchyCodec) Append(dst []byte, v string) ([]byte, error) {
	if v == "Append" {
		panic("touched")
	}
	return append(dst, v...), nil
}

func (touchyCodec) Decode(data []byte) (string, error) {
	if string(data) == "Decode" {
		panic("touched")
	}
	return string(data), nil
}

func TestAStoreCodecsPanicIsNotSkipped(t *testing.T) {
	w := newWorkbench()
	w.topology.SkipFailures()
	store := millrace.UseStore(w.Processor, millrace.Store[string, string]{Name: "rows", Codec: touchyCodec{}})
	w.on(unmarked, func(c millrace.Context, k, v string) string {
		store.Put(c, k, v)
		return fmt.Sprint(maps.Collect(store.All(c)))
	})
	for _, method := range []string{"Append", "Decode"} {
		d := &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{Backend: millrace.LSM})}
		// After a restart, a scan writes to the backend and reads from it.
		d.send("in", "j=fine@0")
		d.Restart()
		if err := d.Try(func() { d.send("in", "k="+method+"@1") }); err == nil || !strings.Contains(err.Error(), `store "rows": panic: touched`) {
			t.Errorf("a panic in %s gives %v, want the job to stop and name the store", method, err)
		}
	}
}
