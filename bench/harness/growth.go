package main

import (
	"context"
	"fmt"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// tolerated is the target of a ratio that should be 1, and that noise moves either way.
const tolerated = 0.9

// cores takes the faster of one task and two, for each GOMAXPROCS.
func (s *session) cores(ctx context.Context, w workload) ([]row, error) {
	r := row{workload: w, peer: "Millrace, GOMAXPROCS=1", unit: perSecond}
	job := scaled(w.job, s.scale)
	for range s.runs {
		var best [3]sample // by GOMAXPROCS
		for procs := 1; procs <= 2; procs++ {
			for job.Tasks = 1; job.Tasks <= 2; job.Tasks++ {
				got, _, err := s.once(ctx, millrace, w, job, fmt.Sprint("GOMAXPROCS=", procs))
				if err != nil {
					return nil, err
				}
				if job.Tasks == 1 || got.Seconds < best[procs].Seconds {
					best[procs] = got
				}
			}
		}
		if err := agree(best[2], best[1]); err != nil {
			return nil, err
		}
		r.add(perSecond.of(best[2]), perSecond.of(best[1]))
	}
	return []row{r}, nil
}

func (s *session) tenfold(ctx context.Context, w workload) ([]row, error) {
	const peer = "Millrace, a tenth of them"
	rate := row{workload: w, peer: peer, unit: perSecond}
	memory := row{workload: workload{name: w.name + "-memory", title: "Peak memory over ten times the records", target: tolerated}, peer: peer, unit: peakMemory}
	for range s.runs {
		short, err := s.tumbling(ctx, w, scaled(w.job, s.scale))
		if err != nil {
			return nil, err
		}
		long, err := s.tumbling(ctx, w, scaled(w.job, 10*s.scale))
		if err != nil {
			return nil, err
		}
		rate.add(perSecond.of(long), perSecond.of(short))
		memory.add(long.peakBytes, short.peakBytes)
	}
	return []row{rate, memory}, nil
}

func (s *session) hotKey(ctx context.Context, w workload) ([]row, error) {
	r := row{workload: w, peer: "Millrace, uniform keys", unit: perSecond}
	job := scaled(w.job, s.scale)
	skewed := job
	skewed.Hot = true
	for range s.runs {
		uniform, err := s.tumbling(ctx, w, job)
		if err != nil {
			return nil, err
		}
		hot, err := s.tumbling(ctx, w, skewed)
		if err != nil {
			return nil, err
		}
		r.add(perSecond.of(hot), perSecond.of(uniform))
	}
	return []row{r}, nil
}

// tumbling runs the tumbling count, and checks it against a batch model.
func (s *session) tumbling(ctx context.Context, w workload, job trial.Job) (sample, error) {
	got, _, err := s.once(ctx, millrace, w, job)
	if err != nil {
		return got, err
	}
	const window, perWindow = 10_000, 1_000_000 // milliseconds, and records
	want := sample{Result: trial.Result{Read: job.Records}}
	usage := make([]struct{ views, bytes int64 }, job.Keys)
	for first := int64(0); first < job.Records; first += perWindow {
		clear(usage)
		for n := first; n < min(first+perWindow, job.Records); n++ {
			u := &usage[job.Key(n)]
			u.views, u.bytes = u.views+1, u.bytes+n&0xfff
		}
		for key, u := range usage {
			if u.views > 0 {
				want.Add(trial.Hash(trial.Text(trial.User(int64(key))), trial.Time(first)+window, u.views, u.bytes))
			}
		}
	}
	return got, agree(got, want)
}
