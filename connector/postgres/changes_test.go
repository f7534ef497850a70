package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/postgres"
)

func TestChangesFollowTheSnapshot(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	before := time.Now().Add(-time.Millisecond)
	s.exec("INSERT INTO items VALUES (3, 30)", "UPDATE items SET n = 11 WHERE id = 1", "DELETE FROM items WHERE id = 2",
		"BEGIN; INSERT INTO items VALUES (9, 90); ROLLBACK", "UPDATE items SET id = 4 WHERE id = 3")
	j.reach(m, "1={11} 4={30}")
	j.stop()
	s.exec("BEGIN; INSERT INTO items VALUES (5, 50); TRUNCATE items; INSERT INTO items VALUES (6, 60); COMMIT")
	s.start(m).reach(m, "6={60}")
	var got []string
	for _, r := range m.records {
		got = append(got, fmt.Sprint(r.Key, "=", r.Value))
	}
	if want := "1={10} 2={20} 3={30} 1={11} 2=none 3=none 4={30} 5={50} 1=none 4=none 5=none 6={60}"; strings.Join(got, " ") != want {
		t.Errorf("got %v", got)
	}
	if at := m.records[2].Time; at.Before(before) || at.After(time.Now()) {
		t.Errorf("a commit after %v has the time %v", before, at)
	}
}

type (
	lineKey struct {
		Line  int
		Order string `db:"order name"`
	}
	note struct{ Text string }
)

func TestCompositeKeysLongValuesAndTruncate(t *testing.T) {
	t.Parallel()
	const long = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 10000) i)"
	s := newSchema(t, logical, `CREATE TABLE lines ("order name" text, line int, text text NOT NULL, n int, PRIMARY KEY ("order name", line));
		INSERT INTO lines SELECT 'a "b" \,' || i % 7, i, '' FROM generate_series(1, 1500) i`)
	m := &mirror[lineKey, note]{table: "lines", options: postgres.TableOptions{ChunkRows: 400}}
	remedy := s.refused(s.refusal(s.Database, m), `column "text" can be long`)
	s.expect("SELECT count(*) FROM pg_publication WHERE pubname = '@'", "0")
	s.exec(remedy)
	j := s.start(m)
	j.commitUntil("it is loaded", m.loaded)
	s.exec("INSERT INTO lines VALUES ('x', 1, "+long+")", `UPDATE lines SET n = 1, line = 2 WHERE "order name" = 'x'`)
	j.commitUntil("the long value has moved", func() bool { return len(m.rows[lineKey{2, "x"}].Text) == 320_000 })

	s.exec("ALTER TABLE lines REPLICA IDENTITY DEFAULT", `UPDATE lines SET n = 2 WHERE "order name" = 'x'`)
	j.commitUntil("a row without its long value is bad", func() bool { return len(m.bad) == 1 })
	s.refused(m.bad[0].Err, "REPLICA IDENTITY FULL")
	if len(m.rows) != 1501 {
		t.Fatalf("there are %d rows", len(m.rows))
	}
	s.exec("SET session_replication_role = replica; SET DateStyle = german; TRUNCATE lines")
	j.reach(m, "")
}

func TestLongKeyUnderTheDefaultIdentity(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, `CREATE TABLE keyed (id text PRIMARY KEY, n int); ALTER TABLE keyed ALTER id SET STORAGE EXTERNAL;
		INSERT INTO keyed VALUES (repeat('k', 2500), 1)`)
	m := &mirror[string, int]{table: "keyed"}
	j := s.start(m)
	j.reach(m, strings.Repeat("k", 2500)+"=1")
	s.exec("UPDATE keyed SET n = 2")
	j.reach(m, strings.Repeat("k", 2500)+"=2")
}

func TestTruncateWithoutItsKeysIsRefused(t *testing.T) {
	t.Parallel()
	for name, truncate := range map[string]func(*schema){
		"no trigger": func(s *schema) { s.exec("ALTER TABLE items DISABLE TRIGGER ALL", "TRUNCATE items") },
		"an old snapshot": func(s *schema) {
			s.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
			s.must(s.connect().Exec(s.Context(), "UPDATE items SET id = 3 WHERE id = 2").Close())
			s.exec("TRUNCATE items; COMMIT")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchema(t, logical, items)
			j, m := s.loadItems()
			j.stop()
			truncate(s)
			s.exec("INSERT INTO items VALUES (7, 70)")
			s.refused(s.refusal(s.Database, m), "set TableOptions.IgnoreTruncate")
			m.options.IgnoreTruncate = true
			s.start(m).commitUntil("it goes on", func() bool { return m.rows[7].N == 70 && m.rows[1].N == 10 })
		})
	}
}

func TestKeysWithoutATruncateDeleteNothing(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	s.exec(`SELECT pg_logical_emit_message(true, 'millrace_@', format('{"v":1,"table":%s,"cells":["1"]}', 'items'::regclass::oid))`,
		"INSERT INTO items VALUES (3, 30)")
	j.reach(m, firstItems+" 3={30}")
}

func TestRewrittenValuesAreReadAgainAndRewrittenKeysRefused(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	j.stop()
	s.exec("INSERT INTO items VALUES (3, 30)", "ALTER TABLE items ALTER id TYPE bigint, ALTER n TYPE bigint USING n * 2")
	s.refused(s.refusal(s.Database, m), "set TableOptions.NewColumns")
	m.options.NewColumns = postgres.Reload
	j = s.start(m)
	j.reach(m, "1={20} 2={40} 3={60}")
	j.stop()
	s.exec("DELETE FROM items WHERE id = 3", "UPDATE items SET n = 30 - 10 * id", "ALTER TABLE items ALTER id TYPE bigint USING 3 - id")
	s.lost(m, "has been rewritten")
}

func TestColumnsThatAreAddedOrRenamed(t *testing.T) {
	t.Parallel()
	type wider struct {
		Amount, Tax int
		Discount    millrace.Optional[int]
	}
	for how, want := range map[postgres.NewColumns]string{
		postgres.Reload:    "1={10 7 none} 2={20 7 none} 3={30 7 none} 4={40 7 none} 5={50 8 1}",
		postgres.FromNowOn: "4={40 7 none} 5={50 8 1}",
	} {
		s := newSchema(t, logical, items)
		j, m := s.loadItems()
		s.exec("ALTER TABLE items ADD unread text", "INSERT INTO items VALUES (3, 30, 'x')")
		j.reach(m, firstItems+" 3={30}")
		j.stop()
		s.exec("INSERT INTO items VALUES (4, 40)", "ALTER TABLE items ADD tax int NOT NULL DEFAULT 7, ADD discount int",
			"ALTER TABLE items RENAME n TO amount", "INSERT INTO items VALUES (5, 50, '', 8, 1)")
		s.refused(s.refusal(s.Database, m), `no one column is named "n"`)
		edited := &mirror[int, wider]{table: "items", position: m.position}
		s.refused(s.refusal(s.Database, edited), "set TableOptions.NewColumns")
		edited.options.NewColumns = how
		j = s.start(edited)
		j.reach(edited, want)
		s.exec("ALTER TABLE items DROP tax", "UPDATE items SET amount = 0")
		s.refused(j.failure(), `column "tax" has been dropped or renamed`)
	}
}

func TestColumnsThatAreReplacedOrRewritten(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1); ALTER TABLE items ADD n int DEFAULT 10; INSERT INTO items VALUES (2, 20)")
	j, m := s.loadItems()
	for i, harmless := range []string{"VACUUM FULL items", "ALTER TABLE items ALTER n SET NOT NULL", "ALTER TABLE items ADD unread float DEFAULT random()"} {
		j.stop()
		s.exec(harmless, fmt.Sprint("UPDATE items SET n = ", i, " WHERE id = 1"))
		j = s.start(m)
		j.reach(m, fmt.Sprintf("1={%d} 2={20}", i))
	}
	if len(m.records) != 5 {
		t.Errorf("2 rows and 3 updates gave %v", m.records)
	}
	// A new connection brings the next audit forward.
	const reconnect = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '@'"
	s.exec("ALTER TABLE items DROP n, ADD n int DEFAULT 5", reconnect)
	s.refused(j.failure(), `"n" is new to the job or has replaced another`)
	m.options.NewColumns = postgres.Reload
	j = s.start(m)
	j.reach(m, "1={5} 2={5}")
	s.exec("ALTER TABLE items ALTER n TYPE bigint USING n * id", reconnect)
	j.reach(m, "1={5} 2={10}")
}

func TestTableAddedLater(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "CREATE TABLE more (LIKE items INCLUDING ALL); INSERT INTO more VALUES (1, 1)")
	j, m := s.loadItems()
	j.stop()
	s.exec("UPDATE more SET n = 2", "DELETE FROM items WHERE id = 1")
	more := &mirror[int, item]{table: "more"}
	j = s.start(m, more)
	j.reach(more, "1={2}")
	s.exec("BEGIN; UPDATE more SET n = 3; UPDATE items SET n = 3; COMMIT")
	j.reach(more, "1={3}")
	if m.String() != "2={3}" || len(m.records) != 4 || len(more.records) != 2 {
		t.Errorf("got %v and %v", m.records, more.records)
	}
}

func TestPartitions(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, `CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (2);
		CREATE TABLE high (n int NOT NULL, id int NOT NULL); ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (2) TO (10);
		INSERT INTO items VALUES (1, 10), (2, 20)`)
	j, m := s.loadItems()
	s.exec("CREATE TABLE later PARTITION OF items FOR VALUES FROM (10) TO (20)", "INSERT INTO items VALUES (0, 0), (11, 110)",
		"UPDATE items SET id = 3 WHERE id = 1", "TRUNCATE low", "DROP TABLE low")
	j.reach(m, "11={110} 2={20} 3={10}")
	j.stop()

	s.exec("CREATE TABLE filled (LIKE items); INSERT INTO filled VALUES (21, 210); ALTER TABLE items ATTACH PARTITION filled FOR VALUES FROM (20) TO (30)")
	s.refused(s.refusal(s.Database, m), "detach it, and insert its rows through the table")
	s.exec("ALTER TABLE items DETACH PARTITION filled; CREATE TABLE refilled PARTITION OF items FOR VALUES FROM (20) TO (30); INSERT INTO items SELECT * FROM filled",
		"TRUNCATE later")
	j = s.start(m)
	j.reach(m, "21={210} 2={20} 3={10}")
	j.stop()

	s.exec("DROP TABLE high")
	s.refused(s.refusal(s.Database, m), "a partition was dropped or detached")
	m.options.IgnoreTruncate = true
	j = s.start(m)
	j.commitUntil("it has forgotten the partition", func() bool { return strings.Count(m.position, `"oid"`) == 2 })
}

func TestLogIsReleasedOnlyAfterACommitAndWhileQuiet(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "CREATE TABLE other (n int)")
	j, m := s.loadItems()
	s.exec("INSERT INTO items VALUES (3, 30)")
	released := "SELECT confirmed_flush_lsn >= '" + s.query("SELECT pg_current_wal_flush_lsn()") + "' FROM pg_replication_slots WHERE slot_name = '@'"
	j.reach(m, firstItems+" 3={30}")
	j.stop()
	s.expect(released, "f")

	j = s.start(m)
	s.exec("INSERT INTO other VALUES (1)")
	released = "SELECT confirmed_flush_lsn >= '" + s.query("SELECT pg_current_wal_flush_lsn()") + "' FROM pg_replication_slots WHERE slot_name = '@'"
	j.commitUntil("the log is released", func() bool {
		s.must(m.acknowledge())
		return s.query(released) == "t"
	})
	s.refused(s.slot().Drop(t.Context()), "stop the job")
	j.stop()
	s.must(s.slot().Drop(t.Context()))
	s.expect(`SELECT slot_name FROM pg_replication_slots WHERE slot_name = '@' UNION SELECT pubname FROM pg_publication WHERE pubname = '@'
		UNION SELECT tgname FROM pg_trigger WHERE tgname = 'millrace_@' UNION SELECT proname FROM pg_proc WHERE proname = 'millrace_@'`, "")
}

func TestLargeTransactionWaitsForAPausedReader(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "CREATE TABLE big (id int PRIMARY KEY, text text); ALTER TABLE big REPLICA IDENTITY FULL")
	m, big := &mirror[int, item]{table: "items"}, &mirror[int, note]{table: "big"}
	j := s.start(m, big)
	j.commitUntil("they are loaded", func() bool { return m.loaded() && big.loaded() })
	s.exec("BEGIN; INSERT INTO big SELECT i, repeat('x', 100000) FROM generate_series(1, 100) i; DELETE FROM items; COMMIT")
	rows := make([]connector.Row[millrace.Record[int, note]], 1)
	for n := 0; n == 0; {
		var err error
		n, err = big.reader.Read(t.Context(), rows)
		s.must(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	for few := make([]connector.Row[millrace.Record[int, item]], 1); ctx.Err() == nil; {
		if n, _ := m.reader.Read(ctx, few); n > 0 {
			t.Fatal("the end of the transaction was read, so all of it is in memory")
		}
	}
	s.must(j.commit())
	if len(big.rows) != 99 || len(m.rows) != 0 {
		t.Errorf("the next boundary has %d and %d rows", len(big.rows), len(m.rows))
	}
}
