package main

import (
	"context"
	"fmt"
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
		short, _, err := s.once(ctx, millrace, w, scaled(w.job, s.scale))
		if err != nil {
			return nil, err
		}
		long, _, err := s.once(ctx, millrace, w, scaled(w.job, 10*s.scale))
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
		uniform, _, err := s.once(ctx, millrace, w, job)
		if err != nil {
			return nil, err
		}
		hot, _, err := s.once(ctx, millrace, w, skewed)
		if err != nil {
			return nil, err
		}
		r.add(perSecond.of(hot), perSecond.of(uniform))
	}
	return []row{r}, nil
}
