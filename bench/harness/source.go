package main

import (
	"context"
	"fmt"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// The workloads that read a backlog once: an embedded job, and the Kafka client alone.
const sourceWorkload, bareSource = "source", "bare-source"

func (s *session) reading(ctx context.Context, w workload, job *trial.Job, program string) *side {
	return s.served(ctx, w, job, func(e *engine, job trial.Job) (sample, error) {
		b, err := s.backlog(ctx, job)
		if err != nil {
			return sample{}, err
		}
		job.Workload, job.Brokers, job.Input = program, s.broker.address, b.input
		if err := syncDisks(ctx); err != nil {
			return sample{}, err
		}
		brokers, err := cpuMeter(s.broker.pid)
		if err != nil {
			return sample{}, err
		}
		got, err := e.run(job)
		if err != nil {
			return got, err
		}
		if got.Digest != b.output {
			return got, fmt.Errorf("it read %+v, and the input has %+v", got.Digest, b.output)
		}
		got.BrokerCPUSeconds, err = brokers()
		return got, err
	})
}

func (s *session) againstConsumer(ctx context.Context, w workload) ([]row, error) {
	ours, theirs := s.reading(ctx, w, &w.job, sourceWorkload), s.reading(ctx, workload{}, &w.job, bareSource)
	theirs.name, theirs.exempt = "Bare franz-go consumer", true
	if err := s.compare(ours, theirs); err != nil {
		return nil, err
	}
	return []row{compared(w, perSecond, ours, theirs)}, nil
}
