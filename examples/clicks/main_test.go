package main

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

func TestSessionsAreServedAndReported(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var inbox local.Inbox[click]
	var reported []session
	app, err := newApp(t.TempDir(), &inbox, func(_ context.Context, s session) error {
		reported = append(reported, s)
		return nil
	})
	check(err)
	server, err := query.Listen(app, query.Config{Addr: "127.0.0.1:0", Timeout: time.Minute})
	check(err)
	defer func() { check(server.Close()) }()
	client, err := query.NewClient(query.ClientConfig{URLs: []string{server.URL()}, Timeout: time.Minute, RetryFor: time.Minute})
	check(err)
	defer client.Close()

	noon := time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	ack, err := inbox.Send(t.Context(), click{"ana", noon}, click{"ana", noon.Add(gap)}, click{"ana", noon.Add(time.Minute)})
	check(err)
	done := make(chan error, 1)
	go func() { done <- app.Run(t.Context()) }()
	sent, err := ack.Position(t.Context())
	check(err)

	var served []int64
	reader := query.Windows(client, sessions).With(query.Options{AtLeast: []millrace.Position{sent}})
	for row, err := range reader.Find(t.Context(), "ana", time.Time{}, time.Time{}) {
		check(err)
		served = append(served, row.Value)
	}
	inbox.End()
	check(<-done)
	if !slices.Equal(served, []int64{2, 1}) || !slices.Equal(reported, []session{{"ana", gap, 2}, {"ana", 0, 1}}) {
		t.Errorf("served %v and reported %v", served, reported)
	}
}
