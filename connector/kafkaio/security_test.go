package kafkaio_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/internal/kafkatest"
)

// loggedIn returns a rig whose connectors use the secure listener, as a user with no permissions.
func loggedIn(t *testing.T, password string) *rig {
	t.Parallel()
	r, trusted := rigOn(t, kafkatest.NewReal(t)), x509.NewCertPool()
	trusted.AppendCertsFromPEM(must(os.ReadFile(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_CA"))))
	r.config = kafkaio.Config{
		Brokers: strings.Split(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_TLS"), ","),
		TLS:     &tls.Config{RootCAs: trusted}, SASL: plain.Auth{User: "nobody", Pass: password}.AsMechanism(),
	}
	return r
}

func TestAWrongPasswordIsNoOutage(t *testing.T) {
	r := loggedIn(t, "hunter2")
	_, err := r.source(r.Name("in")).Partitions(r.ctx)
	refused(t, err, "the Kafka source cannot", "check the user and password")
	equal(t, strings.Contains(err.Error(), "hunter2"), false)
}

func TestTheManualsPermissionsAreEnough(t *testing.T) {
	r := loggedIn(t, kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_PASSWORD"))
	name, options := r.Topic("out", 1), kafkaio.SinkOptions{TransactionalIDPrefix: r.Name("ids")}
	s := r.sink(name, options)
	_, err := r.source(name).Partitions(r.ctx)
	refused(t, err, "TOPIC_AUTHORIZATION_FAILED", "allow this principal")
	refused(t, s.Discard(r.ctx, "job"), "TransactionalIDPrefix")

	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().TransactionalIDs(options.TransactionalIDPrefix).Operations(kadm.OpWrite, kadm.OpDescribe),
		kadm.NewACLs().Topics(name).Operations(kadm.OpWrite, kadm.OpDescribe, kadm.OpDescribeConfigs, kadm.OpRead),
	} {
		must(r.Admin.CreateACLs(r.ctx, acl.ResourcePatternType(kadm.ACLPatternPrefixed).Allow("User:nobody").AllowHosts()))
	}
	r.Await("the permissions", func() bool { _, err := r.source(name).Partitions(r.ctx); return err == nil })
	receipts := r.prepare(r.writer(s, "job"), typed("a b")...)
	r.Must(r.sink(name, options).Discard(r.ctx, "job"))
	equal(t, len(r.ids(name, "Ongoing")), 0)
	r.Must(r.sink(name, options).Commit(r.ctx, receipts))
	equal(t, r.drain(r.open(r.source(name), "0", "")), "a b")
}
