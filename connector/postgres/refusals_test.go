package postgres_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/postgres"
)

func TestUnfitTablesAndPublications(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ spoil, words, remedy string }{
		{"ALTER TABLE items DROP CONSTRAINT items_pkey", "no primary key", "ALTER TABLE items ADD PRIMARY KEY (id)"},
		{"ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id) DEFERRABLE", "deferrable", "ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id)"},
		{"ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, n)", "make it a struct", "ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id)"},
		{"ALTER TABLE items ALTER n TYPE date USING now()", "does not go with field N", "ALTER TABLE items ALTER n TYPE int USING id * 10"},
		{"ALTER TABLE items DROP n, ADD n int GENERATED ALWAYS AS (id * 10) STORED", "generated", "ALTER TABLE items ALTER n DROP EXPRESSION"},
		{"CREATE TABLE child () INHERITS (items)", "inherit", "DROP TABLE child"},
		{`ALTER TABLE items RENAME TO "Items"`, "no such table", `ALTER TABLE "Items" RENAME TO items`},
		{"ALTER TABLE items REPLICA IDENTITY NOTHING", "replica identity lacks the key", ""},
		{"CREATE UNIQUE INDEX by_n ON items (n); ALTER TABLE items REPLICA IDENTITY USING INDEX by_n", "replica identity lacks the key", ""},
		{"ALTER TABLE items SET UNLOGGED", "unlogged", ""},
		{"CREATE PUBLICATION @ FOR TABLE items WITH (publish = 'insert, update, delete')", "leaves out some kinds", ""},
		{"CREATE PUBLICATION @ FOR TABLE items WHERE (id > 1)", "only some of its rows", ""},
		{"CREATE PUBLICATION @ FOR TABLE items (id)", "only some of its rows or columns", ""},
	} {
		t.Run(c.words, func(t *testing.T) {
			s := newSchema(t, logical, items, c.spoil)
			advice := s.refused(s.refusal(s.Database, &mirror[int, item]{table: "items"}), c.words)
			s.expect("SELECT count(*) FROM pg_replication_slots WHERE slot_name = '@'", "0")
			s.exec(advice + c.remedy)
			j, m := s.loadItems()
			s.exec("DELETE FROM items WHERE id = 1")
			j.reach(m, "2={20}")
		})
	}
}

func TestRoleWithTheLeastPrivileges(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "ALTER TABLE items ENABLE ROW LEVEL SECURITY")
	db, m := s.role("secret"), &mirror[int, item]{table: "items"}
	for _, words := range []string{"REPLICATION", "GRANT SELECT", "row-level security"} {
		s.exec(s.refused(s.refusal(db, m), words))
	}
	s.refused(s.refusal(db, m), "call Slot.Publish")
	owner := s.slot()
	postgres.Changes[int, item](owner, "items")
	s.must(owner.Publish(t.Context()))
	j, err := s.open(db, m)
	s.must(err)
	j.reach(m, firstItems)
	s.exec("TRUNCATE items")
	j.reach(m, "")
}

func TestLostChangesAreRefused(t *testing.T) {
	t.Parallel()
	const drop, again = "SELECT pg_drop_replication_slot('@')", "SELECT pg_create_logical_replication_slot('@', 'pgoutput')"
	for name, c := range map[string]struct {
		spoil []string
		words string
	}{
		"dropped":     {[]string{drop}, "is gone"},
		"made again":  {[]string{drop, again}, "has only the changes from"},
		"advanced":    {[]string{"UPDATE items SET n = n", "SELECT pg_replication_slot_advance('@', pg_current_wal_flush_lsn())"}, "has only the changes from"},
		"republished": {[]string{"ALTER PUBLICATION @ DROP TABLE items", "ALTER PUBLICATION @ ADD TABLE items"}, "taken out of publication"},
		"unpublished": {[]string{"DROP PUBLICATION @"}, "taken out of publication"},
		"new table":   {[]string{"DROP TABLE items", items}, "another of that name"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchema(t, logical, items)
			j, m := s.loadItems()
			j.stop()
			s.exec(c.spoil...)
			s.lost(m, c.words)
		})
	}
}

// lost follows the remedy for a job that cannot go on.
func (s *schema) lost(m *mirror[int, item], words string) {
	s.Helper()
	err := s.refusal(s.Database, m)
	if s.refused(err, words); !errors.Is(err, connector.ErrInputChanged) {
		s.Errorf("%v is not ErrInputChanged", err)
	}
	s.refused(err, "call Slot.Drop")
	s.must(s.slot().Drop(s.Context()))
	s.loadItems()
}

// It changes the whole server, so it runs alone.
func TestInvalidatedSlotIsRefused(t *testing.T) {
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	j.stop()
	reset := func() { s.exec("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()") }
	defer reset()
	s.exec("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
	s.until("the slot is lost", func() bool {
		s.exec("UPDATE items SET n = n", "SELECT pg_switch_wal()", "CHECKPOINT")
		return s.query("SELECT wal_status FROM pg_replication_slots WHERE slot_name = '@'") == "lost"
	})
	reset()
	s.lost(m, "has invalidated slot")
}

func TestAnotherServerIsRefused(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items)
	j, m := s.loadItems()
	j.stop()
	s.refused(s.refusal(postgres.Database{URL: os.Getenv(plain)}, m), "ALTER SYSTEM SET wal_level = logical")
	position := m.position
	for words, edit := range map[string][2]string{
		"is not the server that the job was reading": {`"system":"`, `"system":"1`},
		"as after a restore":                         {`"lsn":"`, `"lsn":"FF`},
		"or a failover":                              {`"timeline":1`, `"timeline":2`},
		"upgrade Millrace":                           {`"v":1`, `"v":2`},
		"was reading slot":                           {`"slot":"`, `"slot":"x`},
	} {
		m.position = strings.Replace(position, edit[0], edit[1], 1)
		s.refused(s.refusal(s.Database, m), words)
	}
}

func TestPasswordsStayOutOfErrorsLogsAndPositions(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	var shown bytes.Buffer
	for _, address := range []string{
		"postgres://ann:" + secret + "@127.0.0.1:port/db", "postgres://ann:1/" + secret + "@127.0.0.1/db", "postgres://ann:x@" + secret + "@127.0.0.1/db",
		"postgres://ann:" + secret + "%zz@127.0.0.1/db", "host=127.0.0.1 password='" + secret, "ann:" + secret + "@127.0.0.1", "",
	} {
		db := postgres.Database{URL: address}
		_, err := postgres.Changes[int, item](postgres.NewSlot(db, "s"), "items").Partitions(t.Context())
		if err == nil || !strings.Contains(err.Error(), "postgres://user:password@host") {
			t.Errorf("%q gave %v", address, err)
		}
		fmt.Fprintf(&shown, "%v %+v %#v", err, db, db)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "db", db)
	}
	defer func() {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("the password is in: %s", &shown)
		}
	}()
	s := newSchema(t, logical, items)
	wrong := s.edited(func(u *url.URL) { u.User = url.UserPassword("postgres", secret) })
	err := postgres.Append[item](wrong, "items").Discard(t.Context(), "job")
	s.refused(err, "password authentication failed")
	db := s.role(secret)
	s.exec("ALTER ROLE @ SUPERUSER")
	m := &mirror[int, item]{table: "items"}
	j, openErr := s.open(db, m)
	s.must(openErr)
	j.reach(m, firstItems)
	fmt.Fprintf(&shown, "%v %#v %v %s", err, err, db, m.position)
}

func TestMistakesAreReportedTogether(t *testing.T) {
	t.Parallel()
	type unnamed struct{ N complex128 }
	sink := postgres.Upsert[int, unnamed](postgres.Database{}, strings.Repeat("x", 64), postgres.SinkOptions{Create: true})
	err := sink.Discard(t.Context(), "job")
	for _, words := range []string{"URL is empty", "cannot be a name", "set SinkOptions.Key", "field N has no type"} {
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%v lacks %q", err, words)
		}
	}
}
