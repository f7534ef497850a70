package process

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A TTL says how long an entry of keyed state lives. A zero Span is for ever.
type TTL struct {
	Span    int64
	Domain  TimeDomain
	Refresh bool // a read starts the Span again
}

// kind qualifies the kind of a store, whose stamps mean nothing by another clock.
func (t TTL) kind(of string) string {
	if t.Span == 0 {
		return of
	}
	return of + [...]string{" with an event-time TTL", " with a wall-clock TTL"}[t.Domain]
}

// A lifetime applies a TTL to one store. Entries are stamped when written, hidden
// from the moment that they expire, and deleted within a quarter of the Span.
type lifetime struct {
	TTL
	p      *Processor
	expiry *state.Expiry

	// clock never falls, so what has been deleted would have been hidden anyway.
	clock, highest *int64
}

// cleanupEvery is the least time between the cleanups of a task that has no input.
const cleanupEvery = 1000

// newLifetime has prune delete the entries of a key that are stamped up to cutoff,
// after load has been given the key.
func newLifetime(p *Processor, ttl TTL, name string, key *types.Key, load func(types.Column, types.Selection), prune func(k types.Ptr, cutoff int64)) *lifetime {
	l := &lifetime{TTL: ttl, p: p}
	if ttl.Span == 0 {
		return l
	}
	l.expiry = state.NewExpiry(p.State, name, key, ttl.Span)
	l.clock, l.highest = p.State.Scalar(name+"/clock", state.MinTime), p.State.Scalar(name+"/highest", state.MinTime)
	pruner := &state.Pruner{Load: load, Stop: p.Fired, Prune: func(k types.Ptr) bool {
		prune(k, *l.clock-ttl.Span)
		return true
	}}
	p.AfterAdvance(func(watermark int64) {
		*l.highest = max(*l.highest, p.highest)
		switch {
		case watermark == state.End || p.Yielded():
			// Timers that are still to fire must find what those before them did.
			return
		case ttl.Domain == WallClock:
			*l.clock = max(*l.clock, p.Now)
			p.SetAlarm(p.Now + max(ttl.Span/4, cleanupEvery))
		case p.Watermarked:
			*l.clock = max(*l.clock, watermark)
		default:
			*l.clock = *l.highest
		}
		l.expiry.Expire(state.Add(*l.clock, -ttl.Span), pruner)
	})
	return l
}

// now returns the time of the call in progress. In event time that is the
// record's own, and not the watermark, which depends on where a batch was cut.
func (l *lifetime) now() int64 {
	switch p := l.p; {
	case l.Domain == WallClock:
		return max(*l.clock, p.Now)
	case p.byWall || !p.Watermarked || p.Meta.Time > p.Horizon:
		if highest := max(*l.clock, *l.highest, p.highest); highest != state.MinTime {
			return highest
		}
		return p.Now
	default:
		return max(*l.clock, p.Meta.Watermark, p.Meta.Time)
	}
}

func (l *lifetime) expired(stamp int64) bool { return l.Span > 0 && stamp+l.Span <= l.now() }

// stamp returns the stamp of an entry of k that is being written.
func (l *lifetime) stamp(k types.Ptr) int64 {
	if l.Span == 0 {
		return 0
	}
	now := l.now()
	l.expiry.Note(k, now)
	return now
}

// refreshes reports whether an entry that is being read needs a new stamp.
func (l *lifetime) refreshes(stamp int64) bool { return l.Refresh && stamp < l.now() }

// hides reports whether a reader from outside, who has no record to go by, should
// take an entry to have expired.
func (l *lifetime) hides(stamp, wallClock int64) bool {
	return l.Span > 0 && (stamp+l.Span <= *l.clock || l.Domain == WallClock && stamp+l.Span <= wallClock)
}
