package setting

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-streams/millrace"
)

func load(t *testing.T, name, content string, environ ...string) (Set, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, environ)
}

func TestEverySourceSaysTheSame(t *testing.T) {
	want := Values{
		Brokers: []string{"a:1", "b:2"}, Backend: millrace.LSM, Checkpoints: "/c", Storage: "filesystem", NoCache: true,
		CommitEvery: 250 * time.Millisecond, MemoryBytes: 64 << 20, AtLeastOnce: true, Token: "0123",
		Protocol: "sasl_ssl", Mechanism: "plain", Username: "ann", Password: `p"${x}`,
	}
	for name, source := range map[string]struct {
		content string
		environ []string
	}{
		"a.properties": {content: "\ufeff" + `# Kafka Streams' and Flink 1's names
bootstrap.servers=a:1, b:2
state.backend = rocksdb
state.checkpoints.dir: /c
state.checkpoint-storage=filesystem
cache.max.bytes.buffering=0
commit.interval.ms=250
taskmanager.memory.managed.size=64m
processing.guarantee=at_least_once
replication.factor=-1
server.token=0123
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  username='ann' password="p\\"${x}";
`},
		"a.yaml": {content: `# Flink 2's
bootstrap.servers: [a:1, "b:2"]
state:
  backend: {type: rocksdb}
  dir:
  memory.size: 64 MiB
execution.checkpointing:
  dir: /c
  storage: filesystem
  mode: AT_LEAST_ONCE
statestore.cache.max.bytes: 0
commit.interval.ms: 0.25s
server:
  token: 0123
security.protocol: sasl_ssl
sasl:
  mechanism: plain
  username: ann
  password: >
    p"${x}
`},
		"overridden.yml": {"state.backend: hashmap\nstatestore.cache.max.bytes: 5", []string{
			"MILLRACE_BOOTSTRAP_SERVERS=a:1,b:2", "MILLRACE_STATE_BACKEND_TYPE=lsm", "MILLRACE_STATE_CHECKPOINTS_DIR=/c",
			"MILLRACE_STATE_CHECKPOINT_STORAGE=filesystem", "MILLRACE_STATESTORE_CACHE_MAX_BYTES=0", "MILLRACE_COMMIT_INTERVAL_MS=250",
			"MILLRACE_STATE_MEMORY_SIZE=67108864", "MILLRACE_PROCESSING_GUARANTEE=at_least_once", "MILLRACE_SERVER_TOKEN=0123",
			"MILLRACE_SECURITY_PROTOCOL=SASL_SSL", "MILLRACE_SASL_MECHANISM=PLAIN", "MILLRACE_SASL_USERNAME=ann",
			`MILLRACE_SASL_PASSWORD=p"${x}`, "MILLRACE_SERVICE_HOST=not ours", "MILLRACE_STATE_DIR=",
		}},
	} {
		set, err := load(t, name, source.content, source.environ...)
		if got := Of(set); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		if printed := fmt.Sprintf("%v %+v %#v", set, set, set); strings.Contains(printed, "${x}") {
			t.Errorf("%s prints as %s", name, printed)
		}
	}
	for _, empty := range []string{"", "# nothing\n"} {
		if _, err := load(t, "empty.yaml", empty); err != nil {
			t.Errorf("%q: %v", empty, err)
		}
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	for _, c := range []struct{ name, content, env, want string }{
		{"p", "bootstrap.server=hunter2", "", `"bootstrap.server" is unknown; the nearest known key is bootstrap.servers`},
		{"p", "consumer.session.timeout.ms=1", "", "nearest known key is session.timeout.ms"},
		{"p", "backend=lsm", "", `"backend" is unknown; the nearest known key is state.backend`},
		{"p", "state.dir=x\nhunter2==\n", "", "a setting after state.dir is unknown"},
		{"p", "my.hunter2.jwt\n", "", "the first setting is unknown"},
		{"p", "", "MILLRACE_STATE_DIRS=hunter2", "nearest known variable is MILLRACE_STATE_DIR"},
		{"p", "state.backend=hunter2", "", "state.backend has a value that it cannot take; use one of auto, hashmap, lsm, memory, rocksdb"},
		{"p", "", "MILLRACE_NUM_STANDBY_REPLICAS=hunter2", "the environment: MILLRACE_NUM_STANDBY_REPLICAS has"},
		{"p", "state.memory.size=99999999999tb", "", "a size such as"},
		{"p", "commit.interval.ms=-5", "", "above zero"},
		{"p", "application.server=http://u:hunter2@h:80", "", "host:port"},
		{"p", "sasl.jaas.config=Module required password=\"hunter2\";", "", "username="},
		{"p", "state.backend=lsm\nstate.backend.type=hashmap", "", "one setting, with two values"},
		{"p", "state.checkpoint-storage=filesystem", "", "set state.checkpoints.dir"},
		{"p", "sasl.password=hunter2", "", "would not be used"},
		{"p", "ssl.ca.location=ca.pem", "", "would not be encrypted"},
		{"p", "a.b=1\nsasl.password=hunter2\\uZZ", "", "line 2 is not in Java's"},
		{"y.yaml", "sasl.password: \"hunter2\nx: [", "", "is not valid YAML"},
		{"y.yaml", "sasl.password: hunter2\nsasl.password: hunter2", "", "line 2 is not valid YAML, or repeats"},
		{"y.yaml", "sasl.password: *hunter2", "", "line 1 is not a key with a value"},
		{"y.yaml", "hunter2", "", "line 1 is not a key with a value"},
	} {
		_, err := load(t, c.name, c.content, c.env)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q %q: got %v, want %q", c.content, c.env, err, c.want)
		}
	}
	if _, err := load(t, "p", "state.dri=1\nnum.stream.threads=x"); err == nil || strings.Count(err.Error(), "settings: ") != 2 {
		t.Errorf("two mistakes gave %v", err)
	}
	if _, err := TLS("", "-----BEGIN hunter2", ""); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a key in place of a path gave %v", err)
	}
}

func TestEncodings(t *testing.T) {
	for _, name := range []string{"a.properties", "a.yaml"} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("state.dir: zürich\r\n")
		if set, err := load(t, name, wide); err != nil || Of(set).StateDir != "zürich" {
			t.Errorf("%s in UTF-16 gives %q, %v", name, Of(set).StateDir, err)
		}
		if _, err := load(t, name, "state.dir: z\xfcrich\n"); err == nil || !strings.Contains(err.Error(), "not in UTF-8") {
			t.Errorf("%s in Latin-1 gives the error %v", name, err)
		}
	}
}

func TestSettingsPageListsEveryKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed, want []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`[a-z].*?) \\|").FindAllStringSubmatch(string(page), -1) {
		listed = append(listed, row[1])
	}
	for _, k := range keys(new(Values)) {
		want = append(want, "`"+strings.Join(k.Names, "`, `")+"`")
	}
	if !slices.Equal(listed, want) {
		t.Errorf("the page lists\n%s\nand should list\n%s", strings.Join(listed, "\n"), strings.Join(want, "\n"))
	}
}
