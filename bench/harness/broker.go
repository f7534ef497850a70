package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topicPartitions = 4
	brokerPort      = "29092"
)

// A broker is the one node of Kafka that the session has started.
type broker struct {
	script  string
	address string
	client  *kgo.Client

	// streamsRate is the records a second of Kafka Streams' count, once that is known.
	streamsRate float64
}

func (s *session) kafka(ctx context.Context) (*broker, error) {
	if s.broker != nil {
		return s.broker, nil
	}
	b := &broker{script: filepath.Join(s.bench, "..", "scripts", "kafka")}
	if _, err := b.call(ctx, "env"); err == nil {
		return nil, errors.New("the benchmark needs a broker of its own, and one is up at its port; stop that with scripts/kafka down, or set MILLRACE_KAFKA_PORT")
	}
	log.Print("starting Kafka")
	var err error
	if b.address, err = b.call(ctx, "up"); err == nil {
		b.client, err = kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.MaxBufferedRecords(100_000), kgo.ProducerLinger(pace))
	}
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	s.broker = b
	return b, nil
}

func (b *broker) call(ctx context.Context, verb string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, b.script, verb)
	cmd.Stderr = &complaints
	cmd.Env = append(os.Environ(), "MILLRACE_KAFKA_PORT="+cmp.Or(os.Getenv("MILLRACE_KAFKA_PORT"), brokerPort),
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

// topic creates a topic with a new name.
func (s *session) topic(ctx context.Context, kind string) (string, error) {
	s.topics++
	name := fmt.Sprintf("%s-%d", kind, s.topics)
	_, err := kadm.NewClient(s.broker.client).CreateTopic(ctx, topicPartitions, 1, nil, name)
	return name, err
}

// A loader writes strings and longs in Kafka's encodings, partitioned by murmur2.
type loader struct {
	client *kgo.Client
	failed atomic.Pointer[error]
}

func (l *loader) write(ctx context.Context, r *kgo.Record, key string, value int64) {
	r.Key, r.Value = []byte(key), binary.BigEndian.AppendUint64(nil, uint64(value))
	l.client.Produce(ctx, r, l.written)
}

func (l *loader) written(_ *kgo.Record, err error) {
	if err != nil {
		l.failed.Store(new(err))
	}
}

func (l *loader) flush(ctx context.Context) error {
	err := l.client.Flush(ctx)
	if failed := l.failed.Load(); failed != nil {
		return *failed
	}
	return err
}

// errStalled says that an engine has stopped writing before its output was right.
var errStalled = errors.New("its output stopped short of the expected rows, or differs from them")

// watch passes on a topic's committed records, a fetch at a time, until done says so.
func (b *broker) watch(ctx context.Context, topic string, see func(key []byte, value int64), done func() bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for !done() {
		waiting, cancel := context.WithTimeout(ctx, stallAfter)
		fetches := client.PollFetches(waiting)
		cancel()
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return errStalled
		} else if err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if len(r.Value) != 8 {
				return fmt.Errorf("the value of %q is %q, and not a long", r.Key, r.Value)
			}
			see(r.Key, int64(binary.BigEndian.Uint64(r.Value)))
		}
	}
	return nil
}
