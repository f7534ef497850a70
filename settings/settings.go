// Package settings reads a runtime's Config from a properties or YAML file and
// the environment, under the names that Kafka Streams and Flink use. They are
// listed in docs/settings.md.
//
// Package kafkasettings makes a kafka.Config of them. It is apart so that a
// program on the embedded runtime links no Kafka client.
package settings

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/millrace-streams/millrace/internal/setting"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

// Settings are those of every runtime, and each Config takes the ones that apply
// to it. Printing them shows none.
type Settings struct{ set }

type set = setting.Set

// Load reads the file at path, as YAML if it ends in .yaml or .yml and otherwise
// as Java properties. An empty path is no file. The environment overrides the
// file: MILLRACE_STATE_DIR sets state.dir, and so on.
//
// All mistakes are reported together, and an unknown key with the nearest known
// one. No error holds a value.
func Load(path string) (Settings, error) {
	loaded, err := setting.Load(path, os.Environ())
	return Settings{loaded}, err
}

// OnKafka reports whether bootstrap.servers is set, for a program that can run
// on either runtime.
func (s Settings) OnKafka() bool { return len(setting.Of(s).Brokers) > 0 }

// Local returns the Config of the embedded runtime. What only code can give, such
// as OpenBucket and Logger, is left to the caller.
func (s Settings) Local() local.Config {
	v := setting.Of(s)
	return local.Config{
		Application: v.Application, StateDir: v.StateDir, Checkpoints: v.Checkpoints, KeepCheckpoints: v.KeepCheckpoints,
		CheckpointEvery: cmp.Or(v.CheckpointEvery, v.CommitEvery), // each checkpoint is a commit
		FromSavepoint:   v.FromSavepoint, ResumeAt: v.ResumeAt, DropUnclaimedState: v.DropUnclaimed,
		Backend: v.Backend, Partitions: v.Partitions, Workers: v.Workers,
		CacheBytes: v.CacheBytes, NoCache: v.NoCache, MemoryBytes: v.MemoryBytes,
		MaxAhead: v.MaxAhead, MaxLead: v.MaxLead, NoAlignment: v.NoAlignment,
		StallAfter: v.StallAfter, StopTimeout: v.StopTimeout,
	}
}

// Query returns the Config of the HTTP server, and fails if a file of its TLS
// settings cannot be used. Its Addr is empty if the settings name no address.
func (s Settings) Query() (query.Config, error) {
	v := setting.Of(s)
	cfg := query.Config{
		Addr: cmp.Or(v.Listen, v.Server), Token: v.Token, AdminToken: v.AdminToken,
		EncryptedElsewhere: v.ServerEncrypted, Insecure: v.Insecure, Hosts: v.Hosts, Savepoints: v.Savepoints,
	}
	scheme := "http://"
	if v.ServerCA != "" || v.ServerCertificate != "" {
		var err error
		if cfg.TLS, err = setting.TLS(v.ServerCA, v.ServerCertificate, v.ServerKey); err != nil {
			return query.Config{}, fmt.Errorf("settings: server.ssl: %w", err)
		}
		if scheme = "https://"; v.Mutual {
			cfg.TLS.ClientAuth, cfg.TLS.ClientCAs = tls.RequireAndVerifyClientCert, cfg.TLS.RootCAs
		}
	}
	// Otherwise the server works its URL out from where it listens.
	if v.Server != "" && v.Listen != "" && !strings.HasSuffix(v.Server, ":0") {
		cfg.URL = scheme + v.Server
	}
	return cfg, nil
}
