package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/postgres"
	"github.com/millrace-streams/millrace/millracetest"
)

func put[K comparable, V any](key K, value V) millrace.Record[K, V] {
	return millrace.Record[K, V]{Key: key, Value: millrace.Some(value)}
}

type writer[T any] struct {
	*schema
	sink   connector.Sink[T]
	writer connector.Writer[T]
	causes []error
}

func openWriter[T any](s *schema, sink connector.Sink[T], job string) *writer[T] {
	s.Helper()
	s.must(sink.Discard(s.Context(), job))
	w, err := sink.Open(s.Context(), job, 0)
	s.must(err)
	s.Cleanup(func() { _ = w.Close() })
	return &writer[T]{schema: s, sink: sink, writer: w}
}

// expectBad writes rows as a runtime does, and expects so many to be bad.
func (w *writer[T]) expectBad(want int, rows ...T) {
	w.Helper()
	for w.causes = nil; len(rows) > 0; {
		n, err := w.writer.Write(w.Context(), rows)
		if errors.Is(err, connector.ErrBadRow) {
			w.causes, n, err = append(w.causes, err), n+1, nil
		}
		w.must(err)
		rows = rows[n:]
	}
	if len(w.causes) != want {
		w.Fatalf("%d rows must be bad, and these were: %v", want, w.causes)
	}
}

func (w *writer[T]) prepare() string {
	w.Helper()
	receipt, err := w.writer.Prepare(w.Context(), 1)
	w.must(err)
	return receipt
}

func (w *writer[T]) commit() {
	w.Helper()
	w.must(w.sink.Commit(w.Context(), []string{w.prepare()}))
}

func TestSinkSuite(t *testing.T) {
	t.Parallel()
	visible := func(s *schema, columns string) (numbers []int) {
		for field := range strings.FieldsSeq(strings.ReplaceAll(s.query("SELECT "+columns+" FROM items"), ",", " ")) {
			n, _ := strconv.Atoi(field)
			numbers = append(numbers, n)
		}
		return numbers
	}
	for _, constraint := range []string{"", "UNIQUE"} {
		s := newSchema(t, plain, "CREATE TABLE items (id serial PRIMARY KEY, n int "+constraint+")")
		s.expect("SHOW max_prepared_transactions", "0")
		millracetest.SinkSuite[int]{
			New: func() connector.Sink[int] {
				return postgres.Append[int](s.Database, "items", postgres.SinkOptions{Value: "n"})
			},
			Row:     func(i int) int { return i },
			BadRow:  func() int { return beyondInt },
			Visible: func() []int { return visible(s, "n") },
		}.Run(t)
		s.exec("TRUNCATE items")
		millracetest.SinkSuite[millrace.Record[int, int]]{
			New: func() connector.Sink[millrace.Record[int, int]] {
				return postgres.Upsert[int, int](s.Database, "items")
			},
			Row:    func(i int) millrace.Record[int, int] { return put(i, i) },
			Update: func(r millrace.Record[int, int]) millrace.Record[int, int] { return put(r.Key, r.Value.Value+1000) },
			BadRow: func() millrace.Record[int, int] { return put(-1, beyondInt) },
			Visible: func() (rows []millrace.Record[int, int]) {
				for row := range slices.Chunk(visible(s, "id, n"), 2) {
					rows = append(rows, put(row[0], row[1]))
				}
				return rows
			},
		}.Run(t)
	}
}

func TestUpsertsAndDeletesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain)
	w := openWriter(s, postgres.Upsert[lineKey, note](s.Database, "lines", postgres.SinkOptions{Create: true}), "job")
	model := map[lineKey]string{}
	for round := range 6 {
		var rows []millrace.Record[lineKey, note]
		for i := range 200 {
			key, text := lineKey{rand.N(10), []string{"", "a\tb", `"\`}[rand.N(3)]}, fmt.Sprint(round, "-", i)
			if round == 3 {
				text += strings.Repeat("x", 30_000) // several parts
			}
			if rows, model[key] = append(rows, put(key, note{text})), text; rand.N(3) == 0 {
				rows = append(rows, millrace.Record[lineKey, note]{Key: key})
				delete(model, key)
			}
		}
		w.expectBad(0, rows...)
		w.commit()
		s.expect("SELECT count(*) FROM lines", fmt.Sprint(len(model)))
		for key, text := range model {
			s.expect(fmt.Sprintf(`SELECT text FROM lines WHERE line = %d AND "order name" = '%s'`, key.Line, key.Order), text)
		}
	}
	s.expect("SELECT count(*) FROM millrace_staged_lines", "0")
}

func TestRowsThatTheTableRefusesAreBad(t *testing.T) {
	t.Parallel()
	const raise = `text); CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF NEW.v = 'bad' THEN RAISE 'not that' USING ERRCODE = 'ZZ001'; END IF; RETURN NEW; END $$;
		CREATE TRIGGER no BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION no(`
	var noise strings.Builder
	for range 1000 {
		fmt.Fprintf(&noise, "%x", rand.Uint64())
	}
	some := millrace.Some[string]
	for _, c := range []struct {
		column string
		bad    millrace.Optional[string]
		words  string
	}{
		{"int", some("bad"), "invalid input syntax"},
		{"varchar(2)", some("bad"), "too long"},
		{"text NOT NULL", millrace.Optional[string]{}, `of relation "t" violates not-null`},
		{"text CHECK (v <> 'bad')", some("bad"), `"t_v_check"`},
		{"text, limits int DEFAULT 2, CHECK (length(v) <= limits)", some("bad"), "check constraint"},
		{"text UNIQUE", some("1"), "already exists; rows of different keys"},
		{"text REFERENCES parents DEFERRABLE INITIALLY DEFERRED", some("bad"), "foreign key"},
		{raise, some("bad"), "not that"},
		{"text); CREATE INDEX ON t (v", some(noise.String()), "index row"},
		{"text", some("a\x00b"), "NUL byte"},
		{"text", some("\xff"), "not UTF-8"},
	} {
		t.Run(c.words, func(t *testing.T) {
			s := newSchema(t, plain, "CREATE TABLE parents AS SELECT i::text FROM generate_series(1, 9) i; ALTER TABLE parents ADD UNIQUE (i), ADD PRIMARY KEY (i)",
				"CREATE TABLE t (id int PRIMARY KEY, v "+c.column+")")
			w := openWriter(s, postgres.Upsert[int, millrace.Optional[string]](s.Database, "t", postgres.SinkOptions{Value: "v"}), "job")
			w.expectBad(1, put(1, some("1")), put(2, some("2")), put(2, c.bad), put(3, some("3")))
			s.refused(w.causes[0], c.words)
			first := w.prepare()
			w.expectBad(2, put(4, c.bad), put(5, some("5")), put(beyondInt, some("6")))
			s.must(w.sink.Commit(t.Context(), []string{first}))
			w.expectBad(1, put(6, c.bad))
			w.commit()
			s.expect("SELECT id, v FROM t ORDER BY id", "1,1 2,2 3,3 5,5")
			s.expect("SELECT count(*) FROM millrace_staged_t", "0")
		})
	}
}

// beyondInt is too large for an int column.
const beyondInt = 1 << 31

func TestDeadLettersThatAreNotText(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain)
	w := openWriter(s, postgres.Append[millrace.DeadLetter](s.Database, "dead", postgres.SinkOptions{Create: true}), "job")
	w.expectBad(0, millrace.DeadLetter{Cause: "a\x00", Key: "\x00\x07", Value: "\xff"}, millrace.DeadLetter{Cause: "b", Key: `\x`, Value: "é"})
	w.commit()
	s.expect("SELECT cause, key, value FROM dead ORDER BY cause", "a\ufffd"+`,\x0007,\xff b,\x5c78,é`)
}

func TestTrialSeesTheUncommittedRowsOfAllTasks(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, "CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE); CREATE TABLE uses (id int REFERENCES t)",
		"INSERT INTO t VALUES (1, 'a'), (9, 'z'); INSERT INTO uses VALUES (9)")
	sink := postgres.Upsert[int, string](s.Database, "t")
	one, other := openWriter(s, sink, "job"), openWriter(s, sink, "job")
	one.expectBad(1, put(1, "b"), millrace.Record[int, string]{Key: 9})
	other.expectBad(2, put(2, "a"), put(3, "b"), millrace.Record[int, string]{NoKey: true})
	s.must(sink.Commit(t.Context(), []string{other.prepare(), one.prepare()}))
	s.expect("SELECT * FROM t ORDER BY id", "1,b 2,a 9,z")
}

func TestRowRefusedOnlyAtItsCommitIsKept(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, "CREATE TABLE t (id int PRIMARY KEY, v varchar(3))")
	w := openWriter(s, postgres.Upsert[int, string](s.Database, "t"), "job")
	w.expectBad(0, put(1, "no"), put(2, "no"), put(3, "ok"), put(2, "ok"))
	s.exec("ALTER TABLE t ADD CHECK (v <> 'no'), ALTER v TYPE text")
	w.commit()
	s.expect("SELECT * FROM t ORDER BY id", "2,ok 3,ok")
	s.must(w.sink.Discard(t.Context(), "job"))
	s.expect("SELECT convert_from(rows, 'UTF8'), refused LIKE '%t_v_check%' FROM millrace_staged_t", `{"id":"1","v":"no"},t`)
	w.expectBad(1, put(4, "longer"), put(5, "no"))
	s.refused(w.causes[0], "t_v_check")
}

// These types need no check by the server, so their extremes must all be taken.
func TestExtremesOfTypesThatAlwaysFit(t *testing.T) {
	t.Parallel()
	type row struct {
		Count uint32
		Ratio float64
		At    time.Time
		Took  time.Duration
		Text  *string
	}
	s := newSchema(t, plain)
	w := openWriter(s, postgres.Append[row](s.Database, "t", postgres.SinkOptions{Create: true}), "job")
	year := func(n int) time.Time { return time.Date(n, 1, 1, 0, 0, 0, 0, time.UTC) }
	w.expectBad(3, row{}, row{At: year(300_000)}, row{At: year(-5000)}, row{Text: new("\x00")}, row{Ratio: math.NaN()},
		row{math.MaxUint32, math.MaxFloat64, year(294_276), math.MaxInt64, new("\uffff")},
		row{0, math.SmallestNonzeroFloat64, year(-4712), math.MinInt64, new("")})
	w.commit()
	s.expect("SELECT count(*), (SELECT count(*) FROM millrace_staged_t) FROM t", "4,0")
}

func TestKeysThatOnlyTheServerFindsEqual(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, "CREATE TABLE t (id numeric PRIMARY KEY, v int)")
	w := openWriter(s, postgres.Upsert[string, int](s.Database, "t"), "job")
	w.expectBad(0, put("1.0", 1), put("1.00", 2))
	w.commit()
	s.expect("SELECT v FROM t", "2")
}

func TestFormerOwnersCommitAtTheSameTime(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain)
	newSink := func() connector.Sink[item] {
		return postgres.Append[item](s.Database, "log", postgres.SinkOptions{Create: true})
	}
	w := openWriter(s, newSink(), "job")
	w.expectBad(0, make([]item, 5000)...)
	receipts := []string{w.prepare()}
	errs := make([]error, 4)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = newSink().Commit(t.Context(), receipts) })
	}
	group.Wait()
	s.must(errors.Join(errs...))
	s.expect("SELECT count(*) FROM log", "5000")

	s.exec("DROP TABLE millrace_staged_log")
	s.exec(s.refused(newSink().Commit(t.Context(), receipts), "is not there"))
	s.must(newSink().Commit(t.Context(), receipts))
}

func TestFormerOwnerFrozenInItsCommit(t *testing.T) {
	t.Parallel()
	if os.Getenv("MILLRACE_REQUIRE_POSTGRES") != "1" {
		t.Skip("it waits for 20 seconds; set MILLRACE_REQUIRE_POSTGRES=1")
	}
	s := newSchema(t, plain, "CREATE TABLE log (n int)")
	w := openWriter(s, postgres.Append[item](s.Database, "log"), "job")
	w.expectBad(0, make([]item, 50_000)...)
	receipts := []string{w.prepare()}
	frozen, _ := s.flaky(func(connection int) int64 {
		if connection > 2 {
			return 0 // A frozen process does not connect again.
		}
		return -50_000
	})
	go func() { _ = postgres.Append[item](frozen, "log").Commit(t.Context(), receipts) }()
	s.until("it is frozen", func() bool {
		return s.query("SELECT count(*) FROM pg_stat_progress_copy WHERE relid = 'log'::regclass") == "1"
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s.must(w.sink.Commit(ctx, receipts))
	s.expect("SELECT count(*) FROM log", "50000")
}

func TestRowsStagedBeforeAnEditAreCommittedAsTheyWere(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, items)
	before := openWriter(s, postgres.Upsert[int, item](s.Database, "items"), "job")
	before.expectBad(0, put(1, item{11}))
	receipt := before.prepare()
	s.exec("ALTER TABLE items ADD tax int DEFAULT 7")
	type taxed struct{ Tax, N int }
	sink := postgres.Upsert[int, taxed](s.Database, "items")
	s.must(sink.Commit(t.Context(), []string{receipt}))
	after := openWriter(s, sink, "job-r2")
	after.expectBad(0, put(2, taxed{8, 21}))
	after.commit()
	s.expect("SELECT * FROM items ORDER BY id", "1,11,7 2,21,8")
}

func TestSinkAndLookupOutlastLostConnections(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, "CREATE TABLE log (n int PRIMARY KEY)")
	db, connections := s.flaky(func(connection int) int64 {
		if connection%3 == 1 {
			return 0
		}
		return 9000 + rand.Int64N(6000)
	})
	w, lookup := openWriter(s, postgres.Append[item](db, "log"), "job"), postgres.Lookup[int, item](db, "log")
	for i := range 25 {
		w.expectBad(1, item{2 * i}, item{2*i + 1}, item{0})
		w.commit()
		if found, err := lookup.Find(t.Context(), []int{2 * i}); err != nil || len(found) != 1 {
			t.Fatalf("got %v and %v", found, err)
		}
	}
	if s.expect("SELECT count(*), (SELECT count(*) FROM millrace_staged_log) FROM log", "50,0"); connections() < 10 {
		t.Errorf("there were only %d connections", connections())
	}
}

func TestUnfitSinkTables(t *testing.T) {
	t.Parallel()
	s := newSchema(t, plain, "CREATE TABLE t (id int, n int, other int NOT NULL)")
	db := s.role("secret")
	start := func() error {
		return postgres.Upsert[int, item](db, "t", postgres.SinkOptions{Key: "id"}).Discard(t.Context(), "job")
	}
	s.exec(s.refused(start(), "may not create the table"))
	s.refused(start(), `column "other" is NOT NULL and has no default`)
	s.exec("ALTER TABLE t ALTER other SET DEFAULT 0")
	s.exec(s.refused(start(), "not a key of the table"))
	s.refused(start(), "for upserts SELECT, UPDATE and DELETE")
	s.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON t TO @; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t USING (n < 10)")
	w := openWriter(s, postgres.Upsert[int, item](db, "t", postgres.SinkOptions{Key: "id"}), "job")
	w.expectBad(1, put(1, item{1}), put(2, item{20}))
	w.commit()
	s.expect("SELECT * FROM t", "1,1,0")
	s.refused(postgres.Append[item](db, "none").Discard(t.Context(), "job"), "set SinkOptions.Create")
}

func TestNamesAndValuesStayText(t *testing.T) {
	t.Parallel()
	const table, text = `a.b"; DROP TABLE items; --'$$%s\ and a tail that makes it long`, `'); DROP TABLE items; --`
	type row struct {
		Text string `db:"x\"); DROP TABLE items; --"`
	}
	s := newSchema(t, logical, items)
	w := openWriter(s, postgres.Upsert[string, row](s.Database, table, postgres.SinkOptions{Schema: s.name, Create: true, Key: `%I "k"`}), text)
	w.expectBad(0, put(text, row{text}), put("", row{}), millrace.Record[string, row]{Key: text + text})
	w.commit()
	m := &mirror[string, row]{table: table, options: postgres.TableOptions{Schema: s.name, ChunkRows: 1}}
	s.exec(s.refused(s.refusal(s.Database, m), "can be long"))
	j := s.start(m)
	j.reach(m, text+"={"+text+"} ={}")
	found, err := postgres.Lookup[string, row](s.Database, s.name+"."+table).Find(t.Context(), []string{text})
	if s.must(err); found[text].Text != text {
		t.Errorf("got %v", found)
	}
	s.exec(`TRUNCATE "` + strings.ReplaceAll(table, `"`, `""`) + `"`)
	j.reach(m, "")
	s.expect("SELECT count(*) FROM items", "2")

	type typed struct {
		N int `dbtype:"int); DROP TABLE items; --"`
	}
	s.refused(postgres.Append[typed](s.Database, "typed", postgres.SinkOptions{Create: true}).Discard(t.Context(), "job"), "has no type")
}
