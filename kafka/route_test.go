package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/registry"
)

// byKey sends each record to the topic that its key names.
func (r *rig) byKey() topic {
	return topic{Name: "routed", Route: func(record millrace.Record[string, int64]) string { return r.Name(record.Key) }}
}

func TestRouteChoosesEachRecordsTopic(t *testing.T) {
	r := newRig(t)
	in, a, b, cfg := r.topic("in", 1), r.topic("a", 1), r.topic("b", 3), r.config()
	letters := millrace.Topic[string, millrace.DeadLetter]{Name: r.topic("letters", 1).Name}
	build := func() *millrace.Topology {
		topology := millrace.NewTopology()
		topology.DeadLetterTo(letters)
		millrace.ReadTable(topology, in, store{Name: "rows", NoCache: true}).Write(r.byKey())
		return topology
	}
	r.send(in, event{"a", 1, 0}, event{"b", 2, 1}, event{"no name", 3, 2}, event{"app-progress", 4, 3}, event{"app-rows-changelog", 5, 4})
	app := r.start(build(), cfg)
	r.awaitTable(a, map[string]int64{"a": 1})
	r.awaitTable(b, map[string]int64{"b": 2})
	r.Await("the dead letters", func() bool { return len(r.Read(letters.Name)) == 3 })
	tombstone := r.record(in, event{"a", 0, 5})
	tombstone.Value = nil
	r.Produce(tombstone)
	r.awaitTable(a, map[string]int64{})
	app.stop()

	// A missing topic stops the job, which takes back what it had sent to the others.
	r.send(in, event{"b", 6, 6}, event{"c", 7, 7})
	cfg.CommitEvery = never
	r.start(build(), cfg).fails(r.Name("c"), "does not exist; create it", "Route")
	c := r.topic("c", 1)
	cfg.CommitEvery = r.config().CommitEvery
	r.start(build(), cfg)
	r.awaitLines(c, "c=7")
	r.awaitLines(b, "b=2", "b=6")
}

func TestARoutedRecordsSchemaIsInItsTopicsSubject(t *testing.T) {
	r := newRig(t)
	schemas := srfake.New()
	t.Cleanup(schemas.Close)
	client := registry.New(registry.Config{URLs: []string{schemas.URL()}})
	in, a, b, fixed, routed, cfg := r.topic("in", 1), r.topic("a", 1), r.topic("b", 1), r.topic("fixed", 1), r.byKey(), r.config()
	routed.KeyCodec = avro.New[string](avro.Options{Registry: client, Subject: "routed-key"})
	routed.ValueCodec = avro.New[int64](avro.Options{Registry: client})
	fixed.KeyCodec = avro.New[string](avro.Options{Registry: client, Subject: "names"})
	fixed.ValueCodec = routed.ValueCodec
	r.send(in, event{"a", 1, 0}, event{"b", 2, 1})
	topology := millrace.NewTopology()
	records := millrace.Read(topology, in)
	records.Write(routed)
	records.Write(fixed)
	cfg.Bounded = true
	r.Must(r.start(topology, cfg).wait())
	for subject, want := range map[string]bool{
		a.Name + "-key": true, a.Name + "-value": true, b.Name + "-key": true, b.Name + "-value": true, "routed-key": false, "routed-value": false,
		"names": true, fixed.Name + "-key": false, fixed.Name + "-value": true,
	} {
		if schemas.SubjectExists(subject) != want {
			t.Errorf("subject %s exists: %v", subject, !want)
		}
	}
}
