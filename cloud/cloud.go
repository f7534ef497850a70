// Package cloud keeps checkpoints, savepoints and the files of sources and sinks in
// Amazon S3 and servers like it, Google Cloud Storage, and Azure Blob Storage. Only
// programs that import it link the clouds' clients.
//
//	local.Config{
//		StateDir:    "state",
//		Checkpoints: "s3://bucket/jobs/orders?region=eu-west-1",
//		OpenBucket:  cloud.Open,
//	}
package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// Open opens an s3://, gs:// or azblob:// URL. Its host is the bucket, which
// must exist, and its path is a folder in it. Credentials come from each
// cloud's usual environment variables, files and roles.
//
// The query holds the settings of [gocloud.dev/blob]. A server other than
// Amazon's usually needs ?endpoint=https://host:port&use_path_style=true.
func Open(ctx context.Context, location string) (millrace.Bucket, error) {
	root, folder, err := parse(location)
	if err != nil {
		return nil, err
	}
	b, err := blob.DefaultURLMux().OpenBucketURL(ctx, root)
	if err != nil {
		return nil, checkpoint.Scrub(location, err)
	}
	return bucket{blob.PrefixedBucket(b, folder)}, nil
}

// parse returns the URL of the bucket, and the prefix of the names in it. The
// drivers would ignore a path, and so put every job in one place.
func parse(location string) (root *url.URL, folder string, err error) {
	u, err := url.Parse(location)
	switch {
	case err != nil || u.Host == "" || u.Fragment != "":
		// The parser's error quotes the URL, secrets and all.
		return nil, "", errors.New("the URL is malformed; write it as s3://bucket/folder?setting=value")
	case u.Scheme != s3blob.Scheme && u.Scheme != gcsblob.Scheme && u.Scheme != azureblob.Scheme:
		return nil, "", fmt.Errorf("there is no storage %q; use s3, gs, azblob or file", u.Scheme)
	case u.User != nil:
		return nil, "", errors.New("the URL has a user or a password; give credentials through the cloud's environment variables or files")
	case u.Query().Has("prefix") || u.Query().Has("key"):
		return nil, "", errors.New("the URL has a prefix or key setting; name the folder in the path, as in s3://bucket/folder")
	}
	const validation = "response_checksum_validation"
	if query := u.Query(); u.Scheme == s3blob.Scheme && !query.Has(validation) {
		// Files have checksums of our own, and the client would write to standard
		// error about each one that lacks the server's.
		query.Set(validation, "when_required")
		u.RawQuery = query.Encode()
	}
	folder = strings.TrimPrefix(path.Clean("/"+u.Path)+"/", "/")
	u.Path, u.RawPath = "", ""
	return u, strings.TrimPrefix(folder, "/"), nil
}
