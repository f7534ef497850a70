package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/query"
)

func TestListenServesOnceTheInputHasEnded(t *testing.T) {
	out := t.TempDir()
	t.Setenv("MILLRACE_SERVER_TOKEN", "s3cret") // the millrace command reads the same
	// The second run finds the job finished, and must serve its stores all the same.
	for range 2 {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		printed, stdout := io.Pipe()
		done := make(chan error, 1)
		go func() {
			done <- run(ctx, []string{"--listen", "127.0.0.1:0", "--out", out}, stdout, io.Discard)
			_ = stdout.Close()
		}()
		var url string
		for lines := bufio.NewScanner(printed); url == "" && lines.Scan(); {
			if rest, ok := strings.CutPrefix(lines.Text(), "Still serving "); ok {
				url, _, _ = strings.Cut(rest, " ")
			}
		}
		client, err := query.NewClient(query.ClientConfig{URLs: []string{url}, Token: "s3cret"})
		if err != nil {
			t.Fatal(err, <-done)
		}
		byColumn := millrace.Store[string, map[string]int64]{Name: carriersStore.Name}
		total, err := query.KeyValue(client, byColumn).Get(ctx, "ALDER")
		if got := total.Value.Value; err != nil || got["flights"] != 2161 || got["delay_min"] != 31677 {
			t.Errorf("the carrier's total is %v, with the error %v", got, err)
		}
		client.Close()
		stranger := must(query.NewClient(query.ClientConfig{URLs: []string{url}}))
		if _, err := query.Stores(ctx, stranger); !errors.Is(err, query.ErrDenied) {
			t.Errorf("with no token, the error is %v", err)
		}
		stranger.Close()
		interrupt()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}
