package kafka_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

var writeFormats = flag.String("write-formats", "", "write the internal topics of this release to testdata/`NAME`.json")

// A dump is an application's topics at a stop, with a record still in its shuffle.
type dump map[string][]dumped

type dumped struct {
	Offset  int64
	Key     []byte
	Value   []byte
	Time    int64
	Headers []kgo.RecordHeader `json:",omitempty"`
}

// stored has a key-value store, a versioned store, a window and a shuffle. Its
// names are fixed, so it needs a cluster of its own.
func stored() *millrace.Topology {
	t := millrace.NewTopology()
	orders := millrace.Read(t, topic{Name: "orders", Watermark: millrace.InOrder()})
	prices := millrace.ReadTable(t, topic{Name: "prices"}, millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour})
	bills := millrace.JoinTable(orders, prices, add)
	millrace.Count(bills, store{Name: "counts"}).Write(topic{Name: "counts"})
	sums, _ := millrace.ReduceWindows(shuffled(bills), millrace.Tumbling{Size: time.Second}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
	named(sums).Write(topic{Name: "sums"})
	return t
}

func storedRig(t *testing.T) (*rig, kafka.Config) {
	r := rigOn(t, kafkatest.NewFake)
	for _, name := range []string{"orders", "prices", "counts", "sums"} {
		r.Must(r.Fake.CreateTopic(name, 1, map[string]string{"retention.ms": "-1"}))
		r.partitions[name] = 1
	}
	r.send(topic{Name: "prices"}, event{"a", 1, 100}, event{"a", 100, 300}, event{"a", 10, 200})
	r.send(topic{Name: "orders"}, event{"a", 0, 150})
	cfg := r.config()
	cfg.Application = "app"
	return r, cfg
}

func TestWriteFormats(t *testing.T) {
	if *writeFormats == "" {
		t.Skip("it only writes a fixture, when given -write-formats")
	}
	r, cfg := storedRig(t)
	app := r.start(stored(), cfg)
	r.Await("a window", func() bool { return app.Stats().Active == 2 && len(r.Read("app-sums-changelog")) > 0 })
	heal := r.stall(topic{Name: "app-sums-repartition"}, 0)
	time.Sleep(time.Second) // for the fetch in flight to end
	r.send(topic{Name: "orders"}, event{"a", 0, 250})
	r.awaitTable(topic{Name: "counts"}, map[string]int64{"a": 2})
	app.stop()
	heal()
	d := dump{}
	topics, err := r.Admin.ListTopics(t.Context())
	r.Must(err)
	for _, name := range topics.Names() {
		for _, record := range r.Read(name) {
			if strings.HasPrefix(name, "app-") {
				d[name] = append(d[name], dumped{record.Offset, record.Key, record.Value, record.Timestamp.UnixMilli(), record.Headers})
			}
		}
	}
	data, err := json.MarshalIndent(d, "", " ")
	r.Must(err)
	r.Must(os.WriteFile(filepath.Join("testdata", *writeFormats+".json"), append(data, '\n'), 0o644))
}

func TestEveryVersionOfTheInternalTopicsOpens(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*.json")
	if len(paths) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			r, cfg := storedRig(t)
			data, err := os.ReadFile(path)
			r.Must(err)
			var d dump
			r.Must(json.Unmarshal(data, &d))
			for name, records := range d {
				r.refill(name, records)
			}
			r.send(topic{Name: "orders"}, event{"a", 0, 250}, event{"a", 0, 350}, event{"a", 0, 1000})
			r.start(stored(), cfg)
			r.awaitLines(topic{Name: "sums"}, "a@0=111")
			r.awaitTable(topic{Name: "counts"}, map[string]int64{"a": 4})
		})
	}
}

// refill makes an internal topic again, with each record at its offset and filler
// where the markers were. Topics get new ids, so the metadata loses the old ones.
func (r *rig) refill(name string, records []dumped) {
	settings := map[string]string{"cleanup.policy": "compact", "retention.ms": "-1"}
	shuffle := strings.HasSuffix(name, "-repartition")
	if shuffle {
		settings["cleanup.policy"] = "delete"
	}
	r.Must(r.Fake.CreateTopic(name, 1, settings))
	var offset int64
	for _, d := range records {
		if string(d.Key) == "catalog" {
			var catalog map[string]json.RawMessage
			r.Must(json.Unmarshal(d.Value[2:], &catalog))
			delete(catalog, "topics")
			rest, _ := json.Marshal(catalog)
			d.Value = slices.Concat(d.Value[:2], rest)
		}
		for ; offset <= d.Offset; offset++ {
			record := &kgo.Record{Topic: name, Key: d.Key, Value: d.Value, Timestamp: time.UnixMilli(d.Time), Headers: d.Headers}
			if shuffle && offset < d.Offset {
				record.Value = d.Value[:2] // a chunk with nothing in it
			}
			r.Produce(record)
		}
	}
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"app-progress": "progress format 9", "app-sums-repartition": "shuffle format 9"} {
		t.Run(name, func(t *testing.T) {
			r, cfg := storedRig(t)
			app := r.start(stored(), cfg)
			app.awaitActive(2)
			r.Produce(&kgo.Record{Topic: name, Key: []byte("key"), Value: []byte("\x09n")})
			app.fails(name, want, "upgrade Millrace")
		})
	}
}
