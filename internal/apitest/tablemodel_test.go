package apitest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A tableModel is a random graph of table operators over a few topics. Each
// table comes with a plain function that gives its rows from the topics'.
type tableModel struct {
	rand     *rand.Rand
	topology *millrace.Topology
	tables   []modelTable // the topics' first
	topics   []map[string]modelRow
	watched  []int // the tables whose changes are written
}

type modelTable struct {
	table
	versioned bool
	rows      func() map[string]string
}

type modelRow struct {
	value optionalValue
	time  int64
}

const (
	modelTopics = 3
	modelKeys   = 4
)

// digest mixes values into a short one, which starts with a digit that is
// usually some key.
func digest(parts ...any) string {
	n := 0
	for _, c := range []byte(fmt.Sprintln(parts...)) {
		n = (n*31 + int(c)) % 9973
	}
	return fmt.Sprint(n%(modelKeys+2), "_", n)
}

func modelForeignKey(_, v string) optionalValue {
	return optionalValue{Value: v[:1], Present: v[0] != '0'+modelKeys+1}
}

func rowOf(rows map[string]string, k string) (row optionalValue) {
	row.Value, row.Present = rows[k]
	return row
}

// tabulate returns the rows that a function gives for the keys.
func tabulate(row func(k string) (string, bool)) map[string]string {
	rows := map[string]string{}
	for i := range modelKeys {
		if v, ok := row(strconv.Itoa(i)); ok {
			rows[strconv.Itoa(i)] = v
		}
	}
	return rows
}

func newTableModel(seed uint64) *tableModel {
	m := &tableModel{rand: rand.New(rand.NewPCG(seed, 0)), topology: millrace.NewTopology()}
	for i := range modelTopics {
		name, written, versioned := fmt.Sprint("t", i), map[string]modelRow{}, m.rand.IntN(3) == 0
		m.topics = append(m.topics, written)
		m.tables = append(m.tables, modelTable{
			millrace.ReadTable(m.topology, topic{Name: name}, m.store(name, versioned)), versioned,
			func() map[string]string {
				return tabulate(func(k string) (string, bool) { return written[k].value.Get() })
			},
		})
	}
	for i := range 7 {
		m.tables = append(m.tables, m.derive(fmt.Sprint("d", i)))
	}
	// Asking for old rows changes how a table works, so only some are asked.
	for i, t := range m.tables {
		if i == len(m.tables)-1 || m.rand.IntN(3) == 0 {
			millrace.Changes(t.table).Write(changesOf(i))
			m.watched = append(m.watched, i)
		}
		millrace.LeftJoinTable(millrace.Read(m.topology, topic{Name: fmt.Sprint("probe", i)}), t.table, pair).Write(topic{Name: fmt.Sprint("found", i)})
	}
	return m
}

func changesOf(i int) millrace.Topic[string, millrace.Change[string]] {
	return millrace.Topic[string, millrace.Change[string]]{Name: fmt.Sprint("changes", i)}
}

func (m *tableModel) store(name string, versioned bool) millrace.TableStore[string, string] {
	if versioned {
		return historyStore{Name: name, History: time.Hour}
	}
	return rowStore{Name: name, NoCache: m.rand.IntN(3) == 0, EmitOnChange: m.rand.IntN(3) == 0}
}

func (m *tableModel) derive(name string) modelTable {
	l, r := m.tables[m.rand.IntN(len(m.tables))], m.tables[m.rand.IntN(len(m.tables))]
	named := millrace.Named(name)
	inner := func(_, l, r string) string { return digest(l, r) }
	left := func(_, l string, r optionalValue) string { return digest(l, r) }
	joined := func(t table, key func(k, v string) optionalValue, has func(l, r bool) bool) modelTable {
		return modelTable{table: t, rows: func() map[string]string {
			lefts, rights := l.rows(), r.rows()
			return tabulate(func(k string) (string, bool) {
				a, b := rowOf(lefts, k), rowOf(rights, k)
				if key != nil && a.Present {
					b = rowOf(rights, key(k, a.Value).Or("none"))
				}
				return digest(a, b), has(a.Present, b.Present)
			})
		}}
	}
	needBoth, needLeft := func(l, r bool) bool { return l && r }, func(l, _ bool) bool { return l }
	switch m.rand.IntN(10) {
	case 0:
		return modelTable{l.Filter(isEven), l.versioned, func() map[string]string {
			rows := l.rows()
			maps.DeleteFunc(rows, func(k, v string) bool { return !isEven(k, v) })
			return rows
		}}
	case 1:
		return modelTable{millrace.MapTable(l.table, func(k, v string) string { return digest(k, v) }), l.versioned, func() map[string]string {
			rows := l.rows()
			return tabulate(func(k string) (string, bool) { return digest(k, rows[k]), rowOf(rows, k).Present })
		}}
	case 2:
		return modelTable{millrace.Materialize(l.table, m.store(name, l.versioned)), l.versioned, l.rows}
	case 3:
		return joined(millrace.JoinTables(l.table, r.table, inner, named), nil, needBoth)
	case 4:
		return joined(millrace.LeftJoinTables(l.table, r.table, left, named), nil, needLeft)
	case 5:
		outer := func(_ string, l, r optionalValue) string { return digest(l, r) }
		return joined(millrace.OuterJoinTables(l.table, r.table, outer, named), nil, func(l, r bool) bool { return l || r })
	case 6:
		return joined(millrace.JoinForeignKey(l.table, r.table, modelForeignKey, inner, named), modelForeignKey, needBoth)
	case 7:
		return joined(millrace.LeftJoinForeignKey(l.table, r.table, modelForeignKey, left, named), modelForeignKey, needLeft)
	case 8:
		if !l.versioned {
			return modelTable{table: millrace.Suppress(l.table, millrace.Suppression{}, named), rows: l.rows}
		}
	}
	return sumByGroup(l, name)
}

// sumByGroup leaves out the groups that have emptied, since which ones were
// ever filled does depend on the cache.
func sumByGroup(t modelTable, name string) modelTable {
	by := func(_, v string) (string, int64) {
		n, _ := strconv.Atoi(v[2:])
		return strconv.Itoa(n % modelKeys), int64(n + 1)
	}
	sums := millrace.ReduceGroups(millrace.GroupBy(t.table, by), millrace.Store[string, int64]{Name: name},
		func(_ string, sum, n int64) int64 { return sum + n }, func(_ string, sum, n int64) int64 { return sum - n })
	filled := sums.Filter(func(_ string, sum int64) bool { return sum != 0 })
	return modelTable{table: millrace.MapTable(filled, func(_ string, sum int64) string { return digest(sum) }), rows: func() map[string]string {
		totals := map[string]int64{}
		for k, v := range t.rows() {
			group, n := by(k, v)
			totals[group] += n
		}
		return tabulate(func(k string) (string, bool) { return digest(totals[k]), totals[k] != 0 })
	}}
}

// write returns a random record for a topic, and applies it to the model.
func (m *tableModel) write() (name, key string, row modelRow) {
	i, key := m.rand.IntN(modelTopics), strconv.Itoa(m.rand.IntN(modelKeys))
	row.time = m.rand.Int64N(50)
	if m.rand.IntN(4) > 0 {
		row.value = millrace.Some(digest(m.rand.IntN(6)))
	}
	if !m.tables[i].versioned || row.time >= m.topics[i][key].time {
		m.topics[i][key] = row
	}
	return fmt.Sprint("t", i), key, row
}

// check requires each change of table i to start from the row that the last one
// left, and the last ones to leave the model's rows.
func (m *tableModel) check(t *testing.T, i int, changes []millrace.Record[string, millrace.Change[string]]) {
	t.Helper()
	rows := map[string]string{}
	for _, r := range changes {
		c := r.Value.Value
		if c.Old.String() != rowOf(rows, r.Key).String() {
			t.Fatalf("table %d changes %s from %v, but had emitted %v\n%s", i, r.Key, c.Old, rowOf(rows, r.Key), m.topology.Describe())
		}
		switch {
		case c.OutOfOrder:
		case c.New.Present:
			rows[r.Key] = c.New.Value
		default:
			delete(rows, r.Key)
		}
	}
	if want := m.tables[i].rows(); !maps.Equal(rows, want) {
		t.Fatalf("table %d ends as %v, want %v\n%s", i, rows, want, m.topology.Describe())
	}
}

func TestTablesEndAsTheModelDoes(t *testing.T) {
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newTableModel(seed)
			cfg := millracetest.Config{Partitions: 1 + m.rand.IntN(4), Cache: seed%4 > 0, CacheBytes: []int64{0, 0, 2000, 8000}[seed%4]}
			if seed%25 == 0 {
				cfg.Backend, cfg.MemoryBytes = millrace.LSM, 1
			}
			d := &driver{Driver: millracetest.New(t, m.topology, cfg)}
			for range 60 {
				name, key, row := m.write()
				d.send(name, fmt.Sprintf("%s=%s@%d", key, row.value.Or("∅"), row.time))
				switch m.rand.IntN(30) {
				case 0:
					d.Restart()
				case 1, 2:
					d.Commit()
				}
			}
			d.Commit()
			for _, i := range m.watched {
				m.check(t, i, millracetest.Records(d.Driver, changesOf(i)))
			}
			for i, table := range m.tables {
				rows := table.rows()
				for k := range modelKeys {
					d.send(fmt.Sprint("probe", i), fmt.Sprint(k, "=?@50"))
					expect(t, d, topic{Name: fmt.Sprint("found", i)}, fmt.Sprint(k, "=?+", rowOf(rows, strconv.Itoa(k)), "@50"))
				}
			}
		})
	}
}
