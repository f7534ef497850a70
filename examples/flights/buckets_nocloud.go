//go:build nocloud

package main

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace"
)

func openBucket(context.Context, string) (millrace.Bucket, error) {
	return nil, errors.New("this build has no cloud clients; build it without -tags nocloud")
}
