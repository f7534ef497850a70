package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
)

// The errors that package query exports and documents.
var (
	ErrUnavailable    = errors.New("the query cannot be answered now")
	ErrOutsideHistory = errors.New("the time is before the store's history")
	ErrUnknownStore   = errors.New("there is no such store")
	ErrInvalid        = errors.New("the query is invalid")
	ErrDenied         = errors.New("the query is not allowed")
	ErrSlow           = errors.New("the watcher is too slow")
)

// A Code is the kind of an Error, as the HTTP API names it.
type Code string

// The codes, each of which has a row in codes.
const (
	Invalid        Code = "invalid"
	Unauthorized   Code = "unauthorized"
	Forbidden      Code = "forbidden"
	NoValue        Code = "no_value"
	UnknownStore   Code = "unknown_store"
	UnknownRoute   Code = "unknown_route"
	WrongMethod    Code = "wrong_method"
	OutsideHistory Code = "outside_history"
	TooLarge       Code = "too_large"
	TooSlow        Code = "too_slow"
	Busy           Code = "busy"
	Unavailable    Code = "unavailable"
	TimedOut       Code = "timeout"
	Internal       Code = "internal"
)

var codes = map[Code]struct {
	status int
	is     error
}{
	Invalid:        {http.StatusBadRequest, ErrInvalid},
	Unauthorized:   {http.StatusUnauthorized, ErrDenied},
	Forbidden:      {http.StatusForbidden, ErrDenied},
	NoValue:        {http.StatusNotFound, nil},
	UnknownStore:   {http.StatusNotFound, ErrUnknownStore},
	UnknownRoute:   {http.StatusNotFound, nil},
	WrongMethod:    {http.StatusMethodNotAllowed, nil},
	OutsideHistory: {http.StatusGone, ErrOutsideHistory},
	TooLarge:       {http.StatusRequestEntityTooLarge, ErrInvalid},
	TooSlow:        {http.StatusTooManyRequests, ErrSlow},
	Busy:           {http.StatusTooManyRequests, ErrUnavailable},
	Unavailable:    {http.StatusServiceUnavailable, ErrUnavailable},
	TimedOut:       {http.StatusGatewayTimeout, ErrUnavailable},
	Internal:       {http.StatusInternalServerError, nil},
}

// An Error keeps its kind from one process to another.
type Error struct {
	Message   string `json:"error"`
	Code      Code   `json:"code"`
	Retryable bool   `json:"retryable"`
}

// Errorf returns an Error, which is retryable if its Code is.
func Errorf(c Code, format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...), Code: c, Retryable: errors.Is(codes[c].is, ErrUnavailable)}
}

func (e *Error) Error() string { return "millrace: query: " + e.Message }

func (e *Error) Unwrap() error { return codes[e.Code].is }

// Status returns the HTTP status of the Error.
func (e *Error) Status() int {
	if c, known := codes[e.Code]; known {
		return c.status
	}
	return http.StatusInternalServerError
}

// Classify returns any error as an Error.
func Classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, job.ErrUnavailable), errors.Is(err, context.Canceled):
		return Errorf(Unavailable, "%v; try again", err)
	case errors.Is(err, context.DeadlineExceeded):
		return Errorf(TimedOut, "there was no answer in time; if it waits for a position or a commit, check that the job is making progress, and try again")
	case errors.Is(err, job.ErrPosition):
		return Errorf(Invalid, "%v", err)
	case errors.Is(err, queryable.ErrSlow):
		return Errorf(TooSlow, "the watch is more than %d changes behind, and has been cut off; read faster or watch fewer keys", queryable.Backlog)
	}
	return Errorf(Internal, "%v", err)
}
