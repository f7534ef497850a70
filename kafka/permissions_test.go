package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-streams/millrace/internal/kafkatest"
)

// The principal gets what docs/kafka.md lists, and nothing else.
func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	r := rigOn(t, kafkatest.NewReal)
	rows, out, cfg, user := r.compacted("86400000"), r.topic("out", 1), r.config(), r.Name("user")
	authority, err := os.ReadFile(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_CA"))
	r.Must(err)
	cfg.Brokers, cfg.TLS = strings.Split(kafkatest.Setting(t, "MILLRACE_TEST_KAFKA_TLS"), ","), &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.TLS.RootCAs.AppendCertsFromPEM(authority)
	login := scram.Auth{User: user, Pass: r.Name("password")}
	cfg.SASL = login.AsSha256Mechanism()
	altered, err := r.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: login.Pass}})
	r.Must(errors.Join(err, altered.Error()))

	docs, err := os.ReadFile("../docs/kafka.md")
	r.Must(err)
	granted := 0
	for resource, acl := range map[string]*kadm.ACLBuilder{
		"input topics":                          kadm.NewACLs().Topics(rows.Name).ResourcePatternType(kadm.ACLPatternLiteral),
		"output topics":                         kadm.NewACLs().Topics(out.Name).ResourcePatternType(kadm.ACLPatternLiteral),
		"topics that start with `APPLICATION-`": kadm.NewACLs().Topics(cfg.Application + "-").ResourcePatternType(kadm.ACLPatternPrefixed),
		"the group `APPLICATION`":               kadm.NewACLs().Groups(cfg.Application).ResourcePatternType(kadm.ACLPatternLiteral),
		"transactional ids that start with `APPLICATION-millrace-`": kadm.NewACLs().TransactionalIDs(cfg.Application + "-millrace-").ResourcePatternType(kadm.ACLPatternPrefixed),
	} {
		_, row, _ := strings.Cut(string(docs), "\n| "+resource+" |")
		row, _, _ = strings.Cut(row, "|")
		var operations []kadm.ACLOperation
		for name, operation := range map[string]kadm.ACLOperation{
			"Read": kadm.OpRead, "Write": kadm.OpWrite, "Create": kadm.OpCreate, "Delete": kadm.OpDelete, "Describe": kadm.OpDescribe, "DescribeConfigs": kadm.OpDescribeConfigs,
		} {
			if slices.Contains(strings.FieldsFunc(row, func(c rune) bool { return strings.ContainsRune(" ,;", c) }), name) {
				operations = append(operations, operation)
			}
		}
		_, err := r.Admin.CreateACLs(t.Context(), acl.Allow("User:"+user).Operations(operations...))
		r.Must(err)
		granted += len(operations)
	}
	r.Await("the permissions", func() bool {
		described, err := r.Admin.DescribeACLs(t.Context(), kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow("User:"+user).AllowHosts().Operations())
		return err == nil && len(described) > 0 && len(described[0].Described) == granted
	})

	// A shuffled table that may not read its input's settings is refused at any gap.
	cfg.Reshuffle = []string{rows.Name}
	r.send(rows, event{"a", 1, 0})
	r.sumUp(totalling(rows, out), cfg, out, map[string]int64{"all": 1})
	r.send(rows, event{"b", 500, present()}, event{"b", 10, present()})
	r.compactAway(rows, func(record *kgo.Record) bool { return record.Offset == 1 })
	r.sumUp(totalling(rows, out), cfg, out, map[string]int64{"all": 11})
	r.reset(cfg)
}
