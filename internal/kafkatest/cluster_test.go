package kafkatest

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAFullFetchFromTheFakeHidesAbortedRecords(t *testing.T) {
	c := NewFake(t)
	topic := c.Topic("topic", 1)
	producer := c.Client(kgo.TransactionalID("producer"), kgo.DefaultProduceTopic(topic))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		c.Must(producer.BeginTransaction())
		for range 3 {
			c.Must(producer.ProduceSync(t.Context(), kgo.StringRecord("value")).FirstErr())
		}
		c.Must(producer.EndTransaction(t.Context(), commit))
	}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	consumer := c.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(100))
	fetches := consumer.PollRecords(ctx, 1)
	c.Must(fetches.Err())
	if first := fetches.Records()[0].Offset; first != 4 {
		t.Errorf("the first record is at offset %d, want the one after the abort's marker", first)
	}
}
