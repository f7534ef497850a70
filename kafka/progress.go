package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// followProgress keeps the progress log up to date until ctx ends, and calls wake at each change.
func followProgress(ctx context.Context, l *progress.Log, cfg *admin.Config, wake func()) error {
	client, err := cfg.NewConsumer(kgo.FetchMaxWait(2 * time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	admin.Consume(client, l.Partition, kgo.NewOffset().AtStart())
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := cfg.Explain("read topic "+l.Partition.Topic, fetches.Err()); err != nil && (!admin.IsRetriable(err) || admin.IsOutOfRange(err)) {
			return err
		}
		if err := l.Apply(fetches.RecordsAll()); err != nil {
			return err
		}
		wake()
	}
}

// catchUpProgress returns once the progress log has all that its topic has now, up to
// the offset that spec names.
func catchUpProgress(ctx context.Context, l *progress.Log, c *admin.Cluster, spec admin.OffsetSpec) error {
	ends, err := c.AwaitOffsets(ctx, spec, l.Partition)
	if err != nil {
		return err
	}
	position, moved := int64(-1), time.Now()
	return l.Await(ctx, func() bool {
		if next := l.Next(); next > position {
			position, moved = next, time.Now()
		} else if time.Since(moved) >= admin.StallProbe {
			starts, _ := c.Offsets(ctx, admin.LogStart, l.Partition) // It may have been emptied.
			position, moved = c.SkipEmpty(ctx, l.Partition, max(position, starts[l.Partition])), time.Now()
		}
		return position >= ends[l.Partition]
	})
}

func (r *run) catchUpProgress(ctx context.Context, spec admin.OffsetSpec) error {
	return catchUpProgress(ctx, r.progressLog, r.cluster, spec)
}

// writeDocument adds one to the open transaction.
func (s *session) writeDocument(key string, v any) {
	s.producer.WriteProgress(s.progressLog.Partition, key, progress.EncodeDocument(v))
}

// startOver is the remedy where state and positions no longer agree.
const startOver = "start a new Application from a savepoint, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"

// headKey is that of the first two records of the progress topic. While the second
// is there, nothing else has been deleted from it.
const headKey = "head"

// writeAtOnce puts a document in the progress topic outside any transaction, so
// that it outlasts a session that fails.
func (s *session) writeAtOnce(ctx context.Context, key string, v any) error {
	record := &kgo.Record{Topic: s.progressLog.Partition.Topic, Key: []byte(key), Value: progress.EncodeDocument(v)}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.client.SetupTimeout())
	defer cancel()
	return s.cfg.client.Explain("write to topic "+record.Topic, s.cluster.Raw.ProduceSync(ctx, record).FirstErr())
}

func (s *session) writeHead(ctx context.Context) error {
	if s.hasHead() {
		return nil
	}
	return admin.MostSevere(s.writeAtOnce(ctx, headKey, true), s.writeAtOnce(ctx, headKey, true))
}

func (s *session) hasHead() bool {
	has, _ := progress.Document[bool](s.progressLog, headKey)
	return *has
}

// compactionMovesStart reports whether the brokers have been seen to move the start
// of a partition when they compact it. Apache Kafka moves it only when it deletes.
func (s *session) compactionMovesStart(ctx context.Context) (bool, error) {
	starts, err := s.cluster.AwaitOffsets(ctx, admin.LogStart, s.progressLog.Partition)
	return starts[s.progressLog.Partition] > 0 && s.hasHead(), err
}

// readProgress brings the progress log up to date as far as it can before the session has
// a producer, which is what ends a transaction that its last run left open. The
// tasks go by what the progress log has at its true end.
func (s *session) readProgress(ctx context.Context) error {
	l := s.progressLog
	topics, err := s.cluster.DescribeExpected(ctx, l.Partition.Topic)
	if err != nil {
		return err
	}
	if s.progressID = cmp.Or(s.progressID, topics[l.Partition.Topic].ID); s.progressID != topics[l.Partition.Topic].ID {
		return s.refuseDeleted(l.Partition.Topic)
	}
	return s.catchUpProgress(ctx, admin.LastStable)
}

// checkProgress refuses an application whose progress topic has been deleted, in
// whole or in part. Its clocks and watermarks were nowhere else.
func (s *session) checkProgress(ctx context.Context, recorded *plan.Metadata) error {
	starts, err := s.cluster.Offsets(ctx, admin.LogStart, s.progressLog.Partition)
	switch {
	case err != nil:
		return err
	case starts[s.progressLog.Partition] > 0 && !s.hasHead():
		return s.refuseLostProgress(ctx, recorded)
	case recorded.Fingerprint != "" || recorded.Lost:
		return nil
	}
	committed, err := s.cluster.GroupOffsets(ctx)
	if err != nil {
		return err
	}
	ranBefore := false
	committed.Each(func(o kadm.OffsetResponse) { ranBefore = ranBefore || admin.CommitToken.MatchString(o.Metadata) })
	if !ranBefore {
		return nil
	}
	if started, err := s.startedMeanwhile(ctx); err != nil || started {
		return err
	}
	return s.refuseLostProgress(ctx, recorded)
}

// wrote reports whether a record is known to be from an instance of the application.
func (s *session) wrote(ctx context.Context, r *kgo.Record) bool {
	if !r.Attrs.IsTransactional() {
		return false
	}
	writers, _ := s.cluster.ListTransactions(ctx, []int64{r.ProducerID}, nil) // It is only one more sign.
	return slices.ContainsFunc(slices.Collect(maps.Keys(writers)), func(id string) bool { return txn.IsInstance(s.Application, id) })
}

// startedMeanwhile reports whether another instance has recorded the metadata.
func (s *session) startedMeanwhile(ctx context.Context) (bool, error) {
	if err := s.catchUpProgress(ctx, admin.LogEnd); err != nil {
		return false, err
	}
	recorded, err := progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
	return recorded.Fingerprint != "", err
}

// refuseLostProgress records the refusal, since the signs of an earlier run expire,
// and with it the topics that a reset has to delete.
func (s *session) refuseLostProgress(ctx context.Context, recorded *plan.Metadata) error {
	if recorded.Fingerprint == "" && !recorded.Lost {
		if err := s.writeAtOnce(ctx, plan.MetadataKey, plan.Metadata{Internal: s.NextMetadata(recorded).Internal, Lost: true}); err != nil {
			return err
		}
	}
	return fmt.Errorf("application %q has run before, but its topic %s, or the start of it, has been deleted, and with it the positions, watermarks and clocks that go with its state; %s", s.Application, s.progressLog.Partition.Topic, startOver)
}
