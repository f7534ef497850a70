package postgres_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector/postgres"
)

type (
	mood    string
	address struct {
		City string `json:"city"`
	}
	stamps struct{ At, Local, Day time.Time }

	everything struct {
		stamps
		Exact   string   `dbtype:"numeric"`
		Huge    *big.Int `dbtype:"numeric"`
		Whole   int16    `dbtype:"numeric(6,2)"`
		Ratio   float64
		Flag    bool
		UUID    [16]byte
		Mood    mood `dbtype:"mood"`
		Text    string
		Data    []byte
		Raw     json.RawMessage
		Address address
		TagIDs  []millrace.Optional[string]
		Grid    [][]int32
		Times   []time.Time
		Took    time.Duration
		IP      netip.Addr `dbtype:"inet"`
		Maybe   millrace.Optional[int64]
		Null    sql.NullTime
		Ignored int `db:"-"`
	}
)

// Values go in through the sink, and come out of the snapshot, the log and a lookup.
func TestTypes(t *testing.T) {
	t.Parallel()
	s := newSchema(t, logical, "CREATE TYPE mood AS ENUM ('sad', 'very happy')")
	s.URL += "&TimeZone=Asia/Kolkata&DateStyle=SQL,DMY&IntervalStyle=sql_standard&extra_float_digits=-5&bytea_output=escape"
	at := time.Date(2025, 3, 4, 5, 6, 7, 123456000, time.UTC)
	huge, _ := new(big.Int).SetString("123456789012345678901234567890", 10)
	want := map[int]everything{
		1: {
			stamps{at, at, at.Truncate(24 * time.Hour)}, "12345678901234567890.123456789012345678900", huge, 12, 0.1 + math.Pi, true, [16]byte{1, 15: 255}, "very happy",
			"tab\t line\n\r \\N \\. 'é\"", []byte{0, '\\', 255}, json.RawMessage(`{"a": [1, "\\"]}`), address{"Oslo"},
			[]millrace.Optional[string]{millrace.Some("NULL"), {}, millrace.Some(""), millrace.Some(`a,"{b}\`)}, [][]int32{{1, 2}, {3, 4}}, []time.Time{at, postgres.Infinity},
			-(50*time.Hour + time.Microsecond), netip.MustParseAddr("::1"), millrace.Some[int64](math.MinInt64), sql.NullTime{Time: at, Valid: true}, 0,
		},
		2: {
			stamps: stamps{postgres.Infinity, postgres.NegativeInfinity, time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC)}, Exact: "NaN", Ratio: math.Inf(-1), Mood: "sad",
			Data: []byte{}, Raw: json.RawMessage("null"), TagIDs: []millrace.Optional[string]{}, Grid: [][]int32{}, Times: []time.Time{}, IP: netip.MustParseAddr("10.0.0.1"),
		},
	}
	sink := postgres.Upsert[int, everything](s.Database, "everything", postgres.SinkOptions{Create: true, Key: "id"})
	s.must(sink.Discard(t.Context(), "job"))
	s.exec("ALTER TABLE everything ALTER local TYPE timestamp, ALTER day TYPE date, REPLICA IDENTITY FULL")
	w := openWriter(s, postgres.Upsert[int, everything](s.Database, "everything"), "job")
	w.expectBad(0, put(1, want[1]), put(2, want[2]))
	w.commit()
	s.expect("SELECT at = 'infinity', tag_ids, huge IS NULL, whole, day = '0044-03-15 BC' FROM everything WHERE id = 2", "t,{},t,0.00,t")

	m := &mirror[int, everything]{table: "everything"}
	j := s.start(m)
	j.commitUntil("it is loaded", m.loaded)
	s.exec("UPDATE everything SET id = id")
	j.commitUntil("the log has them", func() bool { return len(m.records)+len(m.bad) == 4 })
	for _, r := range m.records {
		if !reflect.DeepEqual(r.Value.Value, want[r.Key]) {
			t.Errorf("got  %+v\nwant %+v", r.Value.Value, want[r.Key])
		}
	}
	found, err := postgres.Lookup[int, everything](s.Database, "everything").Find(t.Context(), []int{1, 2})
	if err != nil || !reflect.DeepEqual(found, want) || len(m.bad) > 0 {
		t.Fatalf("got %+v, %v and %+v", found, err, m.bad)
	}

	s.exec("ALTER TABLE everything ALTER flag DROP NOT NULL")
	for words, change := range map[string]string{
		"does not fit in a int16": "whole = 1.5", "no months": "took = '1 month'", "dimensions": "grid = '{1}'", "it is NULL": "flag = NULL",
	} {
		m.bad = nil
		s.exec("UPDATE everything SET "+change+" WHERE id = 2", "UPDATE everything SET whole = 0, took = '1 day -1 hour', grid = '[0:0][1:1]={{1}}', flag = true WHERE id = 2")
		j.commitUntil("the row is bad", func() bool { return len(m.bad) == 1 && m.rows[2].Took == 23*time.Hour })
		if s.refused(m.bad[0].Err, words); !json.Valid([]byte(m.bad[0].Raw)) {
			t.Errorf("its text is %q", m.bad[0].Raw)
		}
	}
}
