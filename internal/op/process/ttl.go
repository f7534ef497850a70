package process

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/codec"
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
type lifetime[K comparable] struct {
	TTL
	p      *Processor
	expiry *state.Expiry[K]

	// clock never falls, so what has been deleted would have been hidden anyway.
	clock, highest *int64
}

// cleanupEvery is the least time between the cleanups of a task that has no input.
const cleanupEvery = 1000

// newLifetime has prune delete the entries of a key that are stamped up to cutoff.
func newLifetime[K comparable](p *Processor, ttl TTL, name string, order types.Order[K], prune func(k K, cutoff int64)) *lifetime[K] {
	l := &lifetime[K]{TTL: ttl, p: p}
	if ttl.Span == 0 {
		return l
	}
	l.expiry = state.NewExpiry(p.State, name, order, ttl.Span)
	l.clock, l.highest = p.State.Scalar(name+"/clock", state.MinTime), p.State.Scalar(name+"/highest", state.MinTime)
	visit := func(k K) { prune(k, *l.clock-ttl.Span) }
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
		l.expiry.Expire(state.Add(*l.clock, -ttl.Span), visit, p.Fired)
	})
	return l
}

// now returns the time of the call in progress. In event time that is the
// record's own, and not the watermark, which depends on where a batch was cut.
func (l *lifetime[K]) now() int64 {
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

func (l *lifetime[K]) expired(stamp int64) bool { return l.Span > 0 && stamp+l.Span <= l.now() }

// stamp returns the stamp of an entry of k that is being written.
func (l *lifetime[K]) stamp(k K) int64 {
	if l.Span == 0 {
		return 0
	}
	now := l.now()
	l.expiry.Note(k, now)
	return now
}

// refreshes reports whether an entry that is being read needs a new stamp.
func (l *lifetime[K]) refreshes(stamp int64) bool { return l.Refresh && stamp < l.now() }

// stamped is a value and when it was written.
type stamped[V any] struct {
	value V
	stamp int64
}

type stampedCodec[V any] struct{ of codec.Codec[V] }

func (c stampedCodec[V]) Append(dst []byte, s stamped[V]) ([]byte, error) {
	return c.of.Append(binary.AppendVarint(dst, s.stamp), s.value)
}

func (c stampedCodec[V]) Decode(data []byte) (s stamped[V], err error) {
	stamp, n := binary.Varint(data)
	if n <= 0 {
		return s, errors.New("it has no timestamp")
	}
	v, err := c.of.Decode(data[n:])
	return stamped[V]{v, stamp}, err
}
