package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

const (
	streamsName = "Kafka Streams"
	stallAfter  = time.Minute
	memoryRatio = 4
)

// An outcome is the digest of a topic's rows, or of each key's last.
type outcome struct {
	trial.Digest
	last map[uint64]int64 // by the key's hash; nil if every row counts
}

var keySeed = maphash.MakeSeed()

func newOutcome(job trial.Job) *outcome {
	if job.Workload == "versioned-join" {
		return new(outcome)
	}
	// The record caches merge other updates in each run.
	return &outcome{last: map[uint64]int64{}}
}

func (o *outcome) see(key []byte, value int64) {
	k := maphash.Bytes(keySeed, key)
	hash := trial.Hash(int64(k), value, 0, 0)
	if o.last != nil {
		if before, ok := o.last[k]; ok {
			o.Rows, o.Sum = o.Rows-1, o.Sum-before
		}
		o.last[k] = hash
	}
	o.Add(hash)
}

// load fills new input topics for a job, and works out what it must write.
func (s *session) load(ctx context.Context, job *trial.Job) (want trial.Digest, err error) {
	if job.Input, err = s.topic(ctx, "input"); err != nil {
		return want, err
	}
	if job.Table, err = s.topic(ctx, "table"); err != nil {
		return want, err
	}
	const window = 10_000
	// The records are recent enough to be kept, and in the past.
	start := time.Now().Add(-48*time.Hour).UnixMilli() / window * window
	l, model, rows := &loader{client: s.broker.client}, newOutcome(*job), map[string]int64{}
	for n := range job.Records {
		random := trial.Mix(trial.Seed + n)
		key, value := trial.User(trial.Below(random, job.Keys)), random&0xff+1
		at, topic, result := start+n/100, job.Input, key
		switch job.Workload {
		case "windowed-count":
			result += "@" + strconv.FormatInt(at/window*window, 10)
			fallthrough
		case "count":
			rows[result]++
			model.see([]byte(result), rows[result])
		case "versioned-join":
			// One record in ten is a price. No two have one time, so no order is in doubt.
			if at = start + n; n%10 == 0 {
				topic, rows[key] = job.Table, value
			} else if price, ok := rows[key]; ok {
				model.see([]byte(key), value*price)
			}
		}
		l.write(ctx, &kgo.Record{Topic: topic, Timestamp: time.UnixMilli(at)}, key, value)
	}
	return model.Digest, l.flush(ctx)
}

// serve runs a job on Kafka as a new application, for as long as watch takes.
func (e *engine) serve(ctx context.Context, job trial.Job, watch func(output string) error) (got sample, err error) {
	if job.Application, err = e.topic(ctx, e.name); err != nil {
		return got, err
	}
	job.Brokers = e.broker.address
	if err := e.send(job); err != nil {
		return got, err
	}
	if _, err := e.receive(); err != nil {
		return got, err
	}
	began := time.Now()
	before, beforeErr := e.cpuSeconds()
	if err := watch(job.Application); err != nil {
		return got, fmt.Errorf("%s: %w", e.name, err)
	}
	after, afterErr := e.cpuSeconds()
	result := trial.Result{Read: job.Records, Seconds: time.Since(began).Seconds(), CPUSeconds: after - before}
	_, err = io.WriteString(e.in, "\n")
	if err := errors.Join(beforeErr, afterErr, err); err != nil {
		return got, err
	}
	if _, err := e.receive(); err != nil {
		return got, err
	}
	return e.finish(result)
}

// drain runs a job until its committed output is what the input calls for.
func (e *engine) drain(ctx context.Context, job trial.Job, want trial.Digest) (sample, error) {
	return e.serve(ctx, job, func(output string) error {
		got := newOutcome(job)
		return e.broker.watch(ctx, output, got.see, func() bool { return got.Digest == want })
	})
}

// warmStreams loads a job's input, and returns a Kafka Streams that has been through it once.
func (s *session) warmStreams(ctx context.Context, w workload) (peer *engine, job trial.Job, want trial.Digest, err error) {
	job = scaled(w.job, s.scale)
	if _, err = s.kafka(ctx); err != nil {
		return nil, job, want, err
	}
	if want, err = s.load(ctx, &job); err != nil {
		return nil, job, want, err
	}
	if peer, err = s.start(ctx, streams, w); err != nil {
		return nil, job, want, err
	}
	if _, err = peer.drain(ctx, job, want); err != nil {
		peer.close()
	}
	return peer, job, want, err
}

// inTurns measures the peer and then a new process of Millrace, once for each run.
func inTurns[T any](ctx context.Context, peer *engine, w workload, measure func(*engine) (T, error)) (ours, theirs []T, _ error) {
	for range peer.runs {
		their, err := measure(peer)
		if err != nil {
			return nil, nil, err
		}
		e, err := peer.start(ctx, millrace, w)
		if err != nil {
			return nil, nil, err
		}
		our, err := measure(e)
		if e.close(); err != nil {
			return nil, nil, err
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	return ours, theirs, nil
}

func (s *session) againstStreams(ctx context.Context, w workload) ([]row, error) {
	peer, job, want, err := s.warmStreams(ctx, w)
	if err != nil {
		return nil, err
	}
	defer peer.close()
	ours, theirs, err := inTurns(ctx, peer, w, func(e *engine) (sample, error) { return e.drain(ctx, job, want) })
	if err != nil {
		return nil, err
	}
	if job.Workload == "count" {
		s.broker.streamsRate = median(perSecond.each(theirs))
	}
	return []row{throughput(w, streamsName, perCPUSecond, ours, theirs), {
		workload: workload{name: w.name + "-memory", title: w.title + ", peak memory", target: memoryRatio},
		peer:     streamsName, unit: peakMemory, ours: peakMemory.each(ours), theirs: peakMemory.each(theirs),
	}}, nil
}
