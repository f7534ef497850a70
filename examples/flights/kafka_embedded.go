//go:build embedded

package main

import (
	"context"
	"errors"
	"io"
)

func onKafka(context.Context, settings, string, io.Writer, io.Writer) error {
	return errors.New("this build has no Kafka client; build it without the tag embedded")
}
