package main

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	random "math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-streams/millrace/internal/kafkatest"
)

//go:embed schema.sql
var schema string

const asJob = "REVENUE_TEST_JOB"

func TestMain(m *testing.M) {
	if os.Getenv(asJob) != "" {
		main()
		return
	}
	m.Run()
}

// The proofs restart the server, so nothing else may be using it:
//
//	REVENUE_KILLS=50 scripts/postgres run go test -v ./examples/revenue
func TestKilledEmbedded(t *testing.T) { newProof(t).run() }

func TestKilledOnKafka(t *testing.T) {
	p, cluster := newProof(t), kafkatest.New(t)
	p.env = append(p.env, "MILLRACE_BOOTSTRAP_SERVERS="+strings.Join(cluster.Brokers, ","), "MILLRACE_APPLICATION_ID="+cluster.Name("revenue"),
		"MILLRACE_GROUP_INSTANCE_ID=only")
	p.run()
}

type proof struct {
	*testing.T
	url   string
	kills int
	env   []string
}

func newProof(t *testing.T) *proof {
	kills, _ := strconv.Atoi(os.Getenv("REVENUE_KILLS"))
	if kills == 0 {
		t.Skip("it needs REVENUE_KILLS, and scripts/postgres run")
	}
	if os.Getenv("MILLRACE_TEST_POSTGRES") == "" {
		t.Fatal("there is no server; use scripts/postgres run")
	}
	name := "revenue_" + strings.ToLower(rand.Text()[:8])
	p := &proof{T: t, url: os.Getenv("MILLRACE_TEST_POSTGRES") + "&search_path=" + name, kills: kills}
	p.env = []string{asJob + "=1", "DATABASE_URL=" + p.url, "MILLRACE_STATE_DIR=" + t.TempDir(), "MILLRACE_PARALLELISM_DEFAULT=2"}
	p.must("CREATE SCHEMA " + name + ";" + schema + `
		INSERT INTO customers SELECT i, '', 'r' || i % 40 FROM generate_series(3, 2000) i;
		INSERT INTO orders (customer_id, cents) SELECT i % 2100, i % 997 FROM generate_series(1, 30000) i`)
	t.Cleanup(func() {
		if j := p.start("-drop"); <-j.ended != nil {
			t.Errorf("dropping the slot: %s", &j.log)
		}
		p.must("DROP SCHEMA " + name + " CASCADE")
	})
	return p
}

// query returns the first cell of the last statement.
func (p *proof) query(sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, p.url)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func (p *proof) must(sql string) string {
	p.Helper()
	cell, err := p.query(sql)
	if err != nil {
		p.Fatal(err)
	}
	return cell
}

type job struct {
	*exec.Cmd
	log   bytes.Buffer
	ended chan error
}

func (p *proof) start(args ...string) *job {
	j := &job{Cmd: exec.Command(os.Args[0], args...), ended: make(chan error, 1)}
	j.Env, j.Stderr = p.env, &j.log
	if err := j.Start(); err != nil {
		p.Fatal(err)
	}
	go func() { j.ended <- j.Wait() }()
	return j
}

// await fails if the job ends by itself, or if done stays false.
func (p *proof) await(j *job, what string, done func() bool) {
	p.Helper()
	for deadline := time.After(90 * time.Second); !done(); {
		select {
		case err := <-j.ended:
			p.Fatalf("the job ended with %v:\n%s", err, &j.log)
		case <-deadline:
			p.kill(j)
			p.Fatalf("waited in vain until %s:\n%s", what, &j.log)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (p *proof) kill(j *job) {
	p.Helper()
	_ = j.Process.Kill() // If it has ended, its state says how.
	if err := <-j.ended; j.ProcessState.Exited() {
		p.Fatalf("the job ended by itself, with %v:\n%s", err, &j.log)
	}
}

const (
	listed  = "SELECT string_agg(format('%s %s %s', region, orders, cents), ', ' ORDER BY region) FROM "
	written = listed + "revenue"
	grouped = listed + "(SELECT region, count(*) AS orders, sum(cents) AS cents FROM orders JOIN customers c ON c.id = customer_id GROUP BY region) g"
)

func (p *proof) run() {
	ctx, stopWriting := context.WithCancel(p.Context())
	var writer sync.WaitGroup
	var transactions, restarts int
	writer.Go(func() { transactions = p.write(ctx) })
	defer writer.Wait()
	defer stopWriting()

	for kill := range p.kills {
		j := p.start()
		// Two runs in three get to commit. The others die as they start, as does the first.
		commits := func() {
			before, _ := p.query(written)
			p.await(j, "it has committed", func() bool {
				now, err := p.query(written)
				return err == nil && now != before
			})
		}
		if kill%3 != 0 {
			commits()
		}
		if kill%5 == 1 {
			mode := []string{"immediate", "fast"}[restarts%2]
			if output, err := exec.Command("../../scripts/postgres", "restart", mode).CombinedOutput(); err != nil {
				p.kill(j)
				p.Fatalf("restarting the server: %v: %s", err, output)
			}
			restarts++
			commits()
		}
		time.Sleep(random.N(400 * time.Millisecond))
		p.kill(j)
	}

	j := p.start()
	stopWriting()
	writer.Wait()
	want, got := p.must(grouped), ""
	defer func() {
		if p.Failed() {
			p.Logf("the table has %s\nGROUP BY has %s", got, want)
		}
	}()
	p.await(j, "the table equals the GROUP BY", func() bool {
		got, _ = p.query(written)
		return got == want
	})
	_ = j.Process.Signal(syscall.SIGTERM) // If it has ended, the next line says how.
	if err := <-j.ended; err != nil {
		p.Fatalf("stopping gave %v:\n%s", err, &j.log)
	}
	if got = p.must(written); got != want {
		p.Error("the table changed as the job stopped")
	}
	if staged := p.must("SELECT count(*) FROM millrace_staged_revenue"); staged != "0" {
		p.Errorf("%s staged batches are left", staged)
	}
	p.Logf("%d regions are equal after %d transactions, %d kills and %d restarts", strings.Count(want, ",")+1, transactions, p.kills, restarts)
}

// In these, ? is a customer, and # an order.
var changes = []string{
	"INSERT INTO orders (customer_id, cents) SELECT ?, i FROM generate_series(1, 3) i",
	"UPDATE orders SET cents = cents + 7 WHERE id = #",
	"UPDATE orders SET customer_id = ? WHERE id = #",
	"UPDATE orders SET id = DEFAULT WHERE id = #",
	"DELETE FROM orders WHERE id IN (#, # + 1)",
	"INSERT INTO customers VALUES (?, '', 'r' || # % 40) ON CONFLICT (id) DO UPDATE SET region = excluded.region",
	"UPDATE customers SET region = 'alone' || ? % 5 WHERE id = ? % 5",
	"DELETE FROM customers WHERE id = ? AND # % 2 = 0",
}

// write commits transactions of a few changes until ctx ends, and returns how many.
func (p *proof) write(ctx context.Context) (transactions int) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		conn, err := pgconn.Connect(ctx, p.url)
		if err != nil {
			continue // The server is restarting.
		}
		for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			var sql strings.Builder
			for range 1 + random.N(4) {
				ids := strings.NewReplacer("?", fmt.Sprint(random.N(2100)), "#", fmt.Sprint(random.N(30_000+transactions)))
				sql.WriteString(ids.Replace(changes[random.N(len(changes))]) + ";")
			}
			if err = conn.Exec(context.Background(), sql.String()).Close(); err == nil {
				transactions++
			} else if !conn.IsClosed() {
				p.Errorf("%s: %v", &sql, err)
			}
		}
		_ = conn.Close(context.Background())
	}
	return transactions
}
