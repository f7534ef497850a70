package postgres_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/postgres"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSourceSuite(t *testing.T) {
	t.Parallel()
	type record = millrace.Record[int, item]
	s := newSchema(t, logical, items, "ALTER TABLE items ALTER n DROP NOT NULL; INSERT INTO items VALUES (3, NULL), (4, 40)")
	millracetest.SourceSuite[record]{
		New: func() connector.Source[record] {
			return postgres.Changes[int, item](s.slot(), "items", postgres.TableOptions{ChunkRows: 2})
		},
		Want:  map[string][]record{"changes": {put(1, item{10}), put(2, item{20}), put(4, item{40})}},
		Equal: func(a, b record) bool { return a.Key == b.Key && a.Value == b.Value }, // A chunk has the time of its reading.
		Live:  true,
	}.Run(t)
}

func TestImmediateJoinFindsTheRowThatCameBefore(t *testing.T) {
	t.Parallel()
	type record = millrace.Record[int, item]
	s := newSchema(t, logical, items, "CREATE TABLE sales (id int PRIMARY KEY REFERENCES items, n int NOT NULL); INSERT INTO sales VALUES (1, 0)",
		"CREATE TABLE joined (n int)")
	sales, prices, out := millrace.Topic[int, item]{Name: "sales"}, millrace.Topic[int, item]{Name: "prices"}, millrace.Topic[int, item]{Name: "out"}
	topology, slot := millrace.NewTopology(), s.slot()
	millrace.LeftJoinTable(millrace.Read(topology, sales), millrace.ReadTable(topology, prices, millrace.Store[int, item]{Name: "prices"}),
		func(_ int, _ item, price millrace.Optional[item]) item { return price.Value }).Write(out)
	slow := local.WrapSource(postgres.Changes[int, item](slot, "items"), func(ctx context.Context, r local.Reader[record], rows []local.Row[record]) (int, error) {
		n, err := r.Read(ctx, rows)
		if n > 0 {
			time.Sleep(50 * time.Millisecond)
		}
		return n, err
	})
	app, err := local.New(topology, local.Config{StateDir: t.TempDir(), CheckpointEvery: 100 * time.Millisecond}, local.FromRecords(prices, slow),
		local.FromRecords(sales, postgres.Changes[int, item](slot, "sales")), local.To(out, postgres.Append[item](s.Database, "joined")))
	s.must(err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- app.Run(ctx) }()
	defer func() {
		stop()
		s.must(<-ended)
	}()
	for id := 3; id <= 6; id++ {
		s.until("the last sale is joined", func() bool { return s.query("SELECT count(*) + 2 FROM joined") == strconv.Itoa(id) })
		s.exec(fmt.Sprintf("INSERT INTO items VALUES (%d, %[1]d0); INSERT INTO sales VALUES (%[1]d, 0)", id))
	}
	s.expect("SELECT n FROM joined WHERE n < 60 ORDER BY n", "10 30 40 50")
}

// copyItems runs a job that copies a table, and returns a function that waits for its end.
func copyItems(ctx context.Context, s *schema, cfg local.Config) (wait func() error) {
	in, out := millrace.Topic[int, item]{Name: "in"}, millrace.Topic[int, item]{Name: "out"}
	dead := millrace.Topic[string, millrace.DeadLetter]{Name: "dead"}
	topology := millrace.NewTopology()
	topology.DeadLetterTo(dead)
	millrace.ReadTable(topology, in, millrace.Store[int, item]{Name: "items"}).Write(out)
	cfg.StateDir, cfg.Partitions, cfg.CheckpointEvery = s.TempDir(), 2, 100*time.Millisecond
	app, err := local.New(topology, cfg,
		local.FromRecords(in, postgres.Changes[int, item](s.slot(), "items")),
		local.ToRecords(out, postgres.Upsert[int, item](s.Database, "copy")),
		local.To(dead, postgres.Append[millrace.DeadLetter](s.Database, "dead", postgres.SinkOptions{Create: true})))
	s.must(err)
	ended := make(chan error, 1)
	go func() { ended <- app.Run(ctx) }()
	return func() error {
		select {
		case err := <-ended:
			return err
		case <-time.After(patience):
			s.Fatal("the job does not end")
			return nil
		}
	}
}

func TestEmbeddedJobIsTakenOverAndReleasesTheLog(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, items, "CREATE TABLE copy (id int PRIMARY KEY, n int CHECK (n > 0)); CREATE TABLE other (n int)")
	copied := func(want string) {
		t.Helper()
		s.until("the copy has "+want, func() bool { return s.query("SELECT * FROM copy ORDER BY id") == want })
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	cfg := local.Config{Checkpoints: t.TempDir()}
	first := copyItems(ctx, s, cfg)
	copied("1,10 2,20")
	s.exec("INSERT INTO items VALUES (3, -1), (4, 40); DELETE FROM items WHERE id = 1")
	copied("2,20 4,40")

	second := copyItems(ctx, s, cfg)
	if err := first(); err == nil {
		t.Error("the first run was not fenced")
	}
	s.exec("UPDATE items SET n = 21 WHERE id = 2")
	copied("2,21 4,40")
	if cause := s.query("SELECT cause FROM dead"); strings.Count(cause, "copy_n_check") != 1 {
		t.Errorf("the dead letters are: %s", cause)
	}

	s.exec("INSERT INTO other VALUES (1)")
	released := "SELECT confirmed_flush_lsn >= '" + s.query("SELECT pg_current_wal_flush_lsn()") + "' FROM pg_replication_slots WHERE slot_name = '@'"
	s.until("the log is released", func() bool { return s.query(released) == "t" })
	stop()
	s.must(second())
}
