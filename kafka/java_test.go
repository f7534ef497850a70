package kafka_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
)

var javaClassPath = sync.OnceValues(func() (string, error) {
	project := filepath.Join("..", "conformance", "kafka-streams")
	maven := exec.Command("mvn", "--batch-mode", "--quiet", "-Dstyle.color=never", "compile")
	maven.Dir = project
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s takes Java 17 and Maven: %w\n%s", project, err, output)
	}
	libraries, err := os.ReadFile(filepath.Join(project, "target", "classpath"))
	return filepath.Join(project, "target", "classes") + string(os.PathListSeparator) + string(libraries), err
})

// java returns a command of Interop.java.
func (r *rig) java(command string, args ...string) *exec.Cmd {
	classPath, err := javaClassPath()
	r.Must(err)
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Minute)
	r.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "java", slices.Concat([]string{
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classPath, "millrace.conformance.Interop", command, strings.Join(r.Brokers, ","),
	}, args)...)
	cmd.Stderr = os.Stderr
	return cmd
}

// counting is the topology of Interop.java.
func counting(words, counts, endings topic) *millrace.Topology {
	t := millrace.NewTopology()
	s := millrace.Read(t, words)
	millrace.Count(s, store{Name: "counts"}).Write(counts)
	millrace.Count(millrace.Rekey(s, func(word string, _ int64) string { return word[len(word)-1:] }), store{Name: "endings"}).Write(endings)
	return t
}

func TestJavaHandsOverItsCountsAndReadsOurs(t *testing.T) {
	t.Parallel()
	for guarantee, backend := range map[string]millrace.Backend{"at_least_once": millrace.Memory, "exactly_once_v2": millrace.LSM} {
		t.Run(guarantee, func(t *testing.T) {
			r := rigOn(t, kafkatest.NewReal)
			words, counts, endings := r.topic("words", 3), r.topic("counts", 5), r.topic("endings", 2)
			wantCounts, wantEndings := map[string]int64{}, map[string]int64{}
			send := func(events ...event) {
				for i, e := range events {
					events[i].at = time.Now().UnixMilli() - epoch
					wantCounts[e.key]++
					wantEndings[e.key[len(e.key)-1:]]++
				}
				r.send(words, events...)
			}
			cfg := r.config()
			cfg.Backend = backend

			send(append(ones(300, 30), event{key: "grüße"})...)
			streams := r.java("count", cfg.Application, guarantee, t.TempDir(), words.Name, counts.Name, endings.Name)
			stdin, err := streams.StdinPipe()
			r.Must(err)
			r.Must(streams.Start())
			r.awaitTable(counts, wantCounts)
			r.awaitTable(endings, wantEndings)
			r.start(counting(words, counts, endings), r.config()).fails("another kind of program", "stop it first")
			r.Must(stdin.Close())
			r.Must(streams.Wait())
			r.Await("Kafka Streams' session to time out", func() bool {
				groups, err := r.Admin.DescribeGroups(t.Context(), cfg.Application)
				return err == nil && groups[cfg.Application].State == "Empty"
			})

			send(append(ones(200, 40), event{key: "grüße"})...)
			i := r.start(counting(words, counts, endings), cfg)
			r.awaitTable(counts, wantCounts)
			r.awaitTable(endings, wantEndings)
			i.stop()
			// Starting over from the input would give the same totals.
			if stats := i.Stats(); stats.Replayed == 0 || stats.Aborts == 0 && stats.Read != 201 {
				t.Errorf("it did not go on from where Kafka Streams had stopped: %+v", stats)
			}

			output, err := r.java("read", counts.Name).Output()
			r.Must(err)
			if got, want := slices.Sorted(strings.FieldsSeq(string(output))), r.lines(counts); !slices.Equal(got, want) {
				t.Errorf("Java read %q, want %q", got, want)
			}
		})
	}
}

func TestJavaHandsOverATableThatHasNoChangelog(t *testing.T) {
	r := rigOn(t, kafkatest.NewReal)
	rows, asks, out, cfg := r.topic("rows", 3, "cleanup.policy=compact"), r.topic("asks", 3), r.topic("out", 1), r.config()
	r.send(rows, event{"a", 7, 0}, event{"b", 8, 0}, event{"c", 9, 0})
	r.send(asks, event{"a", 0, 1}, event{"b", 0, 1}, event{"c", 0, 1})
	streams := r.java("look-up", cfg.Application, t.TempDir(), rows.Name, asks.Name, out.Name)
	stdin, err := streams.StdinPipe()
	r.Must(err)
	r.Must(streams.Start())
	r.awaitLines(out, "a=7", "b=8", "c=9")
	r.Must(stdin.Close())
	r.Must(streams.Wait())
	r.Await("Kafka Streams' session to time out", func() bool {
		groups, err := r.Admin.DescribeGroups(t.Context(), cfg.Application)
		return err == nil && groups[cfg.Application].State == "Empty"
	})
	topics, err := r.Admin.ListTopics(t.Context())
	if r.Must(err); topics.Has(cfg.Application + "-rows-changelog") {
		t.Fatal("the table has a changelog")
	}

	r.send(asks, event{"a", 0, 2}, event{"b", 0, 2}, event{"c", 0, 2})
	r.start(lookingUp(rows, asks, out, false), cfg).fails("asked-changelog", "DropUnclaimedState")
	cfg.DropUnclaimedState = true
	r.start(lookingUp(rows, asks, out, false), cfg)
	r.awaitLines(out, "a=7", "b=8", "c=9", "a=7", "b=8", "c=9")
}

func TestRecordsLeftInAnotherProgramsShuffleAreRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sums", "named-otherwise"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
			shuffle := r.topic("app-"+name+"-repartition", 1, "retention.ms=-1")
			writer := r.Client(kgo.TransactionalID(r.Name("writer")))
			r.Must(writer.BeginTransaction())
			r.Must(writer.ProduceSync(t.Context(), r.record(shuffle, event{key: "a"}), r.record(shuffle, event{key: "b"})).FirstErr())
			r.Must(writer.EndTransaction(t.Context(), kgo.TryCommit))
			processed := func(records int64) {
				var offsets kadm.Offsets
				offsets.AddOffset(shuffle.Name, 0, records, -1)
				r.Must(r.Admin.CommitAllOffsets(t.Context(), cfg.Application, offsets))
			}

			processed(1)
			r.start(summingShuffled(in, out), cfg).fails(shuffle.Name, "Kafka Streams", "no lag")
			processed(2) // Only the marker is left.
			r.send(in, ones(4, 2)...)
			r.start(summingShuffled(in, out), cfg)
			r.awaitTable(out, each(2, 2))
		})
	}
}
