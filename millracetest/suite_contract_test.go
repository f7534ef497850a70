package millracetest_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace/internal/binding/bindingtest"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

type row = bindingtest.Row

func TestSourceSuiteChecksConnections(t *testing.T) {
	suite := func(live bool) func(millracetest.TB, string) {
		return func(tb millracetest.TB, flaw string) {
			log, want := &bindingtest.Log{Flaw: flaw}, map[string][]row{}
			for txn := 1; txn <= 6; txn++ {
				rows := []row{{Partition: "a", Txn: txn, N: 1}, {Partition: "b", Txn: txn}, {Partition: "a", Txn: txn, N: 2}}
				log.Commit(rows...)
				want["a"], want["b"] = append(want["a"], rows[0], rows[2]), append(want["b"], rows[1])
			}
			if !live {
				log.End()
			}
			millracetest.SourceSuite[row]{
				New: func() local.Source[row] { return log.Connect().Source("a", "b") }, Want: want, Live: live,
				Transaction: func(r row) string { return strconv.Itoa(r.Txn) }, Timeout: time.Second,
			}.Run(tb)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		suite(false)(t, "")
		catches(t, map[string]string{
			"splits": "would split transaction", "deaf when quiet": "not every Reader answered", "answers twice": "ErrBoundary",
			"connects anew": "equal values", "blocks behind others": "while another was paused",
			"releases all": "Acknowledge", "skips what is released": "it gave only",
		}, suite(true))
		time.Sleep(time.Minute) // The Reads of the suites that failed end.
	})
}

func TestSourceSuiteChecksLiveSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catches(t, map[string]string{
			"misnames its start": "none of its partitions", "starts nowhere": "from its StartPositions",
			"lists once": "look afresh", "lists only the new": "not only the new ones", "starts new ones at their ends": "read from its start",
			"skips what is released": "must fail with ErrInputChanged",
			"never lags":             "always zero", "always lags": "after the last row", "lags below zero": "negative",
		}, func(tb millracetest.TB, flaw string) {
			shards, rows := &bindingtest.Shards{Flaw: flaw, Every: time.Second, Latest: true}, []row{{Key: "a"}, {Key: "b"}, {Key: "c"}, {Key: "d"}}
			shards.Add("0", rows...)
			millracetest.SourceSuite[row]{
				New: func() local.Source[row] {
					return local.WrapSource(shards, func(ctx context.Context, r local.Reader[row], rows []local.Row[row]) (int, error) {
						return r.Read(ctx, rows)
					})
				},
				Want: map[string][]row{"0": rows}, Live: true, Timeout: time.Second,
				AddPartition: func() (string, []row) {
					shards.Add("1", rows[:2]...)
					return "1", rows[:2]
				},
			}.Run(tb)
		})
	})
}

func TestSinkSuiteChecksFlushersAndBadRows(t *testing.T) {
	catches(t, map[string]string{
		"cannot recover": "must be a Recoverer", "flushes only new rows": "keep no rows back", "recovers as it commits": "Recover must show",
		"forgets what it keeps": "Recover must show", "recovers too much": "none since", "recovers twice": "second Recover",
		"blames the first row": "must return 1", "drops the rows before a bad one": "around a bad one",
	}, func(tb millracetest.TB, flaw string) {
		s := &bindingtest.Sink{Flaw: flaw}
		millracetest.SinkSuite[row]{
			New: s.KeepingBack, Visible: s.Rows, Row: func(i int) row { return row{N: int64(i)} }, BadRow: func() row { return row{N: -1} },
		}.Run(tb)
	})
}

// An upserter keeps the last row of each key.
type upserter struct {
	flaw string

	mu        sync.Mutex
	prepared  map[string][]row
	committed map[string]bool
	table     map[string]row
	writers   []*upsertWriter
}

type upsertWriter struct {
	*upserter
	name   string
	staged []row
}

func (s *upserter) Open(_ context.Context, job string, task int) (local.Writer[row], error) {
	s.writers = append(s.writers, &upsertWriter{upserter: s, name: fmt.Sprint(job, " ", task)})
	return s.writers[len(s.writers)-1], nil
}

func (s *upserter) Commit(_ context.Context, receipts []string) error {
	for _, receipt := range receipts {
		s.mu.Lock()
		repeated := s.committed[receipt]
		if s.flaw == "checks and then commits" || s.flaw == "clears its Writers" {
			s.mu.Unlock()
			time.Sleep(time.Second)
			s.mu.Lock()
		}
		if !repeated && s.committed[receipt] && s.flaw == "checks and then commits" {
			s.mu.Unlock()
			return fmt.Errorf("receipt %s is committed already", receipt)
		}
		for _, r := range s.prepared[receipt] {
			if !repeated || s.flaw == "upserts again" {
				s.table[r.Key] = r
			}
		}
		for _, w := range s.writers {
			if s.flaw == "clears its Writers" && strings.HasPrefix(w.name, "job3") {
				w.staged = nil
			}
		}
		s.committed[receipt] = true
		s.mu.Unlock()
	}
	return nil
}

func (*upserter) Discard(context.Context, string) error { return nil }
func (*upserter) Close() error                          { return nil }

func (w *upsertWriter) Write(_ context.Context, rows []row) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.staged = append(w.staged, rows...)
	return len(rows), nil
}

func (w *upsertWriter) Prepare(_ context.Context, checkpoint int64) (string, error) {
	receipt := fmt.Sprint(w.name, " ", checkpoint)
	w.prepared[receipt], w.staged = w.staged, nil
	return receipt, nil
}

func TestSinkSuiteChecksRepeatedCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catches(t, map[string]string{
			"upserts again": "old receipts", "checks and then commits": "two runs at once", "clears its Writers": "written during a Commit",
		}, func(tb millracetest.TB, flaw string) {
			s := &upserter{flaw: flaw, prepared: map[string][]row{}, committed: map[string]bool{}, table: map[string]row{}}
			millracetest.SinkSuite[row]{
				New: func() local.Sink[row] { return s }, Visible: func() []row { return slices.Collect(maps.Values(s.table)) },
				Row: func(i int) row { return row{Key: strconv.Itoa(i)} }, Update: func(r row) row { return row{Key: r.Key, N: 1} },
			}.Run(tb)
		})
	})
}
