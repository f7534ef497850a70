// Package admin is how the Kafka runtime reaches its cluster: it makes clients, lists
// offsets, describes and creates topics, scans partitions, and tells the errors that
// are worth a retry from those that are not.
package admin

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
)

// A Config is how an application reaches its cluster. Its fields are those of
// kafka.Config, with their defaults. All the application's clients share one.
type Config struct {
	Brokers            []string
	Application        string
	TLS                *tls.Config
	SASL               sasl.Mechanism
	EncryptedElsewhere bool
	ClientOptions      []kgo.Opt

	ConnectTimeout, TransactionTimeout time.Duration
	ReplicationFactor, MaxRecordBytes  int

	Workers func() int
	Logger  *slog.Logger

	logins logins
}

// Check returns what is wrong with the options and the login.
func (c *Config) Check() []error {
	errs := c.checkOptions()
	if err := c.checkSASL(); err != nil {
		errs = append(errs, err)
	}
	return errs
}

// NewClient applies the defaults, then the user's options, then the required ones,
// each of which belongs among the [reserved] unless it adds to the user's.
func (c *Config) NewClient(defaults []kgo.Opt, required ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID(c.Application), kgo.DisableClientMetrics(), kgo.WithHooks(&c.logins),
		// A new leader, or a topic that was just made, should be found at once.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(25*time.Millisecond<<min(tries, 6), time.Second) }),
	}
	if c.TLS != nil {
		base = append(base, kgo.DialTLSConfig(c.TLS))
	}
	if c.SASL != nil {
		base = append(base, kgo.SASL(c.mechanism()))
	}
	client, err := kgo.NewClient(slices.Concat(base, defaults, c.ClientOptions, required)...)
	if err != nil {
		return nil, fmt.Errorf("kafka.Config: %w; check Brokers and ClientOptions", err)
	}
	return client, nil
}

// BufferScale is what the clients' buffers are multiplied by, to keep the workers busy.
func (c *Config) BufferScale() int { return min(max(c.Workers(), 2), 32) }

// NewConsumer returns a client that reads the partitions that it is told to.
func (c *Config) NewConsumer(more ...kgo.Opt) (*kgo.Client, error) {
	// The client decodes a whole fetch at once, into several times its size.
	fetchBytes := int32(c.BufferScale()) * 128 << 10
	return c.NewClient(
		append([]kgo.Opt{kgo.FetchMaxWait(200 * time.Millisecond), kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(min(fetchBytes, 512<<10))}, more...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// Without the markers, a position would never reach the end of a log.
		kgo.KeepControlRecords(),
	)
}

// MaxVersions keeps the requests that are built by hand to versions that name their topics.
func MaxVersions(limits map[kmsg.Key]int16) kgo.Opt {
	versions := kversion.Stable()
	for key, version := range limits {
		versions.SetMaxKeyVersion(int16(key), version)
	}
	return kgo.MaxVersions(versions)
}

// Consume adds a partition to those that a client reads.
func Consume(client *kgo.Client, tp TopicPartition, offset kgo.Offset) {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{tp.Topic: {tp.Partition: offset}})
}
