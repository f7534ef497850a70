package apitest_test

import (
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestStreamOperatorsKeepTimesAndOrder(t *testing.T) {
	topology := millrace.NewTopology()
	words := millrace.FlatMap(millrace.Read(topology, topic{Name: "in"}), func(_, v string) []string {
		return strings.FieldsFunc(v, func(r rune) bool { return r == ',' })
	})
	words = words.Filter(func(k, _ string) bool { return k != "spam" })
	long, short := words.Branch(func(_, v string) bool { return len(v) > 1 })
	long = millrace.Map(long, func(k, v string) string { return k + strings.ToUpper(v) })
	long.Merge(millrace.Rekey(short, func(k, v string) string { return v + k })).Write(out)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=ab,c,de@5 spam=ab@6 k=@7 k=∅@8 j=f@-3")
		d.expect(t, "k=kAB@5 ck=c@5 k=kDE@5 fj=f@-3")
		if got, want := d.Counts(), (millrace.Counts{Read: 5, Written: 4, Dropped: 1}); got != want {
			t.Errorf("the counts are %+v, want %+v", got, want)
		}
	})
}

func TestEachUseOfAStreamSeesEachRecordInTurn(t *testing.T) {
	var seen []string
	topology := millrace.NewTopology()
	in := millrace.Read(topology, topic{Name: "in"})
	see := func(name string) func(_, v string) { return func(_, v string) { seen = append(seen, name+v) } }
	first := in.Peek(see("a"))
	in.Merge(in).Peek(see("b"))
	first.Peek(see("c"))

	(&driver{Driver: millracetest.New(t, topology, millracetest.Config{})}).send("in", "k=1@0 k=2@0")
	if got := strings.Join(seen, " "); got != "a1 c1 b1 b1 a2 c2 b2 b2" {
		t.Errorf("the calls are %s", got)
	}
}

func TestMergedStreamsMeetByKey(t *testing.T) {
	topology := millrace.NewTopology()
	kept := millrace.ToTable(millrace.Read(topology, topic{Name: "a"}), millrace.Store[string, string]{Name: "a"}).Updates()
	swapped := millrace.Rekey(kept, func(_, v string) string { return v })
	millrace.Count(kept.Merge(swapped).Merge(millrace.Read(topology, topic{Name: "b"})), countStore).Write(countsOut)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("a", "p=q@1 q=r@2 r=p@3")
		d.send("b", "p=x@4 q=x@5 r=x@6")
		expect(t, d, countsOut, "q=1@1 p=1@1 r=1@2 q=2@2 p=2@3 r=2@3 p=3@4 q=3@5 r=3@6")
	})
}

func TestHeadersTravelThroughShuffles(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.Count(millrace.Read(topology, topic{Name: "in"}), countStore).Write(countsOut)
	d := millracetest.New(t, topology, millracetest.Config{Partitions: 2, Cache: true})
	for _, trace := range []string{"first", "last"} {
		millracetest.InputOf(d, topic{Name: "in"}).SendRecord(millrace.Record[string, string]{
			Key: "k", Value: millrace.Some("v"), Headers: millrace.Headers{}.With("trace", trace),
		})
	}
	d.Commit()
	r := millracetest.Records(d, countsOut)[0]
	if trace, _ := r.Headers.Get("trace"); trace != "last" || !r.Time.Equal(d.Now()) {
		t.Errorf("the update has the trace %q and the time %v", trace, r.Time)
	}
}

func TestStreamJoinsOneTableUnderTwoKeys(t *testing.T) {
	for name, options := range map[string][]millrace.JoinOption{"immediate": nil, "waiting": {millrace.Waiting()}} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			cities := millrace.ReadTable(topology, ordered("cities"), millrace.VersionedStore[string, string]{Name: "cities", History: ms(100)})
			from := millrace.JoinTable(millrace.Read(topology, ordered("trips")), cities, func(_, to, city string) string { return to + city }, options...)
			byEnd := millrace.Rekey(from, func(_, v string) string { return v[:1] })
			second := append([]millrace.JoinOption{millrace.Named("ends")}, options...)
			millrace.LeftJoinTable(byEnd, cities, func(_, v string, city millrace.Optional[string]) string {
				return v[1:] + "-" + city.String()
			}, second...).Write(out)

			everywhere(t, topology, func(t *testing.T, d *driver) {
				d.send("cities", "a=Ayr@1 b=Bath@1 c=Cork@1 b=Bonn@10 c=∅@20 z=Zug@99")
				d.send("trips", "a=b@5 a=b@10 b=c@15 b=c@20")
				d.expect(t, "b=Ayr-Bath@5 b=Ayr-Bonn@10 c=Bonn-Cork@15 c=Bonn-none@20")
			})
		})
	}
}
