//go:build bench

package brokered

import (
	"context"
	"encoding/binary"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/local"
)

// Readers read their input once, as an embedded job does, and answer with its digest.
var Readers = map[string]generated.Workload{"source": {Run: source}, "bare-source": {Run: bareSource}}

func source(ctx context.Context, job trial.Job) (trial.Result, error) {
	input, output := millrace.Topic[string, int64]{Name: job.Input}, millrace.Topic[string, int64]{Name: "output"}
	t := millrace.NewTopology()
	millrace.Read(t, input).Write(output)
	from := kafkaio.Source(kafkaio.Config{Brokers: strings.Split(job.Brokers, ",")}, input, kafkaio.SourceOptions{End: millrace.FromEnd})
	sink := &generated.Sink[millrace.Record[string, int64]]{Hash: func(r *millrace.Record[string, int64]) int64 {
		return trial.Hash(trial.Text(r.Key), r.Value.Value, 0, 0)
	}}
	return generated.Run(ctx, job, t, sink, local.FromRecords(input, from), local.ToRecords(output, sink))
}

// bareSource is the client alone, which looks at each record where it lies.
func bareSource(ctx context.Context, job trial.Job) (result trial.Result, _ error) {
	start := time.Now()
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(job.Brokers, ",")...), kgo.ConsumeTopics(job.Input), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return result, err
	}
	defer client.Close()
	for result.Rows < job.Records {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return result, err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			result.Add(trial.Hash(trial.Text(string(r.Key)), int64(binary.BigEndian.Uint64(r.Value)), 0, 0))
		})
	}
	result.Read, result.Seconds = result.Rows, time.Since(start).Seconds()
	return result, nil
}
