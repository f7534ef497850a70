package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// trickle holds the bytes that a slow input adds to the repartition topic against
// the input's own. What it measures is the cost of watermarks and small batches.
func (s *session) trickle(ctx context.Context, w workload) ([]row, error) {
	const allowed = 3
	ours := s.trickling(ctx, w)
	if err := s.compare(ours); err != nil {
		return nil, err
	}
	r := compared(w, megabytes, ours, &side{name: limitPrefix + "3 times the input"})
	r.Theirs = []float64{float64(allowed * w.job.Records * trial.BidBytes)}
	return []row{r}, nil
}

func (s *session) trickling(ctx context.Context, w workload) *side {
	return s.served(ctx, w, &w.job, func(e *engine, job trial.Job) (sample, error) { return e.trickled(ctx, job) })
}

func (e *engine) trickled(ctx context.Context, job trial.Job) (_ sample, err error) {
	const partitions, rate = 200, 400 // records a second
	if job.Input, err = e.topic(ctx, "input", partitions); err != nil {
		return sample{}, err
	}
	var grown float64
	got, err := e.serve(ctx, job, func(output string) (commits int64, err error) {
		l, seen := newLoader(e.broker, job, time.Now()), newOutcome(job)
		// The first bid shows that the application has started.
		l.add(ctx, 0)
		if _, err := e.broker.watch(ctx, output, seen.see, func() bool { return seen.Rows > 0 }); err != nil {
			return 0, err
		}
		logs := logGrowth{broker: e.broker, application: output}
		if err := logs.poll(ctx); err != nil {
			return 0, err
		}
		for n, start := int64(1), time.Now(); n < job.Records && ctx.Err() == nil; n++ {
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / rate)))
			l.at = time.Now().UnixMilli()
			if l.add(ctx, n); n%rate == 0 {
				if err := logs.poll(ctx); err != nil {
					return 0, err
				}
			}
		}
		if err := l.flush(ctx); err != nil {
			return 0, err
		}
		seen = newOutcome(job)
		commits, err = e.broker.watch(ctx, output, seen.see, func() bool { return seen.Digest == l.model.Digest })
		err = errors.Join(err, logs.poll(ctx))
		grown = float64(logs.bytes)
		return commits, err
	})
	if err == nil && grown == 0 {
		err = errors.New("no repartition topic grew")
	}
	got.RepartitionBytes = grown
	return got, err
}

// A logGrowth adds up what an application's repartition topic has gained on the
// broker's disk since the first poll. The broker may delete some between polls.
type logGrowth struct {
	*broker
	application string
	sizes       map[int32]int64
	bytes       int64
}

func (g *logGrowth) poll(ctx context.Context) error {
	brokers, err := kadm.NewClient(g.client).DescribeAllLogDirs(ctx, nil)
	sizes := map[int32]int64{}
	for _, dirs := range brokers {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			if strings.HasPrefix(p.Topic, g.application+"-") && strings.HasSuffix(p.Topic, "-repartition") {
				sizes[p.Partition] += p.Size
			}
		})
	}
	for partition, before := range g.sizes {
		g.bytes += max(sizes[partition]-before, 0)
	}
	g.sizes = sizes
	return err
}
