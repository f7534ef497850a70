//go:build bench

package brokered

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// bare is the client alone. It copies each record to the output, and commits the
// copies with the offsets as often as the engines do.
func bare(ctx context.Context, job trial.Job) error {
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(strings.Split(job.Brokers, ",")...),
		kgo.TransactionalID(job.Application), kgo.ConsumerGroup(job.Application), kgo.ConsumeTopics(job.Input, job.Table),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(100_000))
	if err != nil {
		return err
	}
	defer session.Close()
	for err == nil {
		err = transact(ctx, session, job.Application)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func transact(ctx context.Context, session *kgo.GroupTransactSession, output string) error {
	if err := session.Begin(); err != nil {
		return err
	}
	polling, cancel := context.WithTimeout(ctx, trial.CommitEvery)
	defer cancel()
	produced := kgo.AbortingFirstErrPromise(session.Client())
	for polling.Err() == nil {
		fetches := session.PollRecords(polling, 5000)
		if err := fetches.Err(); err != nil && polling.Err() == nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			session.Produce(ctx, &kgo.Record{Topic: output, Key: r.Key, Value: r.Value}, produced.Promise())
		}
	}
	if err := errors.Join(session.Client().Flush(ctx), produced.Err()); err != nil {
		return err
	}
	committed, err := session.End(ctx, kgo.TryCommit)
	if err == nil && !committed {
		return errors.New("a transaction was aborted")
	}
	return err
}
