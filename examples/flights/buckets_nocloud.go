//go:build nocloud || embedded

package main

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace"
)

func openBucket(context.Context, string) (millrace.Bucket, error) {
	return nil, errors.New("this build has no cloud clients; build it without the tags nocloud and embedded")
}
