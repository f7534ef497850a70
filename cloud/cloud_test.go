package cloud

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"gocloud.dev/blob/memblob"

	"github.com/millrace-streams/millrace"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onS3 returns a function that makes URLs in a new folder on the test server. It
// leaves the client no source of settings but the URL and a static key.
func onS3(t *testing.T) func(name string) string {
	endpoint := os.Getenv("MILLRACE_TEST_S3")
	if endpoint == "" && os.Getenv("MILLRACE_REQUIRE_S3") == "" {
		t.Skip("needs a server: scripts/seaweedfs go test ./cloud")
	}
	if u, err := url.Parse(endpoint); err != nil || u.Hostname() != "127.0.0.1" {
		t.Fatalf("MILLRACE_TEST_S3 is %q, not a server on 127.0.0.1; run the tests through scripts/seaweedfs", endpoint)
	}
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
	} {
		t.Setenv(name, value)
	}
	folder := rand.Text()
	return func(name string) string {
		return "s3://millrace/" + folder + "/" + name + "?region=us-east-1&use_path_style=true&endpoint=" + endpoint
	}
}

func open(t *testing.T, location string) millrace.Bucket {
	b, err := Open(t.Context(), location)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func TestParse(t *testing.T) {
	for location, want := range map[string]string{
		"s3://b":                     "s3://b?response_checksum_validation=when_required ",
		"gs://b/":                    "gs://b ",
		"azblob://b/x//y/?domain=d":  "azblob://b?domain=d x/y/",
		"gs://b/a%20b":               "gs://b a b/",
		"s3:///x":                    "malformed",
		"s3://me:hunter2/x@b":        "malformed",
		"s3://me:hunter2@b":          "a user or a password",
		"s3://b?prefix=x":            "in the path",
		"ftp://b/x?password=hunter2": `no storage "ftp"`,
	} {
		root, folder, err := parse(location)
		if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) || err == nil && root.String()+" "+folder != want {
			t.Errorf("%s gives %v, %q, %v; want %s", location, root, folder, err, want)
		}
	}
}

func TestBucketInMemory(t *testing.T) {
	b := bucket{memblob.OpenBucket(nil)}
	testBucket(t, b)
	must(t, b.Close())
}

func TestBucketOnS3(t *testing.T) {
	at := onS3(t)
	must(t, open(t, at("job2")).PutIfAbsent(t.Context(), "neighbour", []byte("x")))
	testBucket(t, open(t, at("job")))
}

func testBucket(t *testing.T, b millrace.Bucket) {
	ctx := t.Context()
	large := strings.Repeat("0123456789", partBytes/9) // two parts
	must(t, b.Put(ctx, "large", strings.NewReader(large)))
	must(t, b.Put(ctx, "empty", strings.NewReader("")))
	must(t, b.Put(ctx, "folder/inner", strings.NewReader("x")))
	must(t, b.PutIfAbsent(ctx, "once", []byte("first")))
	if err := b.PutIfAbsent(ctx, "once", []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second PutIfAbsent gives %v", err)
	}
	if err := b.Put(ctx, "broken", io.MultiReader(strings.NewReader("x"), iotest.ErrReader(fs.ErrClosed))); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a Put whose content fails gives %v", err)
	}
	for name, want := range map[string]string{"large": large, "empty": "", "once": "first"} {
		r, err := b.Get(ctx, name)
		must(t, err)
		got, err := io.ReadAll(r)
		if must(t, errors.Join(err, r.Close())); string(got) != want {
			t.Errorf("%s has %d bytes that are not the %d put", name, len(got), len(want))
		}
	}
	must(t, b.Delete(ctx, "large"))
	must(t, b.Delete(ctx, "large"))
	if _, err := b.Get(ctx, "large"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Get of a deleted object gives %v", err)
	}
	names, err := b.List(ctx)
	if slices.Sort(names); err != nil || !slices.Equal(names, []string{"empty", "once"}) {
		t.Errorf("List gives %q, %v", names, err)
	}
}

func TestMistakesOnS3(t *testing.T) {
	location := onS3(t)("job")
	_, err := Open(t.Context(), location+"&token=hunter2")
	if err == nil || !strings.Contains(err.Error(), "token") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("an unknown setting gives %v", err)
	}
	_, err = open(t, strings.Replace(location, "millrace", "missing", 1)).List(t.Context())
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "bucket's name") {
		t.Errorf("a missing bucket gives %v", err)
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	if _, err = open(t, location).List(t.Context()); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a wrong key gives %v", err)
	}
}
