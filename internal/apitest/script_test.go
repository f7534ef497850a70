package apitest_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// Tests write records as key=value@millis, separated by spaces, with ∅ for a
// tombstone.

type topic = millrace.Topic[string, string]

var out = topic{Name: "out"}

func ordered(name string) topic { return topic{Name: name, Watermark: millrace.InOrder()} }

func delayed(name string, millis int) topic {
	return topic{Name: name, Watermark: millrace.MaxDelay(ms(millis))}
}

func ms(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func at(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

type driver struct {
	*millracetest.Driver
	restarts bool // after every record
	anyOrder bool // between keys
	rescales bool // at each restart
	turn     int
}

// everywhere runs a test in each setting that must not change its results.
func everywhere(t *testing.T, topology *millrace.Topology, test func(*testing.T, *driver)) {
	t.Helper()
	everywhereWith(t, topology, millracetest.Config{}, test)
}

func everywhereWith(t *testing.T, topology *millrace.Topology, cfg millracetest.Config, test func(*testing.T, *driver)) {
	t.Helper()
	for _, setting := range []struct {
		name       string
		backend    millrace.Backend
		memory     int64
		partitions int
		restarts   bool
		rescales   bool
	}{
		{name: "memory"},
		{name: "memory, 3 partitions, restarting", partitions: 3, restarts: true},
		{name: "lsm, evicting", backend: millrace.LSM, memory: 1},
		{name: "lsm, restarting", backend: millrace.LSM, restarts: true},
		{name: "rescaling", partitions: 3, restarts: true, rescales: true},
	} {
		t.Run(setting.name, func(t *testing.T) {
			cfg.Backend, cfg.MemoryBytes, cfg.Partitions = setting.backend, setting.memory, setting.partitions
			// A restart commits, which a test of the cache would notice.
			test(t, &driver{
				Driver: millracetest.New(t, topology, cfg), restarts: setting.restarts && !cfg.Cache, anyOrder: setting.partitions > 1,
				rescales: setting.rescales,
			})
		})
	}
}

func (d *driver) send(name, records string) { d.sendTo(name, 0, records) }

func (d *driver) sendTo(name string, partition int, records string) {
	for record := range strings.FieldsSeq(records) {
		key, rest, _ := strings.Cut(record, "=")
		value, stamp, _ := strings.Cut(rest, "@")
		millis, err := strconv.ParseInt(stamp, 10, 64)
		if err != nil {
			panic(err)
		}
		in := millracetest.InputOf(d.Driver, topic{Name: name}).Partition(partition)
		if value == "∅" {
			in.Delete(key, at(millis))
		} else {
			in.Put(key, value, at(millis))
		}
		if d.restarts {
			d.restart()
		}
	}
}

func (d *driver) restart() {
	if d.turn++; d.rescales {
		d.Rescale(1+d.turn%4, millrace.Backend(d.turn/2%2))
	} else {
		d.Restart()
	}
}

// expect takes what has been written to out.
func (d *driver) expect(t *testing.T, want string) {
	t.Helper()
	expect(t, d, out, want)
}

func expect[K comparable, V any](t *testing.T, d *driver, from millrace.Topic[K, V], want string) {
	t.Helper()
	var got []string
	for _, r := range millracetest.Records(d.Driver, from) {
		value := "∅"
		if r.Value.Present {
			value = fmt.Sprint(r.Value.Value)
		}
		got = append(got, fmt.Sprintf("%s=%s@%d", keyText(r.Key), value, r.Time.UnixMilli()))
	}
	wanted := strings.Fields(want)
	if d.anyOrder {
		byKey := func(a, b string) int {
			a, _, _ = strings.Cut(a, "=")
			b, _, _ = strings.Cut(b, "=")
			return strings.Compare(a, b)
		}
		slices.SortStableFunc(got, byKey)
		slices.SortStableFunc(wanted, byKey)
	}
	if !slices.Equal(got, wanted) {
		t.Fatalf("%s has\n\t%s\nwant\n\t%s", from.Name, strings.Join(got, " "), strings.Join(wanted, " "))
	}
}

// keyText writes a window's key as key[start,end).
func keyText[K comparable](k K) string {
	if w, ok := any(k).(millrace.Windowed[string]); ok {
		return fmt.Sprintf("%s[%d,%d)", w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
	}
	return fmt.Sprint(k)
}

// expectMistakes checks that the topology is refused with one error for each
// text, which names a line of a test file.
func expectMistakes(t *testing.T, topology *millrace.Topology, texts ...string) {
	t.Helper()
	err := topology.Validate()
	if err == nil {
		t.Fatalf("the topology is valid, want %q", texts)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(texts) {
		t.Fatalf("got %d mistakes, want %d:\n%v", len(lines), len(texts), err)
	}
	for i, text := range texts {
		if !strings.Contains(lines[i], text) || !strings.Contains(lines[i], "_test.go:") {
			t.Errorf("mistake %d is %q, want the call's line and %q", i, lines[i], text)
		}
	}
}

// expectSet takes what has been written to a topic, in any order.
func (d *driver) expectSet(t *testing.T, from topic, want []string) {
	t.Helper()
	var got []string
	for _, r := range millracetest.Records(d.Driver, from) {
		got = append(got, fmt.Sprintf("%s=%s@%d", r.Key, r.Value.Or("∅"), r.Time.UnixMilli()))
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("%s has\n\t%v\nwant\n\t%v", from.Name, got, want)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, want one with %q", err, text)
	}
}
