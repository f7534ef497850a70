package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// agree fails unless a run read and wrote what the model did.
func agree(got, want trial.Result) error {
	if got.Read != want.Read || got.Digest != want.Digest || got.Rows == 0 {
		return fmt.Errorf("the result is wrong or empty: it read %d records and wrote %+v, and the model read %d and wrote %+v",
			got.Read, got.Digest, want.Read, want.Digest)
	}
	return nil
}

// model returns the result of an embedded job, which Millrace's program works out
// without the engine.
func (s *session) model(ctx context.Context, job trial.Job) (trial.Result, error) {
	job = trial.Job{Workload: job.Workload, Records: job.Records, Keys: job.Keys, Hot: job.Hot, Model: true}
	if want, ok := s.models[job]; ok {
		return want, nil
	}
	want, err := s.once(ctx, millrace, workload{}, job)
	if err == nil {
		s.models[job] = want.Result
	}
	return want.Result, err
}

// checked adds to run the making of a job's files, and the check of its result.
func (s *session) checked(ctx context.Context, run func(trial.Job) (sample, error)) func(trial.Job) (sample, error) {
	return func(job trial.Job) (sample, error) {
		if job.Workload == "files" {
			job.Files = filepath.Join(s.scratch, "bids", fmt.Sprint(job.Records))
			if _, err := os.Stat(job.Files); err != nil {
				if err := errors.Join(os.MkdirAll(job.Files, 0o777), trial.WriteBids(job)); err != nil {
					return sample{}, err
				}
			}
		}
		want, err := s.model(ctx, job)
		if err != nil {
			return sample{}, err
		}
		if err := syncDisks(ctx); err != nil {
			return sample{}, err
		}
		got, err := run(job)
		if err != nil {
			return got, err
		}
		return got, agree(got.Result, want)
	}
}

// embedded returns a side that starts Millrace afresh for each run.
func (s *session) embedded(ctx context.Context, w workload, job *trial.Job, env ...string) *side {
	return &side{name: "Millrace", job: job, run: s.checked(ctx, func(job trial.Job) (sample, error) {
		return s.once(ctx, millrace, w, job, env...)
	})}
}

// warm starts a peer, and runs small jobs until a JVM has had time to compile what
// they use. It takes at least two, because the end of the first undoes some of that.
func (s *session) warm(ctx context.Context, name string, w workload) (*engine, error) {
	const share, mostOnDisk, seconds = 0.1, 200_000, 4
	peer, err := s.start(ctx, name, w)
	if err != nil {
		return nil, err
	}
	job := scaled(w.job, share)
	if job.Disk {
		job.Records = min(job.Records, mostOnDisk)
	}
	if job.Workload == "files" {
		job = w.job // Its measure is CPU, and a JSON parser takes long to compile.
	}
	job.Keys = min(job.Keys, job.Records/2)
	for n, spent := 0, 0.0; n < 2 || n < 5 && spent < seconds*s.scale; n++ {
		got, err := s.checked(ctx, peer.run)(job)
		if err != nil {
			peer.close()
			return nil, fmt.Errorf("warming up %s: %w", name, err)
		}
		spent += got.Seconds
	}
	return peer, nil
}

func flinkName(job trial.Job) string {
	if job.Disk {
		return "Flink RocksDB"
	}
	return "Flink hashmap"
}

func (s *session) againstFlink(ctx context.Context, w workload) ([]row, error) {
	peer, err := s.warm(ctx, flink, w)
	if err != nil {
		return nil, err
	}
	defer peer.close()
	if err := peer.capPageCache(w.pageCache); err != nil {
		return nil, err
	}
	ours := s.embedded(ctx, w, new(w.job))
	theirs := &side{name: flinkName(w.job), job: ours.job, run: s.checked(ctx, peer.run)}
	if w.steady {
		theirs.job = new(w.job)
	}
	if err := s.compare(ours, theirs); err != nil {
		return nil, err
	}
	return []row{compared(w, perSecond, ours, theirs)}, nil
}

// beyondMemory also holds Millrace's peak memory against what the budget allows.
func (s *session) beyondMemory(ctx context.Context, w workload) ([]row, error) {
	if w.pageCache > 0 {
		if err := canCapPageCache(); err != nil {
			return []row{{Name: w.name, Title: w.title, Skipped: err.Error()}}, nil //nolint:nilerr // The row gives the reason.
		}
	}
	rows, err := s.againstFlink(ctx, w)
	if err != nil {
		return nil, err
	}
	return append(rows, row{
		Name: w.name + "-memory", Title: w.title + ", peak memory", Target: 1, Peer: limitPrefix + "1.5 budgets and 40 MiB", Unit: peakMemory,
		Ours: peakMemory.each(rows[0].OurRuns), Theirs: []float64{1.5*float64(w.job.MemoryBytes) + 40*mib},
	}), nil
}

// fromFiles compares by CPU, with Flink and with DuckDB's batch query.
func (s *session) fromFiles(ctx context.Context, w workload) (_ []row, err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(s.scratch, "bids"))) }()
	jvm, err := s.warm(ctx, flink, w)
	if err != nil {
		return nil, err
	}
	defer jvm.close()
	python, err := s.warm(ctx, duckDB, w)
	if err != nil {
		return nil, err
	}
	defer python.close()
	ours := s.embedded(ctx, w, new(w.job))
	stream := &side{name: flinkName(w.job), job: ours.job, run: s.checked(ctx, jvm.run)}
	batch := &side{name: "DuckDB", job: ours.job, run: s.checked(ctx, python.run), exempt: true}
	if err := s.compare(ours, stream, batch); err != nil {
		return nil, err
	}
	asBatch := workload{name: w.name + "-duckdb", title: w.title, target: 1}
	return []row{compared(w, perCPUSecond, ours, stream), compared(asBatch, perCPUSecond, ours, batch)}, nil
}

// firstResult times a new process, until a row reaches its sink.
func (s *session) firstResult(ctx context.Context, w workload) ([]row, error) {
	cold := func(engine, name string) *side {
		return &side{name: name, job: &w.job, exempt: true, run: s.checked(ctx, func(job trial.Job) (sample, error) {
			got, err := s.once(ctx, engine, w, job)
			got.Delay = time.UnixMicro(got.FirstMicros).Sub(got.started).Seconds()
			return got, err
		})}
	}
	ours, theirs := cold(millrace, "Millrace"), cold(flink, flinkName(w.job))
	if err := s.compare(ours, theirs); err != nil {
		return nil, err
	}
	return []row{compared(w, milliseconds, ours, theirs)}, nil
}
