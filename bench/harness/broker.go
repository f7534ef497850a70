package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

const (
	topicPartitions = 4
	brokerPort      = "29092"
	stallAfter      = time.Minute
)

// A broker is the one node of Kafka that the session has started.
type broker struct {
	script  string
	address string
	client  *kgo.Client
	pid     int

	backlogs map[trial.Job]backlog

	// streamsRate is the records a second of Kafka Streams' count, once that is known.
	streamsRate float64
}

// startBroker does nothing if the session has one.
func (s *session) startBroker(ctx context.Context) error {
	if s.broker != nil {
		return nil
	}
	b := &broker{script: filepath.Join(s.bench, "..", "scripts", "kafka"), backlogs: map[trial.Job]backlog{}}
	if _, err := b.call(ctx, "env"); err == nil {
		return errors.New("the benchmark needs a broker of its own, and one is up at its port; stop that with scripts/kafka down, or set MILLRACE_KAFKA_PORT")
	}
	log.Print("starting Kafka")
	var err error
	if b.address, err = b.call(ctx, "up"); err == nil {
		b.pid, err = brokerPID()
	}
	if err == nil {
		b.client, err = kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.MaxBufferedRecords(100_000), kgo.ProducerLinger(pace))
	}
	if err != nil {
		return errors.Join(err, b.close())
	}
	s.broker = b
	return nil
}

func port() string { return cmp.Or(os.Getenv("MILLRACE_KAFKA_PORT"), brokerPort) }

// brokerPID reads what scripts/kafka has recorded.
func brokerPID() (int, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return 0, err
	}
	files, _ := filepath.Glob(filepath.Join(cache, "millrace", "kafka-*", "cluster-"+port(), "1", "pid"))
	if len(files) != 1 {
		return 0, fmt.Errorf("the broker's process id should be in one file, and is in %q", files)
	}
	text, err := os.ReadFile(files[0])
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

func (b *broker) call(ctx context.Context, verb string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, b.script, verb)
	cmd.Stderr = &complaints
	cmd.Env = append(os.Environ(), "MILLRACE_KAFKA_PORT="+port(),
		"MILLRACE_KAFKA_JAVA=-XX:+UseParallelGC -Xms1g -Xmx1g")
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka %s: %w\n%s", verb, err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

func (b *broker) close() error {
	if b == nil {
		return nil
	}
	if b.client != nil {
		b.client.Close()
	}
	_, err := b.call(context.Background(), "down")
	return err
}

// topic creates a topic with a new name, and waits until the broker serves it.
func (s *session) topic(ctx context.Context, kind string, partitions int32) (string, error) {
	s.topics++
	name := fmt.Sprintf("%s-%d", kind, s.topics)
	admin := kadm.NewClient(s.broker.client)
	if _, err := admin.CreateTopic(ctx, partitions, 1, nil, name); err != nil {
		return "", err
	}
	for deadline := time.Now().Add(stallAfter); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if ends, err := admin.ListEndOffsets(ctx, name); err == nil && ends.Error() == nil && len(ends[name]) == int(partitions) {
			return name, nil
		}
	}
	return "", fmt.Errorf("the broker does not serve the new topic %s", name)
}

// errStalled says that an engine has stopped writing before its output was right.
var errStalled = errors.New("its output stopped short of the expected rows, or differs from them")

// watch passes on a topic's committed records, a fetch at a time, until done says
// so. It returns how many commits the busiest partition had before its last.
func (b *broker) watch(ctx context.Context, topic string, see func(key, value []byte), done func() bool) (commits int64, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var markers [topicPartitions]int64
	for !done() {
		waiting, cancel := context.WithTimeout(ctx, stallAfter)
		fetches := client.PollFetches(waiting)
		cancel()
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return 0, errStalled
		} else if err != nil {
			return 0, err
		}
		for r := range fetches.RecordsAll() {
			if r.Attrs.IsControl() {
				markers[r.Partition]++
				continue
			}
			see(r.Key, r.Value)
			commits = max(commits, markers[r.Partition])
		}
	}
	return commits, nil
}
