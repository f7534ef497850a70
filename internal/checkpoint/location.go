package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
)

// OpenStorage returns the Storage at a path or a URL, to be released after use. It
// needs open only for a URL other than file://.
func OpenStorage[B Bucket](ctx context.Context, location string, open func(ctx context.Context, url string) (B, error)) (_ Storage, release func() error, _ error) {
	if open == nil || !IsBucket(location) {
		storage, err := At(location)
		return storage, func() error { return nil }, err
	}
	r := &remote{url: Redact(location), secrets: secretsOf(location)}
	bucket, err := open(ctx, location)
	if err != nil {
		return nil, nil, fmt.Errorf("open %s: %w", r.url, r.secrets.scrub(err))
	}
	r.bucket = bucket
	return r, func() error { return r.secrets.scrub(bucket.Close()) }, nil
}

// IsBucket reports whether a location is neither a path nor a file:// URL.
func IsBucket(location string) bool {
	scheme, _, isURL := strings.Cut(location, "://")
	return isURL && !strings.EqualFold(scheme, "file")
}

// At returns the Storage at a path or a file:// URL.
func At(location string) (Storage, error) {
	switch {
	case location == "":
		return nil, errors.New("the location is empty; name a directory")
	case IsBucket(location):
		return nil, fmt.Errorf("%s is not a directory; for s3://, gs:// and azblob://, import github.com/millrace-streams/millrace/cloud and set OpenBucket to cloud.Open", Redact(location))
	case !strings.Contains(location, "://"):
		return Dir(location), nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Host != "" && u.Host != "localhost" || u.Path == "" || strings.ContainsAny(location, "?#") {
		return nil, fmt.Errorf("%s is not a location that can be opened; use a path, or file:///an/absolute/path with no ? or #", Redact(location))
	}
	return Dir(filepath.FromSlash(u.Path)), nil
}

// Absolute makes a location mean the same from any working directory.
func Absolute(location string) string {
	if path, err := filepath.Abs(location); err == nil && location != "" && !strings.Contains(location, "://") {
		return path
	}
	return location
}

// Within returns the location of a name beneath another location.
func Within(location, name string) string {
	if !strings.Contains(location, "://") {
		return filepath.Join(location, name)
	}
	base, settings, has := strings.Cut(location, "?")
	if location = strings.TrimSuffix(base, "/") + "/" + name; has {
		return location + "?" + settings
	}
	return location
}
