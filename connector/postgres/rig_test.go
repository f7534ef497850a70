package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/postgres"
)

// A mirror is what a job has committed of one table. It fails at a tombstone for a key that it lacks.
type mirror[K comparable, V any] struct {
	table   string
	options postgres.TableOptions

	// step, if not nil, checks each change against the row before.
	step func(key K, old millrace.Optional[V], row V) error

	position string
	rows     map[K]V
	records  []millrace.Record[K, V]
	bad      []connector.Row[millrace.Record[K, V]]

	source connector.Source[millrace.Record[K, V]]
	reader connector.Reader[millrace.Record[K, V]]
}

type input interface {
	open(context.Context, *postgres.Slot) (connector.Connection, error)
	toBoundary(context.Context) (commit func() error, err error)
	acknowledge() error
	close()
}

func (m *mirror[K, V]) open(ctx context.Context, slot *postgres.Slot) (_ connector.Connection, err error) {
	m.source = postgres.Changes[K, V](slot, m.table, m.options)
	m.reader, err = m.source.Open(ctx, "changes", m.position)
	return m.source.(connector.Transactional).Connection(), err
}

func (m *mirror[K, V]) toBoundary(ctx context.Context) (commit func() error, err error) {
	var read []connector.Row[millrace.Record[K, V]]
	for rows := make([]connector.Row[millrace.Record[K, V]], 100); err == nil; {
		var n int
		n, err = m.reader.Read(ctx, rows)
		read = append(read, rows[:n]...)
	}
	if !errors.Is(err, connector.ErrBoundary) {
		return nil, err
	}
	return func() error {
		if m.position = m.reader.Position(); m.rows == nil {
			m.rows = map[K]V{}
		}
		for _, row := range read {
			r := row.Value
			old, had := m.rows[r.Key]
			switch {
			case row.Err != nil:
				m.bad = append(m.bad, row)
				continue
			case !r.Value.Present && !had:
				return fmt.Errorf("%v is deleted, and was not there", r.Key)
			case !r.Value.Present:
				delete(m.rows, r.Key)
			default:
				if m.rows[r.Key] = r.Value.Value; m.step != nil {
					if err := m.step(r.Key, millrace.Optional[V]{Value: old, Present: had}, r.Value.Value); err != nil {
						return err
					}
				}
			}
			m.records = append(m.records, r)
		}
		return nil
	}, nil
}

func (m *mirror[K, V]) acknowledge() error {
	return m.source.(connector.Acknowledger).Acknowledge(context.Background(), map[string]string{"changes": m.position})
}

func (m *mirror[K, V]) close() {
	if m.reader != nil {
		_ = m.reader.Close()
	}
}

func (m *mirror[K, V]) loaded() bool {
	return m.position != "" && !strings.Contains(m.position, `"load"`)
}

// String returns the rows as "key=value", sorted as text.
func (m *mirror[K, V]) String() string {
	var rows []string
	for key, row := range maps.All(m.rows) {
		rows = append(rows, fmt.Sprintf("%v=%v", key, row))
	}
	slices.Sort(rows)
	return strings.Join(rows, " ")
}

// A job drives sources through the contract, as a runtime does.
type job struct {
	*schema
	inputs     []input
	connection connector.Connection
}

func (s *schema) open(db postgres.Database, inputs ...input) (j *job, err error) {
	j = &job{schema: s, inputs: inputs}
	s.Cleanup(j.stop)
	slot := postgres.NewSlot(db, s.name)
	for _, in := range inputs {
		if j.connection, err = in.open(s.Context(), slot); err != nil {
			return j, err
		}
	}
	return j, j.connection.Start(s.Context())
}

func (s *schema) start(inputs ...input) *job {
	s.Helper()
	j, err := s.open(s.Database, inputs...)
	s.must(err)
	return j
}

// stop drops what has been read ahead, as a crash would.
func (j *job) stop() {
	for _, in := range j.inputs {
		in.close()
	}
}

func (j *job) commit() error {
	ctx, cancel := context.WithTimeout(j.Context(), patience)
	defer cancel()
	j.connection.RequestBoundary()
	commits, errs := make([]func() error, len(j.inputs)), make([]error, len(j.inputs))
	var group sync.WaitGroup
	for i, in := range j.inputs {
		group.Go(func() { commits[i], errs[i] = in.toBoundary(ctx) })
	}
	group.Wait()
	for i := 0; i < len(commits) && errors.Join(errs...) == nil; i++ {
		errs[i] = commits[i]()
	}
	return errors.Join(errs...)
}

func (j *job) commitUntil(what string, done func() bool) {
	j.Helper()
	j.until(what, func() bool {
		j.must(j.commit())
		return done()
	})
}

type loadedMirror interface {
	loaded() bool
	String() string
}

// reach commits until a mirror has just these rows.
func (j *job) reach(m loadedMirror, want string) {
	j.Helper()
	defer func() {
		if j.Failed() {
			j.Logf("the mirror has %.2000v", m)
		}
	}()
	j.commitUntil(fmt.Sprintf("the mirror has %.2000q", want), func() bool { return m.loaded() && m.String() == want })
}

func (j *job) failure() (err error) {
	j.Helper()
	j.until("the job fails", func() bool {
		err = j.commit()
		return err != nil
	})
	j.stop()
	return err
}

// refusal returns the error of a run, whether that comes from Open or from Read.
func (s *schema) refusal(db postgres.Database, inputs ...input) error {
	s.Helper()
	j, err := s.open(db, inputs...)
	if err == nil {
		return j.failure()
	}
	j.stop()
	return err
}

// item is a row of the table that most tests have.
type item struct{ N int }

const items = "CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL); INSERT INTO items VALUES (1, 10), (2, 20)"

const firstItems = "1={10} 2={20}"

// loadItems returns a running job that has loaded them.
func (s *schema) loadItems() (*job, *mirror[int, item]) {
	s.Helper()
	m := &mirror[int, item]{table: "items"}
	j := s.start(m)
	j.reach(m, firstItems)
	return j, m
}
