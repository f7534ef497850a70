//go:build bench

// Package database has the workloads that read and write PostgreSQL.
package database

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/connector/postgres"
	"github.com/millrace-streams/millrace/local"
)

// Workloads have no models, since the harness checks them against the server.
var Workloads = map[string]generated.Workload{"changes": {Run: changes}, "upserts": {Run: upserts}, "bare-upserts": {Run: bareUpserts}}

type order struct {
	ID, Customer, Cents int64
	At                  time.Time
	Note                string
}

var (
	input  = millrace.Topic[int64, order]{Name: "input", Key: func(o order) int64 { return o.ID }}
	output = millrace.Topic[int64, order]{Name: "output"}
)

func copyAll() *millrace.Topology {
	t := millrace.NewTopology()
	millrace.Read(t, input).Write(output)
	return t
}

// changes stops once it has had the job's records. It goes on from a copy of job.State, or else leaves its state there.
func changes(ctx context.Context, job trial.Job) (trial.Result, error) {
	if err := os.CopyFS(job.Dir, os.DirFS(job.State)); errors.Is(err, os.ErrNotExist) {
		job.Dir = job.State
	} else if err != nil {
		return trial.Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var rows atomic.Int64
	sink := &generated.Sink[order]{Hash: func(o *order) int64 {
		if rows.Add(1) == job.Records {
			stop()
		}
		return trial.Hash(o.ID+o.Customer, o.Cents, o.At.Unix(), int64(len(o.Note)))
	}}
	slot := postgres.NewSlot(postgres.Database{URL: job.Database}, "bench")
	return generated.Run(ctx, job, copyAll(), sink, local.FromRecords(input, postgres.Changes[int64, order](slot, "orders")), local.To(output, sink))
}

// nthOrder goes through all the keys in turn, so that no batch has one twice.
func nthOrder(job *trial.Job, n int64) order {
	return order{n % job.Keys, trial.Below(trial.Mix(n), 100_000), n, time.UnixMilli(trial.Time(n)), trial.Noise(n, 24)}
}

func upserts(ctx context.Context, job trial.Job) (trial.Result, error) {
	from := generated.Source[order]{Records: job.Records, Make: func(n int64, o *order) { *o = nthOrder(&job, n) }}
	to := postgres.Upsert[int64, order](postgres.Database{URL: job.Database}, "latest")
	return generated.Run(ctx, job, copyAll(), new(generated.Sink[order]), local.From(input, from), local.ToRecords(output, to))
}

// bareUpserts is pgx alone. Each transaction copies a batch to a temporary table in binary, and upserts it.
func bareUpserts(ctx context.Context, job trial.Job) (trial.Result, error) {
	start := time.Now()
	conn, err := pgx.Connect(ctx, job.Database)
	if err != nil {
		return trial.Result{}, err
	}
	_, err = conn.Exec(ctx, "CREATE TEMPORARY TABLE batch (LIKE latest) ON COMMIT DELETE ROWS")
	batch, cells := min(20_000, job.Keys), make([]any, 5)
	for first := int64(0); first < job.Records && err == nil; first += batch {
		err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			rows := pgx.CopyFromSlice(int(min(batch, job.Records-first)), func(i int) ([]any, error) {
				o := nthOrder(&job, first+int64(i))
				return append(cells[:0], o.ID, o.Customer, o.Cents, o.At, o.Note), nil
			})
			if _, err := tx.CopyFrom(ctx, pgx.Identifier{"batch"}, []string{"id", "customer", "cents", "at", "note"}, rows); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, `INSERT INTO latest SELECT * FROM batch ON CONFLICT (id)
				DO UPDATE SET customer = excluded.customer, cents = excluded.cents, at = excluded.at, note = excluded.note`)
			return err
		})
	}
	return trial.Result{Read: job.Records, Seconds: time.Since(start).Seconds()}, errors.Join(err, conn.Close(ctx))
}
