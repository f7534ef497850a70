package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// startOver is the remedy where state and positions no longer agree.
const startOver = "start a new Application from a savepoint, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"

// headKey is that of the first two records of the progress topic. While the second
// is there, nothing else has been deleted from it.
const headKey = "head"

// writeAtOnce puts a document in the progress topic outside any transaction, so
// that it outlasts a session that fails.
func (s *session) writeAtOnce(ctx context.Context, key string, v any) error {
	data, _ := json.Marshal(v) // The documents are plain data.
	record := &kgo.Record{Topic: s.ledger.at.topic, Key: []byte(key), Value: append([]byte{ledgerFormat, kindDocument}, data...)}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.setupTimeout())
	defer cancel()
	return s.cfg.explain("write to topic "+record.Topic, s.cluster.client.ProduceSync(ctx, record).FirstErr())
}

func (s *session) writeHead(ctx context.Context) error {
	if s.hasHead() {
		return nil
	}
	return worst(s.writeAtOnce(ctx, headKey, true), s.writeAtOnce(ctx, headKey, true))
}

func (s *session) hasHead() bool {
	has, _ := document[bool](s.ledger, headKey)
	return *has
}

// compactionMovesStart reports whether the brokers have been seen to move the start
// of a partition when they compact it. Apache Kafka moves it only when it deletes.
func (s *session) compactionMovesStart(ctx context.Context) (bool, error) {
	starts, err := s.cluster.mustList(ctx, logStart, s.ledger.at)
	return starts[s.ledger.at] > 0 && s.hasHead(), err
}

// commitToken matches what [session.token] returns.
var commitToken = regexp.MustCompile(`^[A-Z2-7]{8}\.[0-9a-z]+$`)

// moved reports whether another program has set the offset, such as one of Kafka's tools.
func (m mark) moved() bool { return m.offset >= 0 && !commitToken.MatchString(m.token) }

// readProgress brings the ledger up to date as far as it can before the session has
// a producer, which is what ends a transaction that its last run left open. The
// tasks go by what the ledger has at its true end.
func (s *session) readProgress(ctx context.Context) error {
	l := s.ledger
	topics, err := s.cluster.expect(ctx, l.at.topic)
	if err != nil {
		return err
	}
	if l.id = cmp.Or(l.id, topics[l.at.topic].id); l.id != topics[l.at.topic].id {
		return s.refuseDeleted(l.at.topic)
	}
	return l.catchUp(ctx, s.cluster, stableEnd)
}

// checkProgress refuses an application whose progress topic has been deleted, in
// whole or in part. Its clocks and watermarks were nowhere else.
func (s *session) checkProgress(ctx context.Context, recorded *catalog) error {
	starts, err := s.cluster.offsets(ctx, logStart, s.ledger.at)
	switch {
	case err != nil:
		return err
	case starts[s.ledger.at] > 0 && !s.hasHead():
		return s.refuseLostProgress(ctx, recorded)
	case recorded.Shape != "" || recorded.Lost:
		return nil
	}
	committed, err := s.cluster.groupOffsets(ctx)
	if err != nil {
		return err
	}
	ranBefore := false
	committed.Each(func(o kadm.OffsetResponse) { ranBefore = ranBefore || commitToken.MatchString(o.Metadata) })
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
	return slices.ContainsFunc(slices.Collect(maps.Keys(writers)), s.cfg.isInstance)
}

// startedMeanwhile reports whether another instance has recorded the catalog.
func (s *session) startedMeanwhile(ctx context.Context) (bool, error) {
	if err := s.ledger.catchUp(ctx, s.cluster, logEnd); err != nil {
		return false, err
	}
	recorded, err := document[catalog](s.ledger, catalogKey)
	return recorded.Shape != "", err
}

// refuseLostProgress records the refusal, since the signs of an earlier run expire,
// and with it the topics that a reset has to delete.
func (s *session) refuseLostProgress(ctx context.Context, recorded *catalog) error {
	if recorded.Shape == "" && !recorded.Lost {
		if err := s.writeAtOnce(ctx, catalogKey, catalog{Internal: s.describe(recorded).Internal, Lost: true}); err != nil {
			return err
		}
	}
	return fmt.Errorf("application %q has run before, but its topic %s, or the start of it, has been deleted, and with it the positions, watermarks and clocks that go with its state; %s", s.application, s.ledger.at.topic, startOver)
}
