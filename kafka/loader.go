package kafka

import (
	"context"
	"sync"
	"time"
)

// A loader writes into topics while no task runs, and commits as it goes.
type loader struct {
	*session
	commit func() error

	// mu is held to write or commit, within [loader.during].
	mu      sync.Mutex
	began   time.Time // the open transaction
	pending bool      // which has records of the loader's
}

// seedEvery keeps each transaction well within its time-out.
const seedEvery = 2 * time.Second

func (s *session) newLoader(commit func() error) *loader {
	return &loader{session: s, commit: commit, began: time.Now()}
}

func (l *loader) period() time.Duration { return min(seedEvery, l.cfg.TransactionTimeout/4) }

// during commits what some work has written even if that then writes nothing for long.
func (l *loader) during(work func() error) error {
	ctx, cancel := context.WithCancel(l.ctx)
	var committer sync.WaitGroup
	defer committer.Wait()
	defer cancel()
	committer.Go(func() {
		for sleep(ctx, l.period()) {
			l.mu.Lock()
			l.guard(l.commitIfDue)
			l.mu.Unlock()
		}
	})
	return work()
}

// writer returns what takes a store's rows, whose keys have no prefix. A nil value deletes.
func (l *loader) writer(ctx context.Context, st store) func(partition int, key, value []byte) error {
	writers := map[int]*changelogWriter{}
	return func(partition int, key, value []byte) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		w := writers[partition]
		if w == nil {
			w = l.newChangelogWriter(place{st.topic, int32(partition)}, keyFormatOf(st.Info), l.producer.acknowledge)
			writers[partition] = w
		}
		changes := w.largeChanges
		if err := w.write(ctx, key, value, time.Now()); err != nil {
			return err
		}
		if w.largeChanges != changes {
			name := largeRowsName(w.at)
			l.producer.note(l.ledger.at, name, entry{}.reset().add(name, w.saveLarge(nil)...))
		}
		return l.added()
	}
}

// added follows each record.
func (l *loader) added() error {
	l.pending = true
	return l.commitIfDue()
}

func (l *loader) commitIfDue() error {
	if !l.pending || time.Since(l.began) < l.period() {
		return nil
	}
	defer func() { l.began, l.pending = time.Now(), false }()
	return l.commit()
}
