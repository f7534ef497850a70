package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

// onKafka goes on from the savepoint, up to the ends of the topics.
func onKafka(ctx context.Context, brokers []string, dir string) (written int64, err error) {
	app, err := kafka.New(topology(), kafka.Config{
		Brokers:       brokers,
		Application:   "pricing",
		StateDir:      filepath.Join(dir, "kafka-state"),
		FromSavepoint: filepath.Join(dir, "savepoint"),
		ResumeAt:      map[string]millrace.Resume{orders.Name: millrace.FromStart, rates.Name: millrace.FromStart},
		Bounded:       true, // a service leaves this out, and runs until ctx ends
	})
	if err != nil {
		return 0, err
	}
	if err := app.Run(ctx); err != nil {
		return 0, err
	}
	return app.Stats().Written, nil
}

// demonstrate plays the other programs on the cluster, with a plain client: it
// makes the topics, sends two orders and a rate, and prints the bills.
func demonstrate(ctx context.Context, out io.Writer, brokers []string, dir string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, name := range []string{orders.Name, rates.Name, bills.Name} {
		if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, -1, nil, name); err != nil {
			return fmt.Errorf("making topic %q, which must be new: %w", name, err)
		}
	}
	err = client.ProduceSync(ctx,
		&kgo.Record{Topic: orders.Name, Value: []byte(`{"At":"2025-03-03T10:30:00Z","ID":"o4","Currency":"USD","Cents":2000}`)},
		&kgo.Record{Topic: orders.Name, Value: []byte(`{"At":"2025-03-03T11:30:00Z","ID":"o5","Currency":"USD","Cents":2000}`)},
		&kgo.Record{Topic: rates.Name, Value: []byte(`{"At":"2025-03-03T11:00:00Z","Currency":"USD","Euros":0.85}`)},
	).FirstErr()
	if err != nil {
		return err
	}

	left, err := onKafka(ctx, brokers, dir)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client.AddConsumeTopics(bills.Name)
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			var b bill
			if err := json.Unmarshal(r.Value, &b); err != nil {
				return err
			}
			fmt.Fprintln(out, "kafka:", b)
			left--
		}
	}
	return nil
}
