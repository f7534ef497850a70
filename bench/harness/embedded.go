package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// agree fails unless two runs read as many records and wrote the same rows.
func agree(ours, theirs sample) error {
	if ours.Read != theirs.Read || ours.Digest != theirs.Digest || ours.Rows == 0 {
		return fmt.Errorf("the results differ, or are empty: Millrace read %d records and wrote %+v, and the peer read %d and wrote %+v",
			ours.Read, ours.Digest, theirs.Read, theirs.Digest)
	}
	return nil
}

// warmUp runs small jobs until the JVM has had time to compile what they use. It
// takes at least two, because the end of the first undoes some of that.
func (s *session) warmUp(job trial.Job, run func(trial.Job) (sample, error)) (last sample, err error) {
	const share, seconds = 0.1, 5
	job = scaled(job, share)
	job.Keys = min(job.Keys, job.Records/2)
	for n, spent := 0, 0.0; err == nil && (n < 2 || n < 5 && spent < seconds*s.scale); n++ {
		last, err = run(job)
		spent += last.Seconds
	}
	return last, err
}

// againstFlink has the engines take turns, so that each pair of runs meets the
// machine in the same mood.
func (s *session) againstFlink(ctx context.Context, w workload) ([]row, error) {
	r, _, err := s.besideFlink(ctx, w, scaled(w.job, s.scale), w.job.Disk)
	return []row{r}, err
}

// besideFlink also returns the last run of the warm-up.
func (s *session) besideFlink(ctx context.Context, w workload, job trial.Job, rocksDB bool) (r row, warm sample, err error) {
	name, theirJob := "Flink hashmap", job
	if rocksDB {
		name, theirJob = "Flink RocksDB", withRocksDB(job)
	}
	peer, err := s.start(ctx, flink, w)
	if err != nil {
		return r, warm, err
	}
	defer peer.close()
	if warm, err = s.warmUp(theirJob, peer.run); err != nil {
		return r, warm, err
	}
	var ours, theirs []sample
	for range s.runs {
		their, err := peer.run(theirJob)
		if err != nil {
			return r, warm, err
		}
		our, _, err := s.once(ctx, millrace, w, job)
		if err != nil {
			return r, warm, err
		}
		if err := agree(our, their); err != nil {
			return r, warm, err
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	return throughput(w, name, perSecond, ours, theirs), warm, nil
}

func withRocksDB(job trial.Job) trial.Job {
	if !job.Disk {
		return onDisk(job, job.Records)
	}
	return job
}

// beyondMemory scales the keys and the budget too, which keeps their proportion
// down to the least budget that RocksDB works well in.
func (s *session) beyondMemory(ctx context.Context, w workload) ([]row, error) {
	w.job.Keys = int64(float64(w.job.Keys) * s.scale)
	w.job.MemoryBytes = max(int64(float64(w.job.MemoryBytes)*s.scale), 16*mib)
	return s.againstFlink(ctx, w)
}

// againstFasterFlink measures RocksDB in full only if, on a job of the warm-up's
// size, it is not plainly slower than hashmap.
func (s *session) againstFasterFlink(ctx context.Context, w workload) ([]row, error) {
	job := scaled(w.job, s.scale)
	r, hashmap, err := s.besideFlink(ctx, w, job, false)
	if stateless := slices.Contains([]string{"q0", "q1", "q2"}, job.Workload); err != nil || stateless || s.quick {
		return []row{r}, err
	}
	peer, err := s.start(ctx, flink, w)
	if err != nil {
		return nil, err
	}
	rocksDB, err := s.warmUp(withRocksDB(job), peer.run)
	if peer.close(); err != nil {
		return nil, err
	}
	share := perSecond.of(rocksDB) / perSecond.of(hashmap)
	log.Printf("%s: Flink on RocksDB warmed up at %.2f of its rate on hashmap", w.name, share)
	if share < 0.9 {
		return []row{r}, nil
	}
	other, _, err := s.besideFlink(ctx, w, job, true)
	if err == nil && median(other.theirs) > median(r.theirs) {
		r = other
	}
	return []row{r}, err
}

// firstResult times a new process, until a row reaches its sink.
func (s *session) firstResult(ctx context.Context, w workload) ([]row, error) {
	r := row{workload: w, peer: "Flink hashmap", unit: milliseconds}
	for range s.runs {
		their, theirStart, err := s.once(ctx, flink, w, w.job)
		if err != nil {
			return nil, err
		}
		our, ourStart, err := s.once(ctx, millrace, w, w.job)
		if err != nil {
			return nil, err
		}
		if err := agree(our, their); err != nil {
			return nil, err
		}
		r.add(time.UnixMicro(our.FirstMicros).Sub(ourStart).Seconds(), time.UnixMicro(their.FirstMicros).Sub(theirStart).Seconds())
	}
	return []row{r}, nil
}
