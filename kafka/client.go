package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// newClient applies the defaults, then the user's options, then the required ones,
// each of which belongs among the [reserved] unless it adds to the user's.
func (c *Config) newClient(defaults []kgo.Opt, required ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID(c.Application), kgo.DisableClientMetrics(), kgo.WithHooks(c.logins),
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

// buffers is what the clients' buffers are multiplied by, to keep the workers busy.
func (c *Config) buffers() int { return min(max(c.workers(), 2), 32) }

// newConsumer returns a client that reads the partitions that it is told to.
func (c *Config) newConsumer(more ...kgo.Opt) (*kgo.Client, error) {
	// The client decodes a whole fetch at once, into several times its size.
	fetchBytes := int32(c.buffers()) * 128 << 10
	return c.newClient(
		append([]kgo.Opt{kgo.FetchMaxWait(200 * time.Millisecond), kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(min(fetchBytes, 512<<10))}, more...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// Without the markers, a position would never reach the end of a log.
		kgo.KeepControlRecords(),
	)
}

// upTo keeps the requests that are built by hand to versions that name their topics.
func upTo(limits map[kmsg.Key]int16) kgo.Opt {
	versions := kversion.Stable()
	for key, version := range limits {
		versions.SetMaxKeyVersion(int16(key), version)
	}
	return kgo.MaxVersions(versions)
}

func consume(client *kgo.Client, at place, offset kgo.Offset) {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{at.topic: {at.partition: offset}})
}

func (p place) set() map[string][]int32 { return map[string][]int32{p.topic: {p.partition}} }
