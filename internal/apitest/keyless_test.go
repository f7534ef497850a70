package apitest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func concatenate(_, a, b string) string { return a + b }

func TestARecordWithNoKeyIsBadAtKeyedState(t *testing.T) {
	rows := millrace.Store[string, string]{Name: "rows"}
	for name, build := range map[string]func(millrace.Stream[string, string]){
		"an aggregate": func(s millrace.Stream[string, string]) { millrace.Reduce(s, rows, concatenate) },
		"after a merge": func(s millrace.Stream[string, string]) {
			millrace.ToTable(millrace.Read(s.Topology(), ordered("other")).Merge(s), rows)
		},
		"a join": func(s millrace.Stream[string, string]) {
			millrace.JoinTable(s, millrace.ReadTable(s.Topology(), ordered("other"), rows), concatenate)
		},
		"a window": func(s millrace.Stream[string, string]) {
			millrace.CountWindows(s, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, int64]{Name: "counts"})
		},
		"a processor's store": func(s millrace.Stream[string, string]) {
			p := millrace.NewProcessor[string](s.Topology())
			millrace.OnRecord(p, s, func(millrace.Context, string, string) error { return nil })
			millrace.UseStore(p, rows)
		},
	} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			build(millrace.Read(topology, ordered("in")))
			d := millracetest.New(t, topology, millracetest.Config{Partitions: 3})
			in := millracetest.InputOf(d, ordered("in"))
			in.Put("", "an empty key is a key", at(1))
			expectError(t, d.Try(func() { in.Send("x") }), "Topic.Key")
		})
	}
}

func TestARowWithNoKeyIsBad(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, ordered("in"), millrace.Store[string, string]{Name: "rows"}).Write(out)
	topology.SkipFailures()
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	in := millracetest.InputOf(d.Driver, ordered("in"))
	in.Put("", "kept", at(1))
	in.Send("x")
	in.SendRecord(millrace.Record[string, string]{NoKey: true})
	if d.expect(t, "=kept@1"); d.Counts().Failed != 2 {
		t.Errorf("%+v", d.Counts())
	}
}

func TestARecordWithNoKeyGoesOnWithoutOne(t *testing.T) {
	topology := millrace.NewTopology()
	s := millrace.Read(topology, ordered("in")).Merge(millrace.Read(topology, ordered("other")))
	global := millrace.ReadGlobalTable(topology, ordered("global"), millrace.Store[string, string]{Name: "global"})
	s = millrace.JoinGlobal(s, global, func(_, v string) string { return v }, concatenate)
	p := millrace.NewProcessor[string](topology)
	millrace.UseBroadcastStore(p, millrace.Store[string, string]{Name: "rules"})
	passed := millrace.NewKeyedOutput[string](p)
	millrace.OnRecord(p, s, func(c millrace.Context, k, v string) error {
		passed.Emit(c, k, v)
		return nil
	})
	passed.Stream().Write(out)
	rekeyed := millrace.Rekey(passed.Stream(), func(_, v string) string { return v })
	millrace.Reduce(rekeyed, millrace.Store[string, string]{Name: "rows"}, concatenate).Write(topic{Name: "keyed"})

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("global", "a=1@0 b=2@0")
		d.send("in", "=a@1")
		millracetest.InputOf(d.Driver, ordered("in")).Send("b")
		var got []string
		for _, r := range millracetest.Records(d.Driver, out) {
			got = append(got, fmt.Sprintf("%q %v %s", r.Key, r.NoKey, r.Value.Value))
		}
		if want := []string{`"" false a1`, `"" true b2`}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		expect(t, d, topic{Name: "keyed"}, "a1=a1@1 b2=b2@1")
	})
}
