package kafka_test

import (
	"encoding/base64"
	"os"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka"
)

// boundedRig has the metadata that version 1 recorded when it started the topology
// stored as Bounded, with one order in its input. That file never changes. The
// topics get this cluster's ids in it, except for one that is to seem replaced.
func boundedRig(t *testing.T, replaced string) (*rig, kafka.Config) {
	r, cfg := storedRig(t)
	cfg.Bounded = true
	catalog, err := os.ReadFile("testdata/v1-bounded.catalog")
	r.Must(err)
	for _, name := range []string{"progress", "counts-changelog", "prices-changelog", "prices.expiry-changelog", "sums-changelog", "sums-repartition"} {
		r.refill("app-"+name, nil)
	}
	topics, err := r.Admin.ListTopics(t.Context())
	r.Must(err)
	for name, topic := range topics {
		if key := `"` + name + `":"`; name != replaced {
			id := base64.StdEncoding.EncodeToString(topic.ID[:])
			catalog = regexp.MustCompile(regexp.QuoteMeta(key)+`[^"]{22}==`).ReplaceAllLiteral(catalog, []byte(key+id))
		}
	}
	r.Produce(&kgo.Record{Topic: "app-progress", Key: []byte("catalog"), Value: catalog})
	return r, cfg
}

func TestMetadataOfVersion1KeepsItsEndsAndStages(t *testing.T) {
	r, cfg := boundedRig(t, "")
	r.send(topic{Name: "orders"}, event{"a", 0, 250}) // beyond the end
	r.Must(r.start(stored(), cfg).wait())
	r.awaitLines(topic{Name: "sums"}, "a@0=1")
	r.awaitLines(topic{Name: "counts"}, "a=1")
}

func TestMetadataOfVersion1KnowsItsTopics(t *testing.T) {
	r, cfg := boundedRig(t, "orders")
	r.start(stored(), cfg).fails("topic orders has been deleted")
}

func TestMetadataOfVersion1MissesItsShuffle(t *testing.T) {
	r, cfg := boundedRig(t, "")
	r.deleteTopic("app-sums-repartition")
	for range 2 {
		r.start(stored(), cfg).fails("topic app-sums-repartition has been deleted")
	}
}

// Version 1 took this savepoint of the topology stored, after its first order. It
// has no ids of topics, so its offsets are believed wherever a topic reaches them.
func TestSavepointOfVersion1KeepsItsOffsets(t *testing.T) {
	r, cfg := storedRig(t)
	cfg.FromSavepoint = "testdata/v1-savepoint"
	r.send(topic{Name: "orders"}, event{"a", 0, 250}, event{"a", 0, 1000})
	app := r.start(stored(), cfg)
	r.awaitLines(topic{Name: "sums"}, "a@0=11")
	r.awaitTable(topic{Name: "counts"}, map[string]int64{"a": 3})
	app.stop()

	r.deleteTopic("orders")
	r.Must(r.Fake.CreateTopic("orders", 1, nil))
	cfg.Application, cfg.StateDir = "next", t.TempDir()
	r.start(stored(), cfg).fails(`input "orders"`, "does not reach the saved offset 1", "ResumeAt")
}
