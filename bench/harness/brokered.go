package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

const (
	streamsName = "Kafka Streams"
	memoryRatio = 4

	// bare is the workload of the Kafka client alone, which copies the input.
	bare = "bare"
)

// serve runs a job on Kafka as a new application, for as long as watch takes.
func (e *engine) serve(ctx context.Context, job trial.Job, watch func(output string) (commits int64, _ error)) (got sample, err error) {
	if job.Application, err = e.topic(ctx, e.name, topicPartitions); err != nil {
		return got, err
	}
	job.Brokers = e.broker.address
	if err := syncDisks(ctx); err != nil {
		return got, err
	}
	if err := e.send(job); err != nil {
		return got, err
	}
	if _, err := e.receive(); err != nil {
		return got, err
	}
	began := time.Now()
	own, ownErr := cpuMeter(e.cmd.Process.Pid)
	brokers, brokersErr := cpuMeter(e.broker.pid)
	if err := errors.Join(ownErr, brokersErr); err != nil {
		return got, err
	}
	if got.Checkpoints, err = watch(job.Application); err != nil {
		return got, err
	}
	got.Read, got.Seconds = job.Records, time.Since(began).Seconds()
	got.CPUSeconds, ownErr = own()
	got.BrokerCPUSeconds, brokersErr = brokers()
	_, err = io.WriteString(e.in, "\n")
	if err := errors.Join(ownErr, brokersErr, err); err != nil {
		return got, err
	}
	if _, err := e.receive(); err != nil {
		return got, err
	}
	return e.finish(got)
}

// drain runs a job, or the bare loop on its input, until the committed output is
// what the input calls for.
func (e *engine) drain(ctx context.Context, job trial.Job, bareLoop bool) (sample, error) {
	b, err := e.backlog(ctx, job)
	if err != nil {
		return sample{}, err
	}
	job.Input, job.Table = b.input, b.table
	want := b.output
	if bareLoop {
		job.Workload, want = bare, b.whole
	}
	return e.serve(ctx, job, func(output string) (int64, error) {
		got := newOutcome(job)
		return e.broker.watch(ctx, output, got.see, func() bool { return got.Digest == want })
	})
}

// served returns a side that starts Millrace's program afresh for each run.
func (s *session) served(ctx context.Context, w workload, job *trial.Job, run func(*engine, trial.Job) (sample, error)) *side {
	return &side{name: "Millrace", job: job, run: func(job trial.Job) (sample, error) {
		e, err := s.start(ctx, millrace, w)
		if err != nil {
			return sample{}, err
		}
		defer e.close()
		return run(e, job)
	}}
}

func (s *session) draining(ctx context.Context, w workload, job *trial.Job, bareLoop bool) *side {
	return s.served(ctx, w, job, func(e *engine, job trial.Job) (sample, error) { return e.drain(ctx, job, bareLoop) })
}

// warmStreams returns a Kafka Streams that has been through a job's input so many times.
func (s *session) warmStreams(ctx context.Context, w workload, passes int) (*engine, error) {
	peer, err := s.start(ctx, streams, w)
	if err != nil {
		return nil, err
	}
	for range passes {
		if _, err := peer.drain(ctx, w.job, false); err != nil {
			peer.close()
			return nil, fmt.Errorf("warming up %s: %w", streamsName, err)
		}
	}
	return peer, nil
}

func (s *session) againstStreams(ctx context.Context, w workload) ([]row, error) {
	// It may get only one run, whose CPU must not go to compiling.
	peer, err := s.warmStreams(ctx, w, 2)
	if err != nil {
		return nil, err
	}
	defer peer.close()
	// The loop is the quickest, so it goes first and settles the input's length.
	loop, ours := s.draining(ctx, workload{}, &w.job, true), s.draining(ctx, w, &w.job, false)
	loop.name = "Bare franz-go loop"
	theirs := &side{name: streamsName, job: &w.job, run: func(job trial.Job) (sample, error) { return peer.drain(ctx, job, false) }}
	if err := s.compare(loop, ours, theirs); err != nil {
		return nil, err
	}
	if w.job.Workload == "count" {
		s.broker.streamsRate = median(perSecond.each(theirs.samples))
	}
	return []row{
		compared(w, perCPUSecond, ours, theirs),
		compared(workload{name: w.name + "-bare", title: w.title}, perCPUSecond, ours, loop),
		memoryRow(w, memoryRatio, ours, theirs),
	}, nil
}
