// Package setting reads settings from a file and the environment, for every
// runtime, without linking any. Its errors never hold a value, since one may be
// a secret, or have a secret in it by mistake.
package setting

import (
	"time"

	"github.com/millrace-streams/millrace"
)

// Values are the settings, parsed. Zero is unset.
type Values struct {
	StateDir, Checkpoints, Storage   string
	Backend                          millrace.Backend
	CheckpointEvery, CommitEvery     time.Duration
	KeepCheckpoints                  int
	FromSavepoint                    string
	ResumeAt                         map[string]millrace.Resume
	DropUnclaimed                    bool
	Partitions, Workers              int
	CacheBytes, MemoryBytes, MaxLead int64
	NoCache, NoAlignment             bool
	MaxAhead, StallAfter             time.Duration
	StopTimeout                      time.Duration

	Brokers, Reshuffle                                 []string
	Application, InstanceID, ClientID                  string
	AtLeastOnce, Bounded, SkipGaps                     bool
	Standbys, MaxWarmups, Replicas                     int
	AcceptableLag, MaxRecordBytes                      int64
	SessionTimeout, TransactionTimeout, ConnectTimeout time.Duration

	Protocol, Mechanism, Username, Password string
	CA, Certificate, Key                    string
	KafkaEncrypted                          bool

	Server, Listen, Token, Savepoints      string
	ServerCA, ServerCertificate, ServerKey string
	AdminToken                             string
	Insecure, Mutual, ServerEncrypted      bool
	Hosts                                  []string
}

// A Key is one setting.
type Key struct {
	Names []string // its spellings
	parse parser
}

func key(parse parser, names ...string) Key { return Key{names, parse} }

// keys returns every setting, each of which parses into v.
func keys(v *Values) []Key {
	return []Key{
		key(text(&v.Application), "application.id"),
		key(text(&v.StateDir), "state.dir"),
		key(oneOf(&v.Backend, map[string]millrace.Backend{
			"auto": millrace.Auto, "memory": millrace.Memory, "hashmap": millrace.Memory, "lsm": millrace.LSM, "rocksdb": millrace.LSM,
		}), "state.backend", "state.backend.type"),
		key(text(&v.Checkpoints), "state.checkpoints.dir", "execution.checkpointing.dir"),
		key(word(&v.Storage, "filesystem", "jobmanager"), "state.checkpoint-storage", "execution.checkpointing.storage"),
		key(duration(&v.CheckpointEvery), "execution.checkpointing.interval"),
		key(duration(&v.CommitEvery), "commit.interval.ms"),
		key(count(&v.KeepCheckpoints), "state.checkpoints.num-retained", "execution.checkpointing.num-retained"),
		key(flag(new(bool)), "state.backend.incremental", "execution.checkpointing.incremental"),
		key(text(&v.FromSavepoint), "execution.savepoint.path", "execution.state-recovery.path"),
		key(resumeAt(&v.ResumeAt), "input.resume-at", "execution.savepoint.resume-at"),
		key(flag(&v.DropUnclaimed), "execution.savepoint.ignore-unclaimed-state", "execution.state-recovery.ignore-unclaimed-state"),
		key(oneOf(&v.AtLeastOnce, map[string]bool{"exactly_once_v2": false, "exactly_once": false, "at_least_once": true}),
			"processing.guarantee", "execution.checkpointing.mode"),
		key(count(&v.Partitions), "parallelism.default"),
		key(count(&v.Workers), "num.stream.threads"),
		key(zeroIsOff(size, &v.CacheBytes, &v.NoCache), "statestore.cache.max.bytes", "cache.max.bytes.buffering"),
		key(size(&v.MemoryBytes), "state.memory.size", "taskmanager.memory.managed.size"),
		key(duration(&v.MaxAhead), "watermark.max-ahead"),
		key(zeroIsOff(count[int64], &v.MaxLead, &v.NoAlignment), "watermark.max-lead"),
		key(duration(&v.StallAfter), "watermark.stall-after"),
		key(duration(&v.StopTimeout), "stop.timeout"),

		key(list(&v.Brokers), "bootstrap.servers"),
		key(text(&v.InstanceID), "group.instance.id"),
		key(text(&v.ClientID), "client.id"),
		key(count(&v.Standbys), "num.standby.replicas"),
		key(count(&v.MaxWarmups), "max.warmup.replicas"),
		key(count(&v.AcceptableLag), "acceptable.recovery.lag"),
		key(replicas(&v.Replicas), "replication.factor"),
		key(duration(&v.SessionTimeout), "session.timeout.ms"),
		key(duration(&v.TransactionTimeout), "transaction.timeout.ms"),
		key(duration(&v.ConnectTimeout), "connect.timeout"),
		key(size(&v.MaxRecordBytes), "max.message.bytes"),
		key(flag(&v.Bounded), "input.bounded"),
		key(flag(&v.SkipGaps), "input.skip-gaps"),
		key(list(&v.Reshuffle), "input.reshuffle"),

		key(word(&v.Protocol, "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), "security.protocol"),
		key(flag(&v.KafkaEncrypted), "security.encrypted-elsewhere"),
		key(word(&v.Mechanism, "plain", "scram-sha-256", "scram-sha-512"), "sasl.mechanism"),
		key(jaas(&v.Username, &v.Password), "sasl.jaas.config"),
		key(text(&v.Username), "sasl.username"),
		key(text(&v.Password), "sasl.password"),
		key(text(&v.CA), "ssl.truststore.location", "ssl.ca.location"),
		key(text(&v.Certificate), "ssl.keystore.location", "ssl.certificate.location"),
		key(text(&v.Key), "ssl.key.location"),
		key(word(new(string), "pem"), "ssl.truststore.type"),
		key(word(new(string), "pem"), "ssl.keystore.type"),

		key(address(&v.Server), "application.server"),
		key(address(&v.Listen), "server.listen"),
		key(text(&v.Token), "server.token"),
		key(text(&v.AdminToken), "server.admin-token"),
		key(flag(&v.ServerEncrypted), "server.encrypted-elsewhere"),
		key(flag(&v.Insecure), "server.insecure"),
		key(text(&v.ServerCertificate), "server.ssl.certificate.location"),
		key(text(&v.ServerKey), "server.ssl.key.location"),
		key(text(&v.ServerCA), "server.ssl.ca.location"),
		key(oneOf(&v.Mutual, map[string]bool{"required": true, "none": false}), "server.ssl.client.auth"),
		key(list(&v.Hosts), "server.hosts"),
		key(text(&v.Savepoints), "state.savepoints.dir", "execution.checkpointing.savepoint-dir"),
	}
}
