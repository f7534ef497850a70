package main

import (
	"context"
	"fmt"
)

// tolerated is the target of a ratio that should be 1, and that noise moves either way.
const tolerated = 0.9

// cores takes the faster of one task and two, for each GOMAXPROCS.
func (s *session) cores(ctx context.Context, w workload) ([]row, error) {
	var sides []*side
	for procs := 1; procs <= 2; procs++ {
		for w.job.Tasks = 1; w.job.Tasks <= 2; w.job.Tasks++ {
			setting := fmt.Sprint("GOMAXPROCS=", procs)
			d := s.embedded(ctx, w, new(w.job), setting)
			d.name += ", " + setting
			sides = append(sides, d)
		}
	}
	if err := s.compare(sides...); err != nil {
		return nil, err
	}
	return []row{compared(w, perSecond, fastest(sides[2:]...), fastest(sides[:2]...))}, nil
}

func (s *session) tenfold(ctx context.Context, w workload) ([]row, error) {
	short := s.embedded(ctx, w, new(w.job))
	short.name += ", a tenth of them"
	if err := s.compare(short); err != nil {
		return nil, err
	}
	long := s.embedded(ctx, w, new(scaled(*short.job, 10)))
	if err := s.compare(long); err != nil {
		return nil, err
	}
	return []row{
		compared(w, perSecond, long, short),
		memoryRow(workload{name: w.name, title: "Ten times the records"}, tolerated, long, short),
	}, nil
}

func (s *session) hotKey(ctx context.Context, w workload) ([]row, error) {
	hot, uniform := s.embedded(ctx, w, new(w.job)), s.embedded(ctx, w, new(w.job))
	hot.job.Hot = true
	uniform.name += ", uniform keys"
	if err := s.compare(hot, uniform); err != nil {
		return nil, err
	}
	return []row{compared(w, perSecond, hot, uniform)}, nil
}
