package main

import (
	"context"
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
	peer, job, want, err := s.warmStreams(ctx, w)
	if err != nil {
		return nil, err
	}
	defer peer.close()
	if s.broker.streamsRate == 0 {
		top, err := peer.drain(ctx, job, want)
		if err != nil {
			return nil, err
		}
		s.broker.streamsRate = perSecond.of(top)
	}
	rate := s.broker.streamsRate / 2
	r := row{workload: w, peer: streamsName, unit: milliseconds}
	r.title += " at " + metric(rate) + "/s"
	r.ours, r.theirs, err = inTurns(ctx, peer, w, func(e *engine) (float64, error) { return e.paced(ctx, job, rate) })
	return []row{r}, err
}

// paced returns the 99th percentile, in seconds, of the time from when a record
// was due to be sent until a committed count that includes it was read. The keys
// take turns, so a count says which records it includes.
func (e *engine) paced(ctx context.Context, job trial.Job, rate float64) (_ float64, err error) {
	const settling = 3 // seconds, which are left out
	skipped := int64(settling * rate)
	job.Records = skipped + int64(max(2, 8*e.scale)*rate)
	if job.Input, err = e.topic(ctx, "input"); err != nil {
		return 0, err
	}
	var delays []float64
	_, err = e.serve(ctx, job, func(output string) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		start, sent := time.Now(), make(chan error, 1)
		go func() { sent <- e.broker.feed(ctx, job, start, rate) }()

		var seen int64
		var wrong error
		counts := make([]int64, job.Keys)
		err := e.broker.watch(ctx, output, func(name []byte, count int64) {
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
			return err
		}
		return <-sent
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(delays)
	return delays[len(delays)*99/100], nil
}

func (b *broker) feed(ctx context.Context, job trial.Job, start time.Time, rate float64) error {
	l := &loader{client: b.client}
	for n := int64(0); n < job.Records && ctx.Err() == nil; time.Sleep(pace) {
		for due := min(job.Records, int64(time.Since(start).Seconds()*rate)); n < due; n++ {
			l.write(ctx, &kgo.Record{Topic: job.Input}, trial.User(n%job.Keys), 1)
		}
	}
	return l.flush(ctx)
}
