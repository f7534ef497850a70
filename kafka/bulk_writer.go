package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A bulkWriter writes into topics while no task runs, and commits as it goes.
type bulkWriter struct {
	*session
	commit func() error

	// mu is held to write or commit, within [bulkWriter.during].
	mu      sync.Mutex
	began   time.Time // the open transaction
	pending bool      // which has records of this writer's
}

// bulkCommitEvery keeps each transaction well within its time-out.
const bulkCommitEvery = 2 * time.Second

func (s *session) newBulkWriter(commit func() error) *bulkWriter {
	return &bulkWriter{session: s, commit: commit, began: time.Now()}
}

func (w *bulkWriter) period() time.Duration { return min(bulkCommitEvery, w.cfg.TransactionTimeout/4) }

// during commits what some work has written even if that then writes nothing for long.
func (w *bulkWriter) during(work func() error) error {
	ctx, cancel := context.WithCancel(w.ctx)
	var committer sync.WaitGroup
	defer committer.Wait()
	defer cancel()
	committer.Go(func() {
		for admin.Sleep(ctx, w.period()) {
			w.mu.Lock()
			w.guard(w.commitIfDue)
			w.mu.Unlock()
		}
	})
	return work()
}

// writer returns what takes a store's rows, whose keys have no prefix. A nil value deletes.
func (w *bulkWriter) writer(ctx context.Context, st plan.Store) func(partition int, key, value []byte) error {
	writers := map[int]*changelog.Encoder{}
	return func(partition int, key, value []byte) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		encoder := writers[partition]
		if encoder == nil {
			encoder = w.newEncoder(ctx, admin.TopicPartition{Topic: st.Changelog, Partition: int32(partition)}, changelog.FormatOf(st.Info), w.producer.Acknowledge)
			writers[partition] = encoder
		}
		changes := encoder.LargeChanges
		if err := encoder.Write(key, value, time.Now()); err != nil {
			return err
		}
		if encoder.LargeChanges != changes {
			name := largeRowsName(encoder.Partition)
			w.producer.WriteProgress(w.progressLog.Partition, name, progress.Entry{}.Reset().Add(name, encoder.AppendLarge(nil)...))
		}
		return w.added()
	}
}

// added follows each record.
func (w *bulkWriter) added() error {
	w.pending = true
	return w.commitIfDue()
}

func (w *bulkWriter) commitIfDue() error {
	if !w.pending || time.Since(w.began) < w.period() {
		return nil
	}
	defer func() { w.began, w.pending = time.Now(), false }()
	return w.commit()
}
