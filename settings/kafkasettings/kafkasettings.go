// Package kafkasettings makes a kafka.Config of what package settings has read.
package kafkasettings

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-streams/millrace/internal/setting"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/settings"
)

// Config returns the Config of the Kafka runtime, and fails if a file of the TLS
// settings cannot be used. What only code can give, such as OpenBucket and
// Logger, is left to the caller.
func Config(s settings.Settings) (kafka.Config, error) {
	v := setting.Of(s)
	cfg := kafka.Config{
		Brokers: v.Brokers, Application: v.Application, StateDir: v.StateDir, InstanceID: v.InstanceID,
		AtLeastOnce: v.AtLeastOnce, CommitEvery: v.CommitEvery, Bounded: v.Bounded, SkipGaps: v.SkipGaps,
		Standbys: v.Standbys, MaxWarmups: v.MaxWarmups, AcceptableLag: v.AcceptableLag,
		SessionTimeout: v.SessionTimeout, TransactionTimeout: v.TransactionTimeout, ConnectTimeout: v.ConnectTimeout,
		Partitions: v.Partitions, Reshuffle: v.Reshuffle, ReplicationFactor: v.Replicas, MaxRecordBytes: int(v.MaxRecordBytes),
		CheckpointEvery: v.CheckpointEvery, Checkpoints: v.Checkpoints,
		FromSavepoint: v.FromSavepoint, ResumeAt: v.ResumeAt, DropUnclaimedState: v.DropUnclaimed,
		Backend: v.Backend, Workers: v.Workers, CacheBytes: v.CacheBytes, NoCache: v.NoCache, MemoryBytes: v.MemoryBytes,
		MaxAhead: v.MaxAhead, MaxLead: v.MaxLead, NoAlignment: v.NoAlignment,
		StallAfter: v.StallAfter, StopTimeout: v.StopTimeout, EncryptedElsewhere: v.KafkaEncrypted,
	}
	if v.ClientID != "" {
		cfg.ClientOptions = []kgo.Opt{kgo.ClientID(v.ClientID)}
	}
	switch login := (scram.Auth{User: v.Username, Pass: v.Password}); v.Mechanism {
	case "plain":
		cfg.SASL = plain.Auth{User: v.Username, Pass: v.Password}.AsMechanism()
	case "scram-sha-256":
		cfg.SASL = login.AsSha256Mechanism()
	case "scram-sha-512":
		cfg.SASL = login.AsSha512Mechanism()
	}
	if strings.HasSuffix(v.Protocol, "ssl") {
		var err error
		if cfg.TLS, err = setting.TLS(v.CA, v.Certificate, v.Key); err != nil {
			return kafka.Config{}, fmt.Errorf("settings: ssl: %w", err)
		}
	}
	return cfg, nil
}
