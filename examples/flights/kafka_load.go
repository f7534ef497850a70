//go:build !embedded

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/local"
)

type loader struct {
	settings
	client         *kgo.Client
	stdout, stderr io.Writer
	created        []string
}

// load does the work of --load. It makes the outputs last, so that no instance can
// start on half the input, and if it fails it deletes the topics that it has made.
func load(ctx context.Context, client *kgo.Client, s settings, stdout, stderr io.Writer) (err error) {
	l := &loader{settings: s, client: client, stdout: stdout, stderr: stderr}
	defer func() {
		if err != nil && len(l.created) > 0 {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			deleted, deleteErr := kadm.NewClient(client).DeleteTopics(ctx, l.created...)
			err = errors.Join(err, deleteErr, deleted.Error())
		}
	}()
	if err := loadTopic(ctx, l, flightsTopic, source[Flight](s.flights, s.input)); err != nil {
		return err
	}
	if err := loadTopic(ctx, l, weatherTopic, source[Weather](s.weather, s.input)); err != nil {
		return err
	}
	for _, name := range []string{hourlyTopic.Name, lateTopic.Name, carriersTopic.Name} {
		if err := l.create(ctx, s.kafka.prefix()+name, 1); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintln(stdout, "Now start one or more instances, with --brokers and no --load.")
	return err
}

func (l *loader) create(ctx context.Context, topic string, partitions int) error {
	// Results are stamped with the times of their flights, which may be years ago.
	forever := map[string]*string{"retention.ms": new("-1")}
	_, err := kadm.NewClient(l.client).CreateTopic(ctx, int32(partitions), -1, forever, topic)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("topic %s exists, and loading it again would count its rows twice; leave --load out, or give another --application", topic)
	} else if err != nil {
		return fmt.Errorf("cannot create topic %s: %w", topic, err)
	}
	l.created = append(l.created, topic)
	return nil
}

// loadTopic gives each file a partition, in the file's order. Whether a flight is
// late depends on just that, so the results are those of the embedded runtime.
func loadTopic[T any](ctx context.Context, l *loader, topic millrace.Topic[string, T], from local.Source[T]) error {
	name := l.kafka.prefix() + topic.Name
	values, err := codec.Default[T]()
	if err != nil {
		return err
	}
	files, err := from.Partitions(ctx)
	if err != nil {
		return err
	}
	if err := l.create(ctx, name, len(files)); err != nil {
		return err
	}
	rows, sent := 0, kgo.AbortingFirstErrPromise(l.client)
	for partition, file := range files {
		err := eachRow(ctx, from, file, func(row local.Row[T]) error {
			var value []byte
			if row.Err == nil {
				value, row.Err = values.Append(nil, row.Value)
			}
			if row.Err != nil {
				return l.badRow(fmt.Errorf("%s, line %d: %w", file, row.Offset, row.Err))
			}
			rows++
			l.client.Produce(ctx, &kgo.Record{Topic: name, Partition: int32(partition), Key: []byte(topic.Key(row.Value)), Value: value}, sent.Promise())
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	if err := sent.Err(); err != nil {
		return fmt.Errorf("cannot write to topic %s: %w", name, err)
	}
	_, err = fmt.Fprintf(l.stdout, "Loaded %d rows into %s.\n", rows, name)
	return err
}

func (l *loader) badRow(err error) error {
	if !l.skipBadRows {
		return fmt.Errorf("%w; mend it, or give --skip-bad-rows", err)
	}
	fmt.Fprintln(l.stderr, "skipping", err)
	return nil
}

// eachRow is [local.Values] for one partition, with the places of its rows.
func eachRow[T any](ctx context.Context, source local.Source[T], partition string, visit func(local.Row[T]) error) (err error) {
	reader, err := source.Open(ctx, partition, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	rows := make([]local.Row[T], 256)
	for err == nil {
		var n int
		n, err = reader.Read(ctx, rows)
		for _, row := range rows[:n] {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
