package kafka_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/kafkatest"
)

// A foreignProducer is the start of a command that takes lines and flags as kcat does.
type foreignProducer []string

func (p foreignProducer) send(r *rig, to topic, lines string, flags ...string) {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), p[0], slices.Concat(p[1:], flags, []string{"-b", strings.Join(r.Brokers, ","), "-t", to.Name})...)
	cmd.Stdin = strings.NewReader(strings.ReplaceAll(lines, " ", "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
}

func TestKcat(t *testing.T) {
	kafkatest.Setting(t, "MILLRACE_TEST_KAFKA")
	if _, err := exec.LookPath("kcat"); err != nil && os.Getenv("MILLRACE_REQUIRE_KAFKA") != "" {
		t.Fatalf("%v; install it, as with apt-get install kcat", err)
	} else if err != nil {
		t.Skip(err)
	}
	testForeignProducer(t, foreignProducer{"kcat", "-P", "-K:"})
}

func TestSarama(t *testing.T) {
	kafkatest.Setting(t, "MILLRACE_TEST_KAFKA")
	program := filepath.Join(t.TempDir(), "sarama")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../conformance/sarama", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testForeignProducer(t, foreignProducer{program})
}

// decimal creates a topic whose values are text.
func (r *rig) decimal(name string, partitions int) topic {
	in := r.topic(name, partitions)
	in.ValueCodec = codec.JSON[int64]()
	return in
}

func testForeignProducer(t *testing.T, producer foreignProducer) {
	t.Parallel()
	all := func(value string) string {
		var lines []string
		for _, e := range ones(20, 20) {
			lines = append(lines, e.key+":"+value)
		}
		return strings.Join(lines, " ")
	}

	t.Run("its partitioner", func(t *testing.T) {
		r := rigOn(t, kafkatest.NewReal)
		in, out, cfg := r.decimal("in", 6), r.topic("out", 1), r.config()
		producer.send(r, in, all("1")+" "+all("1"))
		r.start(summing(in, out), cfg)
		r.start(summing(in, out), r.config())
		r.awaitTable(out, each(20, 2))
		if r.checkCounting(out); len(r.repartitions(cfg)) != 1 {
			t.Error("it has placed the keys as murmur2 does, so this tests nothing")
		}
	})

	t.Run("its rows and tombstones under a join", func(t *testing.T) {
		r := rigOn(t, kafkatest.NewReal)
		left, right, out := r.topic("left", 6), r.decimal("right", 6), r.topic("out", 1)
		producer.send(r, right, all("7")+" k3: k4:", "-Z")
		for _, e := range ones(20, 20) {
			record := r.record(left, e)
			record.Timestamp = time.Now().Add(time.Second)
			r.Produce(record)
		}
		r.start(leftJoining(left, right, out), r.config())
		want := each(20, 7)
		want["k3"], want["k4"] = -1, -1
		if r.awaitTable(out, want); len(r.Read(out.Name)) != len(want) {
			t.Errorf("the output is %q", r.lines(out))
		}
	})

	t.Run("its null and empty keys and headers", func(t *testing.T) {
		r := rigOn(t, kafkatest.NewReal)
		in, copied, sums := r.decimal("in", 3), r.topic("copied", 1), r.topic("sums", 1)
		producer.send(r, in, "1 :2 a:4 8 :16", "-H", "null", "-H", "empty=")
		topology := summing(in, sums)
		topology.SkipFailures()
		r.start(topology, r.config())
		r.awaitTable(sums, map[string]int64{"": 18, "a": 4})

		topology, cfg := millrace.NewTopology(), r.config()
		cfg.Application = r.Name("copier")
		millrace.Read(topology, in).Write(copied)
		r.start(topology, cfg)
		const headers = " null=null empty="
		r.awaitDescribed(copied, "null=1"+headers, "=2"+headers, "a=4"+headers, "null=8"+headers, "=16"+headers)
	})
}
