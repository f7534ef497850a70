package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// pace is how often the records that are due are sent.
const pace = 2 * time.Millisecond

// latency feeds the count at half of Kafka Streams' top rate.
func (s *session) latency(ctx context.Context, w workload) ([]row, error) {
	peer, err := s.warmStreams(ctx, w, 1)
	if err != nil {
		return nil, err
	}
	defer peer.close()
	if s.broker.streamsRate == 0 {
		top, err := peer.drain(ctx, w.job, false)
		if err != nil {
			return nil, err
		}
		s.broker.streamsRate = perSecond.of(top)
	}
	rate := s.broker.streamsRate / 2
	w.title += " at " + metric(rate) + "/s"
	ours := s.served(ctx, w, &w.job, func(e *engine, job trial.Job) (sample, error) { return e.paced(ctx, job, rate) })
	theirs := &side{name: streamsName, job: &w.job, run: func(job trial.Job) (sample, error) { return peer.paced(ctx, job, rate) }}
	if err := s.compare(ours, theirs); err != nil {
		return nil, err
	}
	return []row{compared(w, milliseconds, ours, theirs)}, nil
}

// paced measures the 99th percentile of the time from when a record
// was due to be sent until a committed count that includes it was read. The keys
// take turns, so a count says which records it includes.
func (e *engine) paced(ctx context.Context, job trial.Job, rate float64) (got sample, err error) {
	const settling = 3 // seconds, which are left out
	skipped := int64(settling * rate)
	job.Records = skipped + int64(max(2, 8*e.scale)*rate)
	if job.Input, err = e.topic(ctx, "input", topicPartitions); err != nil {
		return got, err
	}
	var delays []float64
	got, err = e.serve(ctx, job, func(output string) (int64, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		start, sent := time.Now(), make(chan error, 1)
		go func() { sent <- e.broker.feed(ctx, job, start, rate) }()

		var seen int64
		var wrong error
		counts := make([]int64, job.Keys)
		commits, err := e.broker.watch(ctx, output, func(name, value []byte) {
			var count int64
			if len(value) == 8 {
				count = int64(binary.BigEndian.Uint64(value))
			}
			key, err := strconv.ParseInt(string(name[min(len(name), len("user-")):]), 10, 64)
			if err != nil || key < 0 || key >= job.Keys || count <= counts[key] || (count-1)*job.Keys+key >= job.Records {
				wrong = fmt.Errorf("the count %d of %q is wrong or repeated", count, name)
				return
			}
			for now := time.Since(start).Seconds(); counts[key] < count; counts[key]++ {
				if n := counts[key]*job.Keys + key; n >= skipped {
					delays = append(delays, now-float64(n)/rate)
				}
				seen++
			}
		}, func() bool { return seen == job.Records || wrong != nil })
		if err := errors.Join(err, wrong); err != nil {
			return 0, err
		}
		return commits, <-sent
	})
	if err != nil {
		return got, err
	}
	slices.Sort(delays)
	got.Delay = delays[len(delays)*99/100]
	return got, nil
}

func (b *broker) feed(ctx context.Context, job trial.Job, start time.Time, rate float64) error {
	l := &loader{client: b.client}
	for n := int64(0); n < job.Records && ctx.Err() == nil; time.Sleep(pace) {
		for due := min(job.Records, int64(time.Since(start).Seconds()*rate)); n < due; n++ {
			l.write(ctx, &kgo.Record{Topic: job.Input, Key: []byte(trial.User(n % job.Keys)), Value: long(1)})
		}
	}
	return l.flush(ctx)
}
