package kafka_test

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-streams/millrace/kafka"
)

// checkNew wants an error with some words, or none if they are "". New connects to nothing.
func checkNew(t *testing.T, cfg kafka.Config, want string) {
	t.Helper()
	cfg.Application, cfg.StateDir = "app", t.TempDir()
	_, err := kafka.New(summing(topic{Name: "in"}, topic{Name: "out"}), cfg)
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAnOptionThatWouldBeOverriddenIsRefusedByName(t *testing.T) {
	allowed := []kgo.Opt{
		kgo.ClientID("id"), kgo.FetchMaxBytes(1 << 20), kgo.MaxBufferedRecords(9), kgo.Rack("b"), kgo.WithHooks(), kgo.DialTLS(),
		kgo.RebalanceTimeout(time.Minute), kgo.HeartbeatInterval(time.Second), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
	}
	brokers := []string{"localhost:9092"}
	checkNew(t, kafka.Config{Brokers: brokers, ClientOptions: allowed}, "")
	for name, option := range map[string]kgo.Opt{
		"ConsumeResetOffset":      kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		"ConsumeStartOffset":      kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		"FetchIsolationLevel":     kgo.FetchIsolationLevel(kgo.ReadUncommitted()),
		"RequiredAcks":            kgo.RequiredAcks(kgo.LeaderAck()),
		"RecordPartitioner":       kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		"ProducerBatchMaxBytes":   kgo.ProducerBatchMaxBytes(1 << 20),
		"ProducerBatchMaxBytesFn": kgo.ProducerBatchMaxBytesFn(func(string) int32 { return 1 << 20 }),
		"TransactionalID":         kgo.TransactionalID("id"),
		"TransactionTimeout":      kgo.TransactionTimeout(time.Minute),
		"ConsumerGroup":           kgo.ConsumerGroup("group"),
		"SessionTimeout":          kgo.SessionTimeout(time.Minute),
		"InstanceID":              kgo.InstanceID("id"),
		"Balancers":               kgo.Balancers(kgo.RangeBalancer()),
	} {
		checkNew(t, kafka.Config{Brokers: brokers, ClientOptions: append(allowed, option)}, "ClientOptions has kgo."+name+",")
	}
}

func TestAPasswordIsNotSentInTheClear(t *testing.T) {
	far, password := []string{"localhost:9092", "other.example:9092"}, plain.Auth{User: "ann", Pass: "hunter2"}.AsMechanism()
	checkNew(t, kafka.Config{Brokers: far, SASL: password}, "EncryptedElsewhere")
	checkNew(t, kafka.Config{Brokers: far, SASL: oauth.Auth{Token: "hunter2"}.AsMechanism()}, "in the clear")
	checkNew(t, kafka.Config{Brokers: far, ClientOptions: []kgo.Opt{kgo.SASL(password)}}, "as Config.SASL")
	checkNew(t, kafka.Config{Brokers: far, SASL: password, EncryptedElsewhere: true}, "")
	checkNew(t, kafka.Config{Brokers: far, SASL: password, TLS: new(tls.Config)}, "")
	checkNew(t, kafka.Config{Brokers: far, SASL: password, ClientOptions: []kgo.Opt{kgo.DialTLSConfig(new(tls.Config))}}, "")
	checkNew(t, kafka.Config{Brokers: far, SASL: scram.Auth{User: "ann", Pass: "hunter2"}.AsSha256Mechanism()}, "")
	checkNew(t, kafka.Config{Brokers: far[:1], SASL: password}, "")
}
