package apitest_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var tooLate = topic{Name: "too-late"}

func deduplicating(how millrace.Deduplication, delay int) *millrace.Topology {
	topology := millrace.NewTopology()
	unique, late := millrace.Deduplicate(millrace.Read(topology, delayed("in", delay)), how)
	unique.Write(out)
	late.Write(tooLate)
	return topology
}

func TestDeduplicateKeepsTheFirstInEventTime(t *testing.T) {
	t.Parallel()
	everywhere(t, deduplicating(millrace.Deduplication{For: ms(10)}, 5), func(t *testing.T, d *driver) {
		d.send("in", "a=second@3 a=first@1 a=tie@1")
		d.expect(t, "")
		d.send("in", "a=repeat@10 a=again@11 b=behind@5")
		d.expect(t, "a=first@1")
		expect(t, d, tooLate, "b=behind@5")
		d.Finish()
		d.expect(t, "a=again@11")
	})
}

func TestDeduplicateByArrivalEmitsAtOnce(t *testing.T) {
	t.Parallel()
	everywhere(t, deduplicating(millrace.Deduplication{For: ms(10), ByArrival: true}, 0), func(t *testing.T, d *driver) {
		d.send("in", "a=first@11 a=earlier@9 a=later@20 a=again@21")
		d.expect(t, "a=first@11 a=again@21")
		// The repeat is nearly For after its original, and as far behind as it may be.
		d.send("in", "b=first@29 c=clock@48 b=repeat@38 d=behind@38 e=late@37")
		d.expect(t, "b=first@29 c=clock@48 d=behind@38")
		expect(t, d, tooLate, "e=late@37")
	})
}

func TestDeduplicateKeepsTheLast(t *testing.T) {
	t.Parallel()
	for byArrival, want := range map[bool]string{false: "a=latest@9", true: "a=arrived@4"} {
		everywhere(t, deduplicating(millrace.Deduplication{For: ms(10), KeepLast: true, ByArrival: byArrival}, 6), func(t *testing.T, d *driver) {
			d.send("in", "a=1@2 a=earliest@1 a=tie@9 a=latest@9 a=arrived@4 b=1@16")
			d.expect(t, "")
			d.send("in", "b=2@17 a=again@11")
			d.expect(t, want)
			d.Finish()
			d.expect(t, "a=again@11 b=2@17")
		})
	}
}

func TestDeduplicateByNeedsTheKeyAndTheIDToRepeat(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	id := func(_, v string) byte { return v[0] }
	unique, _ := millrace.DeduplicateBy(millrace.Read(topology, ordered("in")), id, millrace.Deduplication{For: time.Hour, ByArrival: true})
	unique.Write(out)
	topology.SkipFailures()
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=x1@1 a=y1@2 b=x1@3 a=@4 a=x2@5 b=x2@6")
		d.expect(t, "a=x1@1 a=y1@2 b=x1@3")
	})
}

func TestDeduplicateRefusesAnotherFor(t *testing.T) {
	d := &driver{Driver: millracetest.New(t, deduplicating(millrace.Deduplication{For: ms(10), ByArrival: true}, 0), millracetest.Config{})}
	d.send("in", "a=1@1")
	err := d.Try(func() { d.Upgrade(deduplicating(millrace.Deduplication{For: ms(20), ByArrival: true}, 0)) })
	expectError(t, err, `was saved as "ids of first records within 10ms"`)
}

func TestLatestIgnoresOlderRecords(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	millrace.Latest(millrace.Read(topology, topic{Name: "in"}), millrace.Store[string, string]{Name: "latest"}).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=1@5 a=older@4 a=2@5 a=3@6")
		d.expect(t, "a=1@5 a=2@5 a=3@6")
	})
}

func TestDeduplicationMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	in := millrace.Read(topology, ordered("in"))
	millrace.Deduplicate(in, millrace.Deduplication{}, millrace.Named("a"))
	millrace.DeduplicateBy[string, int](in, nil, millrace.Deduplication{For: time.Hour}, millrace.Named("b"))
	millrace.Deduplicate(millrace.Read(topology, topic{Name: "bare"}), millrace.Deduplication{For: time.Hour, ByArrival: true})
	expectMistakes(t, topology, "has no For", "id is nil", "declares no Watermark")
}
