package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	password := kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_PASSWORD")
	authority, err := os.ReadFile(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_CA"))
	trusted := x509.NewCertPool()
	if err != nil || !trusted.AppendCertsFromPEM(authority) {
		t.Fatal("cannot read the authority:", err)
	}
	admin := plain.Auth{User: "admin", Pass: password}.AsMechanism()
	for name, test := range map[string]struct {
		roots     *x509.CertPool
		mechanism sasl.Mechanism
		failure   []string
	}{
		"PLAIN":             {trusted, admin, nil},
		"SCRAM":             {trusted, scram.Auth{User: "admin", Pass: password}.AsSha256Mechanism(), nil},
		"a wrong password":  {trusted, plain.Auth{User: "admin", Pass: "guess"}.AsMechanism(), []string{"SASL_AUTHENTICATION_FAILED", "check the user and password"}},
		"another authority": {x509.NewCertPool(), admin, []string{"certificate", "give Config.TLS the authority"}},
		"no permission":     {trusted, plain.Auth{User: "nobody", Pass: password}.AsMechanism(), []string{"TOPIC_AUTHORIZATION_FAILED", "allow this principal"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := rigOn(t, kafkatest.NewReal)
			in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
			cfg.Brokers = strings.Split(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_TLS"), ",")
			cfg.TLS, cfg.SASL = &tls.Config{RootCAs: test.roots}, test.mechanism
			r.send(in, ones(10, 10)...)
			app := r.start(summingShuffled(in, out), cfg)
			if test.failure == nil {
				r.awaitTable(out, each(10, 1))
			} else if err := app.failure(test.failure...); strings.Contains(err.Error()+app.logged(), password) {
				t.Error("the password was shown")
			}
		})
	}
}

func TestEachKindOfDenialEndsTheRunWithItsRemedy(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		key    kmsg.Key
		err    *kerr.Error
		remedy string
	}{
		{kmsg.CreateTopics, kerr.TopicAuthorizationFailed, "topics that start with"},
		{kmsg.InitProducerID, kerr.TransactionalIDAuthorizationFailed, "transactional ids"},
		{kmsg.JoinGroup, kerr.GroupAuthorizationFailed, "Read the group"},
		{kmsg.Fetch, kerr.TopicAuthorizationFailed, "Read and Describe the inputs"},
		{kmsg.Produce, kerr.TopicAuthorizationFailed, "cannot write to topic"},
	} {
		t.Run(test.key.Name(), func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			in, out := r.topic("in", 1), r.topic("out", 1)
			r.send(in, event{"a", 1, 0})
			r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{test.key}, Err: test.err, Count: -1})
			app := r.start(summing(in, out), r.config())
			if app.fails(test.err.Message, test.remedy); app.Stats() != (kafka.Stats{}) {
				t.Errorf("%+v", app.Stats())
			}
		})
	}
}
