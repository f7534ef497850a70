package postgres_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector/postgres"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestLookupFailsOnlyTheKeysAtFault(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, `CREATE TABLE codes (code varchar(2), number int, n int);
		INSERT INTO codes VALUES ('ab', 1, 1), ('cd', 2, NULL), ('ef', 3, 3), ('ef', 4, 4); CREATE VIEW shown AS SELECT * FROM codes`)
	for column, c := range map[string]struct{ keys, bad []string }{
		"code":   {[]string{"abc", "ab", "cd", "ef", "\x00", "zz"}, []string{"\x00", "cd", "ef"}},
		"number": {[]string{"9", "1", "one"}, []string{"one"}},
	} {
		found, err := postgres.Lookup[string, item](s.Database, "shown", postgres.LookupOptions{Key: column}).Find(t.Context(), c.keys)
		bad, _ := errors.AsType[millrace.KeyErrors[string]](err)
		if !maps.Equal(found, map[string]item{c.keys[1]: {1}}) || !slices.Equal(slices.Sorted(maps.Keys(bad)), c.bad) {
			t.Errorf("by %s: got %v and %v", column, found, bad)
		}
	}
}

func TestLookupJoinHasATimeLimit(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, items)
	in, out := millrace.Topic[int, int]{Name: "in"}, millrace.Topic[int, int]{Name: "out"}
	table := postgres.Lookup[int, item](s.Database, "items", postgres.LookupOptions{Connections: 1})
	_, err := table.Find(t.Context(), []int{1}) // so that connecting does not count
	s.must(err)
	drive := func(timeout time.Duration) error {
		topology := millrace.NewTopology()
		table.Timeout = timeout
		millrace.JoinLookup(millrace.Read(topology, in), table, func(_, v int) int { return v }, func(_, _ int, row item) int { return row.N }).Write(out)
		d := millracetest.New(t, topology, millracetest.Config{})
		return d.Try(func() {
			millracetest.InputOf(d, in).Put(0, 2, time.Now())
			if got := millracetest.Values(d, out); !slices.Equal(got, []int{20}) {
				t.Errorf("got %v", got)
			}
		})
	}
	s.exec("BEGIN; LOCK items")
	if err := drive(50 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	s.exec("COMMIT")
	s.must(drive(0))
}

func TestLookupReportsAnOutageThatOutlastsItsCall(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	db, _ := newSchema(t, plain).flaky(func(connection int) int64 {
		if connection > 1 {
			cancel()
		}
		return 0
	})
	if _, err := postgres.Lookup[int, item](db, "items").Find(ctx, []int{1}); !errors.As(err, new(interface{ Outage() })) {
		t.Errorf("got %v", err)
	}
}
