package main

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// An outcome is the digest of a topic's rows, or of each key's last.
type outcome struct {
	trial.Digest
	last map[uint64]int64 // by the key's hash; nil if every row counts
}

var hashSeed = maphash.MakeSeed()

func newOutcome(job trial.Job) *outcome {
	if job.Workload == "versioned-join" || job.Workload == bare {
		return new(outcome)
	}
	// The record caches merge other updates in each run.
	return &outcome{last: map[uint64]int64{}}
}

func (o *outcome) see(key, value []byte) {
	k := maphash.Bytes(hashSeed, key)
	hash := trial.Hash(int64(k), int64(maphash.Bytes(hashSeed, value)), 0, 0)
	if o.last != nil {
		if before, ok := o.last[k]; ok {
			o.Rows, o.Sum = o.Rows-1, o.Sum-before
		}
		o.last[k] = hash
	}
	o.Add(hash)
}

// long is Kafka's encoding.
func long(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// A loader writes a job's input, partitioned by murmur2, and models its output.
type loader struct {
	client *kgo.Client
	job    trial.Job
	at     int64 // the time of the next record, in Unix milliseconds
	failed atomic.Pointer[error]

	rows    map[string]int64 // counts, or prices
	model   *outcome
	written outcome
}

func newLoader(b *broker, job trial.Job, start time.Time) *loader {
	return &loader{client: b.client, job: job, at: start.UnixMilli(), rows: map[string]int64{}, model: newOutcome(job)}
}

// add writes the nth record.
func (l *loader) add(ctx context.Context, n int64) {
	random := trial.Mix(trial.Seed + n)
	key, amount := trial.User(trial.Below(random, l.job.Keys)), random&0xff+1
	r := &kgo.Record{Topic: l.job.Input, Key: []byte(key), Value: long(amount), Timestamp: time.UnixMilli(l.at)}
	switch l.job.Workload {
	case "count":
		l.count(key)
	case sourceWorkload:
		l.model.Add(trial.Hash(trial.Text(key), amount, 0, 0))
	case "windowed-count":
		l.count(l.windowed(key))
	case "rekey", "rekey-whole":
		auction, bidder := l.job.Bidding(n)
		r.Key, r.Value = strconv.AppendInt(nil, auction, 10), l.job.AppendBid(make([]byte, 0, trial.BidBytes), n, l.at)
		l.count(l.windowed(trial.User(bidder)))
	case "versioned-join":
		// One record in ten is a price.
		if n%10 == 0 {
			r.Topic, l.rows[key] = l.job.Table, amount
		} else if price, ok := l.rows[key]; ok {
			l.model.see(r.Key, long(amount*price))
		}
	}
	// In the join no two records have one time, so that no order is in doubt.
	if n%100 == 99 || l.job.Workload == "versioned-join" {
		l.at++
	}
	l.written.see(r.Key, r.Value)
	l.write(ctx, r)
}

func (l *loader) windowed(key string) string {
	const window = 10_000
	return key + "@" + strconv.FormatInt(l.at/window*window, 10)
}

func (l *loader) count(key string) {
	l.rows[key]++
	l.model.see([]byte(key), long(l.rows[key]))
}

func (l *loader) write(ctx context.Context, r *kgo.Record) { l.client.Produce(ctx, r, l.acknowledged) }

func (l *loader) acknowledged(_ *kgo.Record, err error) {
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

// A backlog is a job's input topics, and the digests of its output and of its input.
type backlog struct {
	input, table  string
	output, whole trial.Digest
}

// backlog loads a job's input, unless the broker has it.
func (s *session) backlog(ctx context.Context, job trial.Job) (b backlog, err error) {
	key := job
	if b, ok := s.broker.backlogs[key]; ok {
		return b, nil
	}
	if job.Input, err = s.topic(ctx, "input", topicPartitions); err != nil {
		return b, err
	}
	if job.Table, err = s.topic(ctx, "table", topicPartitions); err != nil {
		return b, err
	}
	// The records are recent enough to be kept, and in the past.
	l := newLoader(s.broker, job, time.Now().Add(-48*time.Hour).Truncate(10*time.Second))
	for n := range job.Records {
		l.add(ctx, n)
	}
	if err := l.flush(ctx); err != nil {
		return b, err
	}
	b = backlog{job.Input, job.Table, l.model.Digest, l.written.Digest}
	s.broker.backlogs[key] = b
	return b, nil
}
