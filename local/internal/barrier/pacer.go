package barrier

import (
	"slices"
	"time"
)

// The least time from the start of one checkpoint to that of an early one.
const (
	outputGap = 200 * time.Millisecond // which also keeps files from being tiny
	senderGap = 10 * time.Millisecond
	remoteGap = time.Second // since a bucket charges for each request
)

// Early checkpoints are under way for a fifth of the time at most, and pause a task
// for a twentieth.
const (
	durationShare = 5
	pauseShare    = 20
)

// A pacer says when a checkpoint may come before its time, going by what the last few
// have cost. It has no clock. A nil *pacer ignores what it is told.
type pacer struct {
	remote bool

	began  time.Time       // the last checkpoint, or the run
	gaps   []time.Duration // that the last few have called for
	resume time.Time       // before which output is not looked at again

	covered int64
	futile  int // the checkpoints in a row that have done nothing for a waiting sender
}

func (p *pacer) start(now time.Time) {
	if p != nil {
		// The first checkpoint also waits for sinks to connect, so it alone must not set the pace.
		p.began, p.gaps = now, []time.Duration{0}
	}
}

// note follows each checkpoint. waiting and covered are as in [Pipeline.Acks].
func (p *pacer) note(began time.Time, took, pause time.Duration, waiting bool, covered int64) {
	if p == nil {
		return
	}
	const few = 3
	p.began, p.gaps = began, append(p.gaps[max(len(p.gaps)+1-few, 0):], max(durationShare*took, pauseShare*pause))
	if p.futile++; !waiting || covered != p.covered {
		p.futile, p.covered = 0, covered
	}
}

// postpone follows a look at output that has found the job busy with a backlog.
func (p *pacer) postpone(now time.Time) { p.resume = now.Add(outputGap) }

// due returns when to take a checkpoint for output or a sender that waits.
func (p *pacer) due(output, sender bool) (at time.Time, due bool) {
	var gap time.Duration
	if len(p.gaps) > 0 {
		// The lower median is not swayed by one slow write.
		gap = slices.Sorted(slices.Values(p.gaps))[(len(p.gaps)-1)/2]
	}
	if p.remote {
		gap = max(gap, remoteGap)
	}
	if at = p.began.Add(max(gap, outputGap)); at.Before(p.resume) {
		at = p.resume
	}
	// Records that wait for their turn in a task are not helped by more checkpoints.
	if forSender := p.began.Add(max(gap, senderGap<<min(p.futile, 9))); sender && (!output || forSender.Before(at)) {
		at = forSender
	}
	return at, output || sender
}
