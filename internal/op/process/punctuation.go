package process

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Punctuation calls a function at intervals. It is not saved: it starts afresh
// with its task.
type Punctuation struct {
	p        *Processor
	domain   TimeDomain
	interval int64
	f        Func
	due      int64
}

// NewPunctuation adds a Punctuation to p. The value that f gets is the clock's time.Time.
func NewPunctuation(p *Processor, domain TimeDomain, interval int64, f Func) *Punctuation {
	u := &Punctuation{p: p, domain: domain, interval: interval, f: f, due: state.MinTime}
	p.punctuations = append(p.punctuations, u)
	return u
}

// Cancel stops the calls.
func (u *Punctuation) Cancel() { u.due = state.End }

func (u *Punctuation) advance(eventTime int64, ending bool) {
	if u.domain == EventTime {
		if eventTime != state.MinTime && eventTime >= u.due {
			u.fire(eventTime, 0)
		}
		return
	}
	switch now := u.p.Now; {
	case u.due == state.MinTime:
		u.due = now + u.interval
	case now >= u.due:
		u.fire(now, u.due)
	}
	if !ending {
		u.p.SetAlarm(u.due)
	}
}

// fire makes one call for all the intervals since the last. They are counted from origin.
func (u *Punctuation) fire(now, origin int64) {
	p := u.p
	u.due = origin + state.Floor(now-origin, u.interval) + u.interval
	p.beginAt(WholeTask, u.domain, now, p.Watermark)
	if err := p.call(u.f, nil, types.Ptr(new(task.UTC(now)))); err != nil {
		cause := fmt.Errorf("the punctuation every %v: %w", time.Duration(u.interval)*time.Millisecond, err)
		task.Report(p.Task, p.Label, cause, p.Meta, func() (key, value string) { return "", "" })
	}
	p.Yield() // It is work like any other that fires, and may have taken long.
}
