package main

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// paced is a side with a fixed rate, and a checkpoint each second.
func paced(job *trial.Job, rate float64) *side {
	return &side{job: job, run: func(job trial.Job) (sample, error) {
		seconds := float64(job.Records) / rate
		return sample{Result: trial.Result{Read: job.Records, Seconds: seconds, Checkpoints: int64(seconds)}}, nil
	}}
}

func TestShortRunsAreLengthenedAndSlowOnesNotRepeated(t *testing.T) {
	for _, c := range []struct {
		name               string
		shared             bool
		ourRate, theirRate float64
		ours, theirs       []float64 // the records of the runs that count
	}{
		{"each its own length", false, 1000, 250, []float64{4500, 4500, 4500}, []float64{1000, 1000, 1000}},
		{"the same input", true, 1000, 250, []float64{4500, 4500, 4500}, []float64{4500}},
		{"a quicker peer", true, 250, 1000, []float64{4500}, []float64{4500, 4500, 4500}},
	} {
		job := trial.Job{Records: 1000, CheckpointMillis: 1000}
		ours, theirs := paced(new(job), c.ourRate), paced(new(job), c.theirRate)
		if c.shared {
			theirs.job = ours.job
		}
		err := (&session{runs: 3, repeatWithin: 10 * time.Second}).compare(ours, theirs)
		read := func(d *side) []float64 { return each(d.samples, func(s sample) float64 { return float64(s.Read) }) }
		if err != nil || !slices.Equal(read(ours), c.ours) || !slices.Equal(read(theirs), c.theirs) {
			t.Errorf("%s: the runs read %v and %v (%v), want %v and %v", c.name, read(ours), read(theirs), err, c.ours, c.theirs)
		}
	}
}

func TestASideThatNeverCheckpointsFails(t *testing.T) {
	d := &side{job: &trial.Job{Records: 1}, run: func(trial.Job) (sample, error) {
		return sample{Result: trial.Result{Seconds: 9, Checkpoints: 2}}, nil
	}}
	if err := (&session{runs: 1}).compare(d); err == nil {
		t.Errorf("%+v counted", d.samples)
	}
}

func TestRowsSayWhatTheirStateFits(t *testing.T) {
	for _, c := range []struct {
		name             string
		scale, available float64
		want             string
	}{
		{"sum-10k-lsm", 1, 16 << 30, "fits both"},
		{"sessions-lsm", 1, 16 << 30, "4.0× budget, fits page cache"},
		{"sessions-lsm", 0.25, 16 << 30, "2.0× budget, fits page cache"},
		{"sum-huge-lsm", 1, 5 << 30, "20× budget, may not fit page cache"},
		{"sum-uncached-lsm", 0.5, 16 << 30, "4.0× budget, 4.0× page cache"},
	} {
		chosen, err := choose(c.name)
		if err != nil {
			t.Fatal(err)
		}
		if got := chosen[0].sized(c.scale, 1000).fit(c.available); got != c.want {
			t.Errorf("%s at a scale of %v says %q, want %q", c.name, c.scale, got, c.want)
		}
	}
}
