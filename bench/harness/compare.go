package main

import (
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// leastCheckpoints is how many periodic checkpoints a run needs, to count.
const leastCheckpoints = 3

// A side is one party to a comparison, and its runs so far.
type side struct {
	name string

	// job is shared by sides that must have the same input.
	job *trial.Job

	// run runs a job and checks its result.
	run func(trial.Job) (sample, error)

	// exempt is for runs that take no checkpoints, or that time only the start.
	exempt bool

	samples []sample
}

// compare has the sides take turns, so that neighbouring runs meet the machine in
// the same mood. Millrace goes first, since it usually needs the longer input.
func (s *session) compare(sides ...*side) error {
	for busy := true; busy; {
		busy = false
		for i, d := range sides {
			if s.enough(d) {
				continue
			}
			busy = true
			records := d.job.Records
			if err := d.sample(); err != nil {
				return fmt.Errorf("%s: %w", d.name, err)
			}
			for _, earlier := range sides[:i] {
				if earlier.job == d.job && d.job.Records != records {
					earlier.samples = nil
				}
			}
		}
	}
	return nil
}

// enough says whether a side has had its runs, or its time.
func (s *session) enough(d *side) bool {
	var spent float64
	for _, got := range d.samples {
		spent += got.Seconds
	}
	return len(d.samples) >= s.runs || spent > s.repeatWithin.Seconds()
}

// sample adds a run, and lengthens the job until one has enough checkpoints.
func (d *side) sample() error {
	const attempts, intervals = 6, leastCheckpoints + 1.5
	for range attempts {
		got, err := d.run(*d.job)
		if err != nil {
			return err
		}
		if d.exempt || got.Checkpoints >= leastCheckpoints {
			d.samples = append(d.samples, got)
			return nil
		}
		every := time.Duration(d.job.CheckpointMillis) * time.Millisecond
		by := max(intervals*every.Seconds()/got.Seconds, float64(leastCheckpoints+1)/float64(got.Checkpoints+1))
		log.Printf("%s had %d checkpoints in %.1f s, so its input is lengthened %.1f times", d.name, got.Checkpoints, got.Seconds, by)
		*d.job = scaled(*d.job, by)
	}
	return fmt.Errorf("%d ever longer runs had fewer than %d periodic checkpoints each", attempts, leastCheckpoints)
}

// fastest returns the side with the highest median rate.
func fastest(sides ...*side) *side {
	return slices.MaxFunc(sides, func(a, b *side) int {
		return int(median(perSecond.each(a.samples)) - median(perSecond.each(b.samples)))
	})
}
