package confluent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/retrying"
)

// ask makes a request until it succeeds, is refused, or has taken too long. A
// codec has no context, so RetryFor is all that bounds it.
func ask[R any](c *Client, doing string, request func(context.Context, *sr.Client) (R, error)) (R, error) {
	deadline, patience := time.Now(), cmp.Or(c.config.RetryFor, defaultRetryFor)
	if gaveUp := c.gaveUp.Load(); gaveUp == nil || time.Since(*gaveUp) > patience {
		deadline = deadline.Add(patience)
	}
	defer retrying.Begin()()
	const firstPause = 50 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, 2*time.Second) {
		result, err := askEach(c, request)
		if err == nil {
			return result, nil
		}
		remedy, passing := diagnose(err)
		left := time.Until(deadline)
		if !passing || left <= 0 {
			if passing && pause > firstPause {
				c.gaveUp.Store(new(time.Now()))
			}
			return result, &failure{fmt.Sprintf("%s at the schema registry %s: %s; %s", doing, c.address, describe(err), remedy), err}
		}
		if pause == firstPause {
			cmp.Or(c.config.Logger, slog.Default()).Warn("the schema registry is not answering, so records wait",
				"registry", c.address, "request", doing, "cause", describe(err), "retrying_for", left.Round(time.Second))
		}
		time.Sleep(min(pause, left))
	}
}

// askEach tries the URLs in turn, from the one that last answered, until a
// registry answers. If none does, it returns an error that may pass, if any may.
func askEach[R any](c *Client, request func(context.Context, *sr.Client) (R, error)) (none R, failed error) {
	first := int(c.answered.Load())
	for i := range c.apis {
		at := (first + i) % len(c.apis)
		result, err := request(context.Background(), c.apis[at])
		if err == nil || isRefusal(err) {
			c.answered.Store(int64(at))
			return result, err
		}
		if _, passing := diagnose(err); passing || failed == nil {
			failed = err
		}
	}
	return none, failed
}

// isRefusal reports whether an error is a registry's last word, which its other
// URLs would repeat. Only a registry adds a code to the status.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	_, passing := diagnose(err)
	return ok && answer.ErrorCode != 0 && !passing
}

// A failure is a request that did not succeed, which no record is to blame for.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string   { return f.text }
func (f *failure) Unwrap() []error { return []error{codec.ErrUnavailable, f.cause} }

// The codes that a registry adds to the status 404.
const (
	noSuchSubject = 40401
	noSuchSchema  = 40403
)

// diagnose returns the remedy for an error, and whether it may pass by itself.
func diagnose(err error) (remedy string, passing bool) {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "put the authority of its certificate in registry.Config.TLS", false
	}
	const down = "check that it is up and that registry.Config.URLs are right"
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return down, true
	}
	switch status := answer.StatusCode; {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return down, true
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "check registry.Config.Username and Password, and set NoRegister if they may only read", false
	case status == http.StatusConflict:
		return "make the schema compatible with the subject's earlier ones, or write to a new Subject", false
	case status == http.StatusUnprocessableEntity:
		return "correct the schema, or the subject's settings", false
	case answer.ErrorCode == noSuchSubject, answer.ErrorCode == noSuchSchema:
		return "register the schema there first, or check the Subject", false
	}
	return "check that each of registry.Config.URLs is that of a schema registry", false
}

func describe(err error) string {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		return fmt.Sprintf("status %d, %.300q", answer.StatusCode, answer.Error())
	}
	return err.Error()
}
