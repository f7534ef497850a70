package httpapi

import "github.com/millrace-streams/millrace/query/internal/wire"

// A limiter limits the requests that are served at once.
type limiter struct {
	slots   chan struct{}
	errFull error
}

func newLimiter(size int, what, remedy string) limiter {
	return limiter{make(chan struct{}, size), wire.Errorf(wire.Busy, "the server is at its limit of %d %s at once; %s", size, what, remedy)}
}

// do calls f, unless the limit is reached.
func (l limiter) do(f func() error) error {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
		return f()
	default:
		return l.errFull
	}
}
