//go:build !embedded

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka"
)

// onKafka does the work of --brokers. temp is a directory if there is no --out.
func onKafka(ctx context.Context, s settings, temp string, stdout, stderr io.Writer) error {
	c := s.config
	app, err := kafka.New(s.topology(), kafka.Config{
		Brokers: s.kafka.brokers, Application: s.kafka.application, SessionTimeout: s.kafka.sessionTimeout,
		Bounded: !s.kafka.follow, Linger: s.listen != "",
		StateDir: cmp.Or(c.StateDir, filepath.Join(temp, "state")), Backend: c.Backend, Partitions: c.Partitions,
		CacheBytes: c.CacheBytes, NoCache: c.NoCache,
		CheckpointEvery: c.CheckpointEvery, Checkpoints: c.Checkpoints, OpenBucket: c.OpenBucket,
	})
	if err != nil {
		return err
	}
	client, err := connect(ctx, s.kafka.brokers)
	if err != nil {
		return err
	}
	defer client.Close()
	if s.kafka.load {
		return load(ctx, client, s, stdout, stderr)
	}
	if err := awaitLoaded(ctx, client, s.kafka); err != nil {
		return err
	}
	if s.kafka.results {
		return reportTopics(ctx, s, temp, stdout)
	}

	// With --listen, Run goes on after the job has finished, to answer queries.
	running, stop := context.WithCancel(ctx)
	defer stop()
	var runErr error
	done := make(chan struct{})
	started := false
	err = serve(ctx, app, s, s.out != "", stdout, func() (ended bool, _ error) {
		started = true
		go func() {
			defer close(done)
			runErr = app.Run(running)
		}()
		followProgress(app, done, stderr)
		if !app.Stats().Finished {
			return false, nil
		}
		return true, reportTopics(ctx, s, temp, stdout)
	})
	if stop(); started {
		<-done
	}
	if err = errors.Join(runErr, err); err == nil && !app.Stats().Finished {
		fmt.Fprintln(stdout, "Stopped, with the state saved in Kafka. Run the same command again to resume, or give --results for those so far.")
	}
	return err
}

// followProgress returns once app has finished, or done is closed.
func followProgress(app *kafka.App, done <-chan struct{}, w io.Writer) {
	_ = withProgress(w, func() error {
		for tick := time.Tick(50 * time.Millisecond); !app.Stats().Finished; {
			select {
			case <-tick:
			case <-done:
				return nil
			}
		}
		return nil
	}, func() string {
		s := app.Stats()
		return fmt.Sprintf("read %d  written %d  late %d  tasks %d  commits %d", s.Read, s.Written, s.Late, s.Active, s.Commits)
	})
}

func connect(ctx context.Context, brokers []string) (*kgo.Client, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RecordDeliveryTimeout(time.Minute))
	if err != nil {
		return nil, fmt.Errorf("--brokers: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker answers: %w; check --brokers, or start one with scripts/kafka up", err)
	}
	return client, nil
}

// awaitLoaded looks for the topic that a load makes last, and gives the brokers a
// moment to hear of it.
func awaitLoaded(ctx context.Context, client *kgo.Client, k kafkaSettings) error {
	last := k.prefix() + carriersTopic.Name
	for range 10 {
		topics, err := kadm.NewClient(client).ListTopics(ctx, last)
		if err != nil || topics.Has(last) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	return fmt.Errorf("the input of application %q has not been loaded; run this with --load first, and let it finish", k.application)
}
