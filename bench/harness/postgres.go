package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

const (
	postgresPrefix = "postgres-"
	orderColumns   = "(id bigint PRIMARY KEY, customer bigint NOT NULL, cents bigint NOT NULL, at timestamptz NOT NULL, note text NOT NULL)"
)

// A database is the servers that scripts/postgres has started for one workload.
type database struct {
	*session
	bin, logical, plain string
}

func (s *session) withPostgres(ctx context.Context, f func(*database) error) (err error) {
	script := func(ctx context.Context, verb string) (string, error) {
		port := "MILLRACE_POSTGRES_PORT=" + cmp.Or(os.Getenv("MILLRACE_POSTGRES_PORT"), "25432")
		return tool(ctx, "", "env", port, "bash", "-c", verb, filepath.Join(s.bench, "..", "scripts", "postgres"))
	}
	if _, err := script(ctx, `"$0" up`); err != nil {
		return err
	}
	defer func() {
		_, stopErr := script(context.WithoutCancel(ctx), `"$0" down`)
		err = errors.Join(err, stopErr)
	}()
	output, err := script(ctx, `eval "$("$0" env)"; printf '%s\n' "$MILLRACE_POSTGRES_BIN" "$MILLRACE_TEST_POSTGRES" "$MILLRACE_TEST_POSTGRES_DEFAULT"`)
	lines := strings.Split(output, "\n")
	if err != nil || len(lines) < 3 {
		return errors.Join(errors.New("scripts/postgres did not name its servers"), err)
	}
	return f(&database{s, lines[0], lines[1], lines[2]})
}

// sql runs each statement in a transaction of its own, and returns their rows.
func (d *database) sql(ctx context.Context, url string, statements ...string) (string, error) {
	args := []string{"--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set", "ON_ERROR_STOP=1", url}
	for _, statement := range statements {
		args = append(args, "--command", statement)
	}
	output, err := tool(ctx, "", filepath.Join(d.bin, "psql"), args...)
	return strings.TrimSpace(output), err
}

// onPostgres compares the sides that a function makes, of which the first is Millrace's.
func onPostgres(name, title string, sides func(*database, context.Context, workload) (ours, theirs *side), job trial.Job) workload {
	job.CheckpointMillis = trial.CommitEvery.Milliseconds()
	return workload{name: postgresPrefix + name, title: title, target: 0.7, job: job, measure: func(s *session, ctx context.Context, w workload) (rows []row, _ error) {
		err := s.withPostgres(ctx, func(d *database) error {
			ours, theirs := sides(d, ctx, w)
			if s.alone {
				return printAlone(ours, w)
			}
			if err := s.compare(ours, theirs); err != nil {
				return err
			}
			rows = []row{compared(w, perSecond, ours, theirs)}
			return nil
		})
		return rows, err
	}}
}

// A changeLog is some inserts, which the slot named start and the job's state are just before.
type changeLog struct {
	records    int64
	state, end string
}

func (d *database) writeLog(ctx context.Context, job trial.Job) (log changeLog, err error) {
	const insert = "INSERT INTO orders SELECT i, i % 1000, i % 997, to_timestamp(1700000000 + i), md5(i::text) FROM generate_series"
	log = changeLog{records: job.Records, state: filepath.Join(d.scratch, fmt.Sprint("changes-", job.Records))}
	_, err = d.sql(ctx, d.logical, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots", "DROP TABLE IF EXISTS orders",
		"CREATE TABLE orders "+orderColumns, "ALTER TABLE orders REPLICA IDENTITY FULL, SET (autovacuum_enabled = off)", insert+"(0, 0) i")
	if err != nil {
		return log, err
	}
	if _, err := d.once(ctx, millrace, workload{}, trial.Job{Workload: job.Workload, Records: 1, Database: d.logical, State: log.state}); err != nil {
		return log, err
	}
	_, err = d.sql(ctx, d.logical, "SELECT pg_copy_logical_replication_slot('bench', 'start')", "SET synchronous_commit = off",
		fmt.Sprintf("DO $$ BEGIN FOR n IN 1..%d BY 100 LOOP %s(n, least(n + 99, %[1]d)) i; COMMIT; END LOOP; END $$", job.Records, insert), "CHECKPOINT")
	if err == nil {
		log.end, err = d.sql(ctx, d.logical, "SELECT pg_current_wal_flush_lsn()")
	}
	return log, err
}

func (d *database) changes(ctx context.Context, w workload) (ours, theirs *side) {
	var log changeLog
	rewind := func(job trial.Job) (err error) {
		if log.records != job.Records {
			if log, err = d.writeLog(ctx, job); err != nil {
				return err
			}
		}
		_, err = d.sql(ctx, d.logical, "DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_replication_slots WHERE active) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$",
			"SELECT pg_drop_replication_slot('bench')", "SELECT pg_copy_logical_replication_slot('start', 'bench')")
		return err
	}
	ours = &side{name: "Millrace", job: &w.job, run: func(job trial.Job) (sample, error) {
		if err := rewind(job); err != nil {
			return sample{}, err
		}
		job.Database, job.State = d.logical, log.state
		got, err := d.once(ctx, millrace, w, job)
		want := trial.Result{Read: job.Records}
		for i := int64(1); i <= job.Records; i++ {
			want.Add(trial.Hash(i+i%1000, i%997, 1_700_000_000+i, 32))
		}
		return got, cmp.Or(err, agree(got.Result, want))
	}}
	theirs = &side{name: "pg_recvlogical", job: &w.job, exempt: true, run: func(job trial.Job) (sample, error) {
		if err := rewind(job); err != nil {
			return sample{}, err
		}
		cmd := exec.CommandContext(ctx, filepath.Join(d.bin, "pg_recvlogical"), "--dbname", d.logical, "--slot", "bench", "--start", "--endpos", log.end,
			"--no-loop", "--fsync-interval", "0", "--file", os.DevNull, "--option", "proto_version=1", "--option", "publication_names=bench")
		start := time.Now()
		if output, err := cmd.CombinedOutput(); err != nil {
			return sample{}, fmt.Errorf("%w: %s", err, output)
		}
		cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		return sample{Result: trial.Result{Read: job.Records, Seconds: time.Since(start).Seconds(), CPUSeconds: cpu.Seconds()}}, nil
	}}
	return ours, theirs
}

func (d *database) upserts(ctx context.Context, w workload) (ours, theirs *side) {
	run := func(w workload, program string) func(trial.Job) (sample, error) {
		return func(job trial.Job) (sample, error) {
			if _, err := d.sql(ctx, d.plain, "DROP TABLE IF EXISTS latest", "CREATE TABLE latest "+orderColumns, "CHECKPOINT"); err != nil {
				return sample{}, err
			}
			// With an even number of keys, each stays in one of the source's two partitions, and so in order.
			job.Workload, job.Database, job.Keys = program, d.plain, job.Records/4*2
			got, err := d.once(ctx, millrace, w, job)
			if err != nil {
				return got, err
			}
			table, err := d.sql(ctx, d.plain, fmt.Sprintf("SELECT count(*), min(cents), count(*) FILTER (WHERE cents %% %d <> id) FROM latest", job.Keys))
			if want := fmt.Sprintf("%d|%d|0", job.Keys, job.Records-job.Keys); err == nil && table != want {
				err = fmt.Errorf("the table's rows, oldest version and misplaced rows are %s, and should be %s", table, want)
			}
			return got, err
		}
	}
	return &side{name: "Millrace", job: &w.job, run: run(w, w.job.Workload)},
		&side{name: "Bare pgx loop", job: &w.job, exempt: true, run: run(workload{}, "bare-upserts")}
}
