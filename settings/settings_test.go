package settings_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/settings"
	"github.com/millrace-streams/millrace/settings/kafkasettings"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// keystore writes a key and its certificate to one file.
func keystore(t *testing.T) string {
	t.Helper()
	key, template := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), new(x509.Certificate)
	return write(t, string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}))))
}

const everything = `
state.dir=state
state.backend=rocksdb
state.checkpoints.dir=shared
state.checkpoints.num-retained=2
execution.checkpointing.interval=1 min
commit.interval.ms=200
execution.savepoint.path=old
execution.savepoint.ignore-unclaimed-state=true
processing.guarantee=at_least_once
parallelism.default=3
num.stream.threads=4
statestore.cache.max.bytes=5
state.memory.size=6mb
watermark.max-ahead=7h
watermark.max-lead=8
watermark.stall-after=9s
stop.timeout=10s
bootstrap.servers=kafka:9092
application.id=shop
group.instance.id=shop-0
client.id=till
num.standby.replicas=11
max.warmup.replicas=12
acceptable.recovery.lag=13
replication.factor=14
session.timeout.ms=15
transaction.timeout.ms=16
connect.timeout=17s
max.message.bytes=18
input.bounded=true
input.skip-gaps=true
input.reshuffle=orders
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.username=ann
sasl.password=secret
ssl.truststore.location=PEM
ssl.keystore.location=PEM
application.server=shop-0:7070
server.listen=:7070
server.token=sesame
server.admin-token=open-sesame
server.encrypted-elsewhere=true
security.encrypted-elsewhere=true
server.insecure=true
server.hosts=proxy
server.ssl.certificate.location=PEM
server.ssl.ca.location=PEM
server.ssl.client.auth=required
state.savepoints.dir=saved
execution.savepoint.resume-at=orders=10/0
`

// A field that is added to a Config fails this test until it has a setting, or is
// listed as having none.
func TestEveryFieldCanBeSet(t *testing.T) {
	s := must(settings.Load(write(t, strings.ReplaceAll(everything, "=PEM", "="+keystore(t)))))
	l, k, q := s.Local(), must(kafkasettings.Config(s)), must(s.Query())
	unset := strings.Fields("OpenBucket Logger Linger NoCache NoAlignment Timeout RetryFor MaxQueries MaxWatches")
	for _, cfg := range []any{l, k, q} {
		for field, value := range reflect.ValueOf(cfg).Fields() {
			if field.IsExported() && value.IsZero() != slices.Contains(unset, field.Name) {
				t.Errorf("%T.%s is %v", cfg, field.Name, value)
			}
		}
	}
	if !s.OnKafka() || l.CheckpointEvery != time.Minute || k.CommitEvery != 200*time.Millisecond || k.Standbys != 11 || l.MemoryBytes != 6<<20 {
		t.Errorf("got %+v and %+v", l, k)
	}
	if k.SASL.Name() != "SCRAM-SHA-512" || len(k.TLS.Certificates) != 1 || k.TLS.RootCAs == nil {
		t.Errorf("got %v and %+v", k.SASL.Name(), k.TLS)
	}
	if q.Addr != ":7070" || q.URL != "https://shop-0:7070" || q.TLS.ClientAuth != tls.RequireAndVerifyClientCert || q.TLS.ClientCAs == nil {
		t.Errorf("got %+v", q)
	}
}

func TestEnvironmentAlone(t *testing.T) {
	t.Setenv("MILLRACE_COMMIT_INTERVAL_MS", "250")
	t.Setenv("MILLRACE_STATESTORE_CACHE_MAX_BYTES", "0")
	t.Setenv("MILLRACE_WATERMARK_MAX_LEAD", "0")
	s := must(settings.Load(""))
	if l := s.Local(); s.OnKafka() || l.CheckpointEvery != 250*time.Millisecond || !l.NoCache || !l.NoAlignment {
		t.Errorf("got %+v", l)
	}
	if k := must(kafkasettings.Config(s)); k.TLS != nil || k.SASL != nil || !k.NoCache || !k.NoAlignment {
		t.Errorf("got %+v", k)
	}
}

func TestJavaTruststoreIsRefusedWithAdvice(t *testing.T) {
	s := must(settings.Load(write(t, "security.protocol=SSL\nssl.truststore.location="+write(t, "\xfe\xed\xfe\xed"))))
	if _, err := kafkasettings.Config(s); err == nil || !strings.Contains(err.Error(), "keytool") {
		t.Errorf("got %v", err)
	}
}
