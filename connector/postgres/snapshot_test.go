package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector/postgres"
)

type (
	cellKey struct {
		Rank string
		Name string
	}
	versioned struct{ Version int }
)

var lastKey = regexp.MustCompile(`"after":\[.*?\]`)

// nextVersion fails at a gap or a repeat.
func nextVersion[K comparable](key K, old millrace.Optional[versioned], row versioned) error {
	if old.Present && row.Version != old.Value.Version+1 {
		return fmt.Errorf("%v went from version %d to %d", key, old.Value.Version, row.Version)
	}
	return nil
}

// The keys' order is neither that of their text nor of their bytes. A transaction changes all the
// rows of one name, which are far apart and in two tables, so their versions must always agree.
func TestSnapshotUnderWritesCrashesAndLostConnections(t *testing.T) {
	t.Parallel()
	const names = 150
	s := newSchema(t, logical, fmt.Sprintf(`CREATE TYPE rank AS ENUM ('low', 'middle', 'high');
		CREATE FUNCTION name_of(i int) RETURNS text AS $$ SELECT (ARRAY['a', 'B', 'é', 'Z', '_'])[i %% 5 + 1] || i $$ LANGUAGE sql;
		CREATE TABLE cells (rank rank, name text COLLATE "en-x-icu", version int NOT NULL, PRIMARY KEY (rank, name));
		CREATE TABLE heads (name text COLLATE "en-x-icu" PRIMARY KEY, version int NOT NULL);
		INSERT INTO heads SELECT name_of(i), 0 FROM generate_series(0, %d) i;
		INSERT INTO cells SELECT unnest(enum_range(NULL::rank)), name, 0 FROM heads`, names))
	ctx, stopWriting := context.WithCancel(t.Context())
	written := make(chan error)
	for range 2 {
		conn := s.connect()
		go func() {
			err := conn.Exec(t.Context(), "SET synchronous_commit = off").Close()
			for ctx.Err() == nil && err == nil {
				err = conn.Exec(t.Context(), randomChange(names)).Close()
				time.Sleep(2 * time.Millisecond)
			}
			written <- err
		}()
	}

	options := postgres.TableOptions{ChunkRows: 6}
	cells := &mirror[cellKey, versioned]{table: "cells", options: options, step: nextVersion[cellKey]}
	heads := &mirror[string, versioned]{table: "heads", options: options, step: nextVersion[string]}
	db, _ := s.flaky(func(int) int64 { return 30_000 + rand.Int64N(100_000) })
	crashes := 0
	var j *job
	for ; !heads.loaded(); crashes++ {
		if j != nil {
			j.stop()
		}
		var err error
		j, err = s.open(db, cells, heads)
		s.must(err)
		progress := func() string { return strings.Join(lastKey.FindAllString(cells.position+heads.position, -1), "") }
		moves, last := 0, progress()
		j.commitUntil("it has read on", func() bool {
			versions := map[string]int{}
			for name, row := range heads.rows {
				versions[name] = row.Version
			}
			for key, row := range cells.rows {
				if v, ok := versions[key.Name]; ok && v != row.Version {
					t.Fatalf("a boundary splits a transaction: %v has version %d and %d", key, v, row.Version)
				}
				versions[key.Name] = row.Version
			}
			s.must(cells.acknowledge())
			if now := progress(); now != last {
				moves, last = moves+1, now
			}
			return moves == 8 || heads.loaded()
		})
	}
	stopWriting()
	s.must(errors.Join(<-written, <-written))
	j.reach(cells, s.query(`SELECT format('{%s %s}={%s}', rank, name, version) COLLATE "C" FROM cells ORDER BY 1`))
	j.reach(heads, s.query(`SELECT format('%s={%s}', name, version) COLLATE "C" FROM heads ORDER BY 1`))
	if crashes < 3 {
		t.Errorf("only %d runs took part in the snapshot", crashes)
	}
}

func randomChange(names int) string {
	change := "UPDATE heads SET version = version + 1 WHERE name = $; UPDATE cells SET version = version + 1 WHERE name = $"
	switch rand.N(8) {
	case 0:
		change = "DELETE FROM heads WHERE name IN ($, 'z' || $); DELETE FROM cells WHERE name IN ($, 'z' || $)"
	case 1:
		change = `DELETE FROM heads WHERE name = 'z' || $; DELETE FROM cells WHERE name = 'z' || $;
			UPDATE heads SET name = 'z' || name WHERE name = $; UPDATE cells SET name = 'z' || name WHERE name = $`
	case 2, 3:
		change = `INSERT INTO heads VALUES ($, 0) ON CONFLICT DO NOTHING; SAVEPOINT s;
			INSERT INTO cells SELECT unnest(enum_range(NULL::rank)), $, 0 ON CONFLICT DO NOTHING`
	}
	i := rand.N(names)
	return fmt.Sprintf("BEGIN; SELECT pg_advisory_xact_lock(%d); %s; COMMIT", i, strings.ReplaceAll(change, "$", fmt.Sprintf("name_of(%d)", i)))
}

// A commit that waits for a synchronous standby is in the log, and not yet visible. The test
// changes the whole server, so it runs alone.
func TestChunkWaitsForACommitThatIsNotVisibleYet(t *testing.T) {
	s := newSchema(t, logical, "CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL); INSERT INTO items SELECT i, 0 FROM generate_series(1, 300) i")
	m := &mirror[int, item]{table: "items", options: postgres.TableOptions{ChunkRows: 2}}
	j := s.start(m)
	j.commitUntil("the snapshot has begun", func() bool { return len(m.rows) > 0 })
	j.stop()
	if m.loaded() {
		t.Fatal("the first boundary came only after the snapshot")
	}

	release := func() { s.exec("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()") }
	defer release()
	s.exec("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
	updated, updates := make(chan error, 1), 0
	updated <- nil
	conn := s.connect()
	s.until("a commit waits", func() bool {
		select {
		case err := <-updated: // The setting has yet to take effect.
			s.must(err)
			updates++
			go func() { updated <- conn.Exec(t.Context(), "UPDATE items SET n = n + 1 WHERE id = 300").Close() }()
		default:
		}
		return s.query("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == "1"
	})
	j = s.start(m)
	j.commitUntil("the log has brought the commit", func() bool { return strings.Contains(m.position, `"unseen"`) })
	j.stop()
	rows := len(m.rows)
	j = s.start(m)
	for range 50 {
		s.must(j.commit())
		time.Sleep(2 * time.Millisecond)
	}
	if len(m.rows) != rows {
		t.Fatal("a chunk was read that lacks a transaction which the log has passed")
	}
	release()
	s.must(<-updated)
	j.commitUntil("it is loaded", m.loaded)
	if len(m.records) != 300 || m.rows[300].N != updates {
		t.Errorf("got %d records, and %v after %d updates", len(m.records), m.rows[300], updates)
	}
}

func TestConnectionLostWithinATransaction(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	j.stop()
	s.exec("BEGIN; INSERT INTO items SELECT i, 0 FROM generate_series(3, 1500) i; TRUNCATE items; INSERT INTO items SELECT i, 1 FROM generate_series(1, 1500) i; COMMIT")
	db, connections := s.flaky(func(connection int) int64 { return int64(connection) * 15_000 })
	j, err := s.open(db, m)
	s.must(err)
	j.commitUntil("it has the transaction", func() bool { return len(m.records) > 2 })
	if len(m.records) != 4500 || len(m.rows) != 1500 || connections() < 8 {
		t.Errorf("got %d records and %d rows over %d connections", len(m.records), len(m.rows), connections())
	}
}

func TestTruncateDuringTheSnapshot(t *testing.T) {
	t.Parallel()
	const fill = "INSERT INTO items SELECT i, %d FROM generate_series(1, 100) i"
	s := newSchema(t, logical, "CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL)", fmt.Sprintf(fill, 0))
	m := &mirror[int, item]{table: "items", options: postgres.TableOptions{ChunkRows: 2}}
	j := s.start(m)
	j.commitUntil("the snapshot has begun", func() bool { return len(m.rows) > 0 })
	for round := 1; !m.loaded(); round++ {
		s.exec("BEGIN; TRUNCATE items; " + fmt.Sprintf(fill, round) + "; COMMIT")
		s.must(j.commit())
	}
	j.reach(m, s.query(`SELECT format('%s={%s}', id, n) COLLATE "C" FROM items ORDER BY 1`))
}

func TestReferencedTableIsLoadedFirst(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "CREATE TABLE uses (id int PRIMARY KEY, n int REFERENCES items); INSERT INTO uses VALUES (1, 1)")
	uses, m := &mirror[int, item]{table: "uses"}, &mirror[int, item]{table: "items"}
	s.start(uses, m).reach(uses, "1={1}")
	if !m.loaded() || !m.records[1].Time.Before(uses.records[0].Time) {
		t.Errorf("got %v and %v", m.records, uses.records)
	}
}
