package query

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
)

var (
	// ErrUnavailable marks a query that may succeed if it is made again: a
	// partition is moving or restoring, the time ran out, or the server is busy.
	ErrUnavailable = errors.New("the query cannot be answered now")

	// ErrOutsideHistory marks an as-of query for a time that the store no longer
	// knows of, so that it cannot tell whether there was a value.
	ErrOutsideHistory = errors.New("the time is before the store's history")

	// ErrUnknownStore marks a name that the topology has not given to a store.
	ErrUnknownStore = errors.New("there is no such store")

	// ErrInvalid marks a query that is malformed, or does not fit its store.
	ErrInvalid = errors.New("the query is invalid")

	// ErrDenied marks a query that the server has refused to its caller.
	ErrDenied = errors.New("the query is not allowed")

	// ErrSlow ends a watch whose reader has fallen too far behind.
	ErrSlow = errors.New("the watcher is too slow")
)

// A code is the kind of a failure, as the HTTP API names it.
type code string

const (
	invalid        code = "invalid"
	unauthorized   code = "unauthorized"
	forbidden      code = "forbidden"
	noValue        code = "no_value"
	unknownStore   code = "unknown_store"
	unknownRoute   code = "unknown_route"
	wrongMethod    code = "wrong_method"
	outsideHistory code = "outside_history"
	tooLarge       code = "too_large"
	tooSlow        code = "too_slow"
	busy           code = "busy"
	unavailable    code = "unavailable"
	timedOut       code = "timeout"
	internal       code = "internal"
)

var codes = map[code]struct {
	status int
	is     error
}{
	invalid:        {http.StatusBadRequest, ErrInvalid},
	unauthorized:   {http.StatusUnauthorized, ErrDenied},
	forbidden:      {http.StatusForbidden, ErrDenied},
	noValue:        {http.StatusNotFound, nil},
	unknownStore:   {http.StatusNotFound, ErrUnknownStore},
	unknownRoute:   {http.StatusNotFound, nil},
	wrongMethod:    {http.StatusMethodNotAllowed, nil},
	outsideHistory: {http.StatusGone, ErrOutsideHistory},
	tooLarge:       {http.StatusRequestEntityTooLarge, ErrInvalid},
	tooSlow:        {http.StatusTooManyRequests, ErrSlow},
	busy:           {http.StatusTooManyRequests, ErrUnavailable},
	unavailable:    {http.StatusServiceUnavailable, ErrUnavailable},
	timedOut:       {http.StatusGatewayTimeout, ErrUnavailable},
	internal:       {http.StatusInternalServerError, nil},
}

// A failure is an error that keeps its kind from one process to another.
type failure struct {
	Message   string `json:"error"`
	Code      code   `json:"code"`
	Retryable bool   `json:"retryable"`
}

func fail(c code, format string, args ...any) *failure {
	return &failure{Message: fmt.Sprintf(format, args...), Code: c, Retryable: errors.Is(codes[c].is, ErrUnavailable)}
}

func (f *failure) Error() string { return "millrace: query: " + f.Message }

func (f *failure) Unwrap() error { return codes[f.Code].is }

func (f *failure) status() int {
	if c, known := codes[f.Code]; known {
		return c.status
	}
	return http.StatusInternalServerError
}

// classify returns any error as a failure.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	switch {
	case errors.Is(err, host.ErrUnavailable), errors.Is(err, context.Canceled):
		return fail(unavailable, "%v; try again", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fail(timedOut, "there was no answer in time; if it waits for a position or a commit, check that the job is making progress, and try again")
	case errors.Is(err, host.ErrPosition):
		return fail(invalid, "%v", err)
	case errors.Is(err, tap.ErrSlow):
		return fail(tooSlow, "the watch is more than %d changes behind, and has been cut off; read faster or watch fewer keys", tap.Backlog)
	}
	return fail(internal, "%v", err)
}

// finish returns the error of a query whose caller gave it ctx.
func finish(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", classify(err), ctx.Err())
	}
	return classify(err)
}

// guard keeps a panic in the user's code from ending the process.
func guard(f func() error) (err error) {
	defer state.Recover(&err)
	return f()
}
