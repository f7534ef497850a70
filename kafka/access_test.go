package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/query"
)

// askForLogins has the fake take any login that refuse does not, by its number from 1.
func (r *rig) askForLogins(cfg *kafka.Config, refuse func(login int64) bool) {
	cfg.SASL = plain.Auth{User: "ann", Pass: "hunter2"}.AsMechanism()
	r.Fake.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		return request.ResponseKind(), nil, true
	})
	var logins atomic.Int64
	r.Fake.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if refuse(logins.Add(1)) {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, kmsg.StringPtr("Too many connects")
		}
		return response, nil, true
	})
}

func TestABurstOfRefusedLoginsIsWaitedOut(t *testing.T) {
	t.Parallel()
	for _, first := range []int64{1, 3, 6, 9, 12} {
		t.Run(fmt.Sprint("from login ", first), func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
			r.askForLogins(&cfg, func(login int64) bool { return login >= first && login < first+3 })
			r.send(in, ones(10, 10)...)
			r.start(summingShuffled(in, out), cfg)
			r.awaitTable(out, each(10, 1))
		})
	}
}

func TestAWrongPasswordEndsTheRun(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	cfg.ConnectTimeout = 4 * time.Second
	r.askForLogins(&cfg, func(int64) bool { return true })
	r.start(summing(in, out), cfg).fails("SASL_AUTHENTICATION_FAILED")
}

func TestASecretStaysOutOfTheProgressTopic(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	cfg.OpenBucket = func(context.Context, string) (millrace.Bucket, error) { return nil, errors.ErrUnsupported }
	err := r.start(summing(in, out), cfg).Savepoint(t.Context(), "own://bucket/a?sig=hunter2")
	if err == nil || !strings.Contains(err.Error(), "have OpenBucket add it") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

// Long addresses make a few instances as hard to list as many.
func TestInstancesOfALargeGroupFindEachOther(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 3), r.topic("out", 1)
	var apps []*instance
	for range 3 {
		app := r.start(summing(in, out), r.config())
		server := httptest.NewUnstartedServer(nil)
		prefix := "/" + strings.Repeat("x", 30<<10)
		handler, err := query.NewServer(app.App, query.Config{URL: "http://" + server.Listener.Addr().String() + prefix, Timeout: time.Minute})
		r.Must(err)
		server.Config.Handler = http.StripPrefix(prefix, handler)
		server.Start()
		t.Cleanup(server.Close)
		apps = append(apps, app)
	}
	for _, app := range apps {
		app.awaitActive(1)
	}
	r.send(in, ones(30, 30)...)
	r.awaitTable(out, each(30, 1))
	for _, app := range apps {
		r.Await("a count through all instances", func() bool {
			n, _, err := query.KeyValue(app.App, store{Name: "sums"}).Count(t.Context(), millrace.Range[string]{})
			return err == nil && n == 30
		})
	}
	groups, err := r.Admin.DescribeGroups(t.Context(), apps[0].cfg.Application)
	r.Must(err)
	for _, m := range groups[apps[0].cfg.Application].Members {
		if as, ok := m.Assigned.AsConsumer(); !ok || len(as.UserData) > 1<<10 {
			t.Errorf("the assignment of %s lists its peers", m.MemberID)
		}
	}
	apps[0].kill()
	r.send(in, ones(30, 30)...)
	r.awaitTable(out, each(30, 2))
}
