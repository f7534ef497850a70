package checkpoint

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestSecretsAreRemoved(t *testing.T) {
	for location, want := range map[string]string{
		"state/what?":                           "state/what?",
		"s3://bucket/a@b":                       "s3://bucket/a@b",
		"s3://bucket/job?sig=hunter2%2Bhunter3": "s3://bucket/job",
		"s3://bucket/job#hunter2":               "s3://bucket/job",
		"s3://me:hunter2@bucket/job":            "s3://bucket/job",
		"s3://me:hunter2/hunter3@bucket/job":    "s3://bucket/job",
		"s3://me:hunter2?hunter3@bucket/job":    "s3://...",
		"s3://b?endpoint=http://me:hunter2@h":   "s3://b",
	} {
		if got := Redact(location); got != want {
			t.Errorf("%s became %s, want %s", location, got, want)
		}
		cause := fmt.Errorf("open %q: GET https://host/x?signature=hunter4 failed", location)
		if err := Scrub(location, cause); strings.Contains(err.Error(), "hunter") || !errors.Is(err, cause) || errors.Unwrap(err) != nil {
			t.Errorf("%s gives the error: %v", location, err)
		}
	}
}

func TestMayHoldSecret(t *testing.T) {
	for location, want := range map[string]bool{
		"/a/path?token=x": false,
		"s3://bucket/a?region=eu-west-1&endpoint=https://host:9000&use_path_style=true": false,
		"s3://bucket/a?endpoint=https://ann:hunter2@host":                               true,
		"own://bucket/a?region=x&sig=hunter2":                                           true,
		"own://ann:hunter2@bucket/a":                                                    true,
		"own://bucket/a?%zz":                                                            true,
	} {
		if got := MayHoldSecret(location); got != want {
			t.Errorf("%s: got %v", location, got)
		}
	}
}
