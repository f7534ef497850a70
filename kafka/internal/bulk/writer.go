// Package bulk writes many rows into changelogs while no task runs, over as many
// transactions as that takes.
package bulk

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/routine"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A Transaction is a session's open one, while it is lent to work outside any task.
type Transaction struct {
	Producer *txn.Producer
	Session  *routine.Group // which a commit in the background may fail
	Commit   func() error   // also opens the next
}

// A Writer commits as it goes.
type Writer struct {
	env *app.Env
	tx  Transaction

	// mu is held to write or commit, within [Writer.During].
	mu      sync.Mutex
	began   time.Time // the open transaction
	pending bool      // which has records of this writer's
}

// commitEvery keeps each transaction well within its time-out.
const commitEvery = 2 * time.Second

// NewWriter returns a writer whose first period begins now.
func NewWriter(env *app.Env, tx Transaction) *Writer {
	return &Writer{env: env, tx: tx, began: time.Now()}
}

func (w *Writer) period() time.Duration {
	return min(commitEvery, w.env.Cluster.Config.TransactionTimeout/4)
}

// During commits what some work has written even if that then writes nothing for long.
func (w *Writer) During(work func() error) error {
	ctx, cancel := context.WithCancel(w.tx.Session.Context())
	var committer sync.WaitGroup
	defer committer.Wait()
	defer cancel()
	committer.Go(func() {
		for admin.Sleep(ctx, w.period()) {
			w.mu.Lock()
			w.tx.Session.Guard(w.commitIfDue)
			w.mu.Unlock()
		}
	})
	return work()
}

// Store returns what takes a store's rows, whose keys have no prefix. A nil value deletes.
func (w *Writer) Store(ctx context.Context, st plan.Store) func(partition int, key, value []byte) error {
	writers := map[int]*changelog.Encoder{}
	return func(partition int, key, value []byte) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		encoder := writers[partition]
		if encoder == nil {
			encoder = w.tx.Producer.NewEncoder(ctx, w.env.Progress.Log, admin.TopicPartition{Topic: st.Changelog, Partition: int32(partition)}, st.Info, w.tx.Producer.Acknowledge)
			writers[partition] = encoder
		}
		changes := encoder.LargeChanges
		if err := encoder.Write(key, value, time.Now()); err != nil {
			return err
		}
		if encoder.LargeChanges != changes {
			name := progress.LargeRowsName(encoder.Partition)
			w.tx.Producer.WriteProgress(name, progress.Entry{}.Reset().Add(name, encoder.AppendLarge(nil)...))
		}
		return w.added()
	}
}

// Write calls write while no commit can come. That reports whether it has added a record.
func (w *Writer) Write(write func() (added bool)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !write() {
		return nil
	}
	return w.added()
}

func (w *Writer) added() error {
	w.pending = true
	return w.commitIfDue()
}

func (w *Writer) commitIfDue() error {
	if !w.pending || time.Since(w.began) < w.period() {
		return nil
	}
	defer func() { w.began, w.pending = time.Now(), false }()
	return w.tx.Commit()
}
