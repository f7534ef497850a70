//go:build !embedded

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/file"
)

// copyJob starts the names of the files that topics are copied to.
const copyJob = "copy"

// reportTopics copies the outputs to CSV files, and sums those up. The files in
// --out are replaced whole, so reading the topics again doubles nothing.
func reportTopics(ctx context.Context, s settings, temp string, stdout io.Writer) (err error) {
	parent := cmp.Or(s.out, temp)
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, ".copy-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := errors.Join(
		copyTopic[HourlyRow](ctx, s.kafka, hourlyTopic.Name, dir),
		copyTopic[Flight](ctx, s.kafka, lateTopic.Name, dir),
		copyTopic[CarrierRow](ctx, s.kafka, carriersTopic.Name, dir),
	); err != nil {
		return fmt.Errorf("the results cannot be read back: %w; try again with --results", err)
	}
	sum, err := summarize(ctx, results{dir, []string{copyJob}})
	if err != nil {
		return err
	}
	if sum.isEmpty() {
		_, err = fmt.Fprintln(stdout, "The topics hold no results.")
		return err
	}
	sum.unfinished = s.kafka.results
	where := "The results are in the topics " + s.kafka.prefix() + "{hourly,late,carriers}"
	if s.out == "" {
		where += ". Give --results --out DIR for them as files."
	} else {
		name := s.kafka.application + ".csv"
		where += " and in " + filepath.Join(s.out, "{hourly,late,carriers}", name)
		for _, topic := range []string{hourlyTopic.Name, lateTopic.Name, carriersTopic.Name} {
			if err := publish(filepath.Join(dir, topic), filepath.Join(s.out, topic, name)); err != nil {
				return err
			}
		}
	}
	_, err = fmt.Fprintf(stdout, "\n%v\n%s\n", sum, where)
	return err
}

// publish moves the one CSV file in a directory. An empty topic leaves none.
func publish(dir, to string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".csv" {
			return cmp.Or(os.MkdirAll(filepath.Dir(to), 0o750), os.Rename(filepath.Join(dir, entry.Name()), to))
		}
	}
	return err
}

func copyTopic[T any](ctx context.Context, k kafkaSettings, topic, dir string) (err error) {
	values, err := codec.Default[T]()
	if err != nil {
		return err
	}
	sink := file.CSVSink[T](filepath.Join(dir, topic))
	w, err := sink.Open(ctx, copyJob, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := eachCommitted(ctx, k.brokers, k.prefix()+topic, func(value []byte) error {
		row, err := values.Decode(value)
		if err == nil {
			_, err = w.Write(ctx, []T{row})
		}
		return err
	}); err != nil {
		return err
	}
	receipt, err := w.Prepare(ctx, 1)
	if err != nil || receipt == "" {
		return err
	}
	return sink.Commit(ctx, []string{receipt})
}

// eachCommitted reads a topic up to its present end, which is often the marker of
// a commit. So it waits for the transactions that are open now.
func eachCommitted(ctx context.Context, brokers []string, topic string, visit func(value []byte) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return fmt.Errorf("topic %s: %w", topic, err)
	}
	left := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			left[partition] = end.Offset
		}
	}
	for len(left) > 0 {
		// A dead instance's transaction times out in a minute.
		poll, cancel := context.WithTimeout(ctx, 90*time.Second)
		fetches := client.PollFetches(poll)
		if cancel(); fetches.Err() != nil {
			return fmt.Errorf("topic %s: %w", topic, fetches.Err())
		}
		for r := range fetches.RecordsAll() {
			if r.Offset < left[r.Partition] && !r.Attrs.IsControl() {
				if err := visit(r.Value); err != nil {
					return fmt.Errorf("topic %s, partition %d, offset %d: %w", topic, r.Partition, r.Offset, err)
				}
			}
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		}
	}
	return nil
}
