package registry_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/codec/registry"
)

var schema = sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"integer"}`}

func numbers(config registry.Config) codec.Codec[int] {
	return jsonschema.New[int](jsonschema.Options{Registry: registry.New(config), Subject: "n", Schema: schema.Schema})
}

// stopsTheJob checks that reading and writing fail, and not as a bad record does.
func stopsTheJob(t *testing.T, c codec.Codec[int], message string) {
	t.Helper()
	_, writeErr := c.Append(nil, 7)
	_, readErr := c.Decode([]byte("\x00\x00\x00\x00\x017"))
	for _, err := range []error{writeErr, readErr} {
		if fake.WantError(t, err, message); !errors.Is(err, codec.ErrUnavailable) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%v must be ErrUnavailable, and keep the password to itself", err)
		}
	}
}

func works(t *testing.T, c codec.Codec[int]) {
	t.Helper()
	data, writeErr := c.Append(nil, 7)
	if n, err := c.Decode(data); n != 7 {
		t.Errorf("got %d, %v, %v", n, writeErr, err)
	}
}

func TestSchemasAreAskedForOnce(t *testing.T) {
	r := fake.New(t)
	c := numbers(r.Config())
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { works(t, c) })
	}
	group.Wait()
	r.Status.Store(http.StatusInternalServerError)
	if works(t, c); r.Requests.Load() != 2 {
		t.Errorf("%d requests, want one to register and one to fetch", r.Requests.Load())
	}
}

func TestLimits(t *testing.T) {
	r := fake.New(t)
	r.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/0") {
			fmt.Fprint(w, strings.Repeat(" ", 16<<20))
		}
		fmt.Fprint(w, `{"schemaType":"JSON","schema":"{}"}`)
		return true
	})
	c := numbers(r.Config())
	readIDs := func(n int) (requests int64) {
		for id := 1; id <= n; id++ {
			fake.Must(c.Decode([]byte{0, 0, 0, byte(id >> 8), byte(id), '7'}))
		}
		return r.Requests.Swap(0)
	}
	if got := []int64{readIDs(1000), readIDs(1001), readIDs(1001)}; got[0] != 1000 || got[1] != 1 || got[2] == 0 {
		t.Errorf("%v requests, which does not fit a cache of 1,000 schemas", got)
	}
	_, err := c.Decode([]byte("\x00\x00\x00\x00\x007"))
	fake.WantError(t, err, "too large")
}

func TestFailuresOfTheRegistryStopTheJobAndAreNotRemembered(t *testing.T) {
	r := fake.New(t)
	c := numbers(r.Config())
	for status, message := range map[int64]string{
		http.StatusServiceUnavailable: "is up", http.StatusTooManyRequests: "is up", http.StatusOK: "is up",
		http.StatusUnauthorized: "Username", http.StatusNotFound: "that of a schema registry", http.StatusConflict: "compatible",
	} {
		r.Status.Store(status)
		stopsTheJob(t, c, message)
	}
	r.Status.Store(0)
	works(t, c)
}

func TestOtherServers(t *testing.T) {
	for message, handler := range map[string]http.HandlerFunc{
		"holds no schema": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		"EOF":             func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		address := strings.Replace(server.URL, "//", "//user:secret@", 1)
		stopsTheJob(t, numbers(registry.Config{URLs: []string{address}, RetryFor: time.Nanosecond}), message)

		if message == "EOF" {
			works(t, numbers(registry.Config{URLs: []string{address, fake.New(t).URL()}}))
		}
	}
}

func TestTheNextURLIsAsked(t *testing.T) {
	for _, status := range []int64{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusNotFound, http.StatusOK} {
		sick, well := fake.New(t), fake.New(t)
		sick.Status.Store(status)
		config := sick.Config()
		config.URLs = append(config.URLs, well.URL())
		if works(t, numbers(config)); sick.Requests.Load() != 1 {
			t.Errorf("the URL that answers %d was asked %d times", status, sick.Requests.Load())
		}
	}
}

func TestEncryptedFieldsAreNotTakenForValues(t *testing.T) {
	r := fake.New(t)
	encrypted := schema
	encrypted.SchemaRuleSet = &sr.SchemaRuleSet{DomainRules: []sr.SchemaRule{{Name: "pii", Type: "ENCRYPT", Mode: sr.SchemaRuleModeWriteRead}}}
	_, err := numbers(r.Config()).Decode(r.Record("n", encrypted, '7'))
	fake.WantError(t, err, `rule "pii" encrypts`)
}

func TestAShortOutageIsWaitedOut(t *testing.T) {
	r := fake.New(t)
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := r.Requests.Load()%3 != 0
		if down {
			w.WriteHeader(http.StatusBadGateway)
		}
		return down
	})
	config := r.Config()
	config.RetryFor = time.Hour
	works(t, numbers(config))
}

func TestTheWrongRegistryStopsTheJob(t *testing.T) {
	record := fake.Must(numbers(fake.New(t).Config()).Append(nil, 7))
	_, err := numbers(fake.New(t).Config()).Decode(record)
	if fake.WantError(t, err, "the same registry", "UnknownIDsAreBadRecords"); !errors.Is(err, codec.ErrUnavailable) {
		t.Errorf("a failure policy could skip %v", err)
	}
}

func TestBadRecords(t *testing.T) {
	config := fake.New(t).Config()
	config.UnknownIDsAreBadRecords = true
	c := numbers(config)
	for record, message := range map[string]string{"": "zero byte", "12345": "zero byte", "\x00\x00\x00\x00\x017": "schema 1, which the registry"} {
		_, err := c.Decode([]byte(record))
		if fake.WantError(t, err, message); errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("%v would stop the job for good", err)
		}
	}
	works(t, c) // schema 1 has appeared
}

func TestNoRegister(t *testing.T) {
	r := fake.New(t)
	config := r.Config()
	config.NoRegister = true
	c := numbers(config)
	_, err := c.Append(nil, 7)
	if fake.WantError(t, err, "register the schema"); r.SubjectExists("n") {
		t.Error("it registered")
	}
	r.Record("n", schema)
	works(t, c)
}

func TestTLSAndPassword(t *testing.T) {
	server := httptest.NewUnstartedServer(srfake.NewRegistry(srfake.WithAuth("Basic dXNlcjpzZWNyZXQ=")).Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	config := registry.Config{URLs: []string{server.URL}, Username: "user", Password: "secret?", RetryFor: time.Hour}
	stopsTheJob(t, numbers(config), "authority of its certificate")
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	config.TLS.RootCAs.AddCert(server.Certificate())
	stopsTheJob(t, numbers(config), "Username and Password")
	config.Password = "secret"
	works(t, numbers(config))
}

func TestMistakenConfigs(t *testing.T) {
	address := fake.New(t).URL()
	for _, config := range []registry.Config{
		{}, {URLs: []string{"user:secret@" + strings.TrimPrefix(address, "http://")}}, {URLs: []string{address + "," + address}},
		{URLs: []string{address}, TLS: new(tls.Config)}, {URLs: []string{address}, RetryFor: -1},
	} {
		fake.WantError(t, codec.Check(numbers(config)), "registry.Config.")
		stopsTheJob(t, numbers(config), "registry.Config.")
	}
	fake.WantError(t, codec.Check(jsonschema.New[int](jsonschema.Options{Registry: new(registry.Client)})), "registry.New")
}

func TestOtherProgramsLinkNoneOfIt(t *testing.T) {
	const module = "github.com/millrace-streams/millrace"
	linked := fake.Must(exec.CommandContext(t.Context(), "go", "list", "-deps", module+"/local", module+"/file", module+"/millracetest").Output())
	for path := range strings.FieldsSeq(string(linked)) {
		if strings.HasPrefix(path, module+"/codec/") || strings.HasPrefix(path, "github.com/twmb/") {
			t.Errorf("they link %s", path)
		}
	}
}
