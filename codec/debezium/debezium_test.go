package debezium_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/debezium"
	"github.com/millrace-streams/millrace/codec/internal/fake"
)

// order has tags only for the events that have no schema.
type order struct {
	ID    int64
	Note  *string
	Total *big.Rat `connect:"Decimal(2)"`
	Large string   `connect:"Decimal(4)"`
	Rate  float64
	Doc   struct{ A int }

	Date          time.Time `connect:"Date"`
	Millis        time.Time `connect:"Timestamp"`
	Micros        time.Time `connect:"MicroTimestamp"`
	Nanos         time.Time `connect:"NanoTimestamp"`
	Zoned, ISO    time.Time
	ISODate       time.Time
	ConnectDate   string    `connect:"Date"`
	ConnectMillis time.Time `connect:"Timestamp"`

	Time               time.Duration `connect:"Time"`
	MicroTime          time.Duration `connect:"MicroTime"`
	NanoTime           time.Duration `connect:"NanoTime"`
	ZonedTime, ISOTime time.Duration
	ConnectTime        string        `connect:"Time"`
	Wait               time.Duration `connect:"MicroDuration"`
	Interval           time.Duration
}

// untagged converts to an order.
type untagged struct {
	ID                                               int64
	Note                                             *string
	Total                                            *big.Rat
	Large                                            string
	Rate                                             float64
	Doc                                              struct{ A int }
	Date, Millis, Micros, Nanos, Zoned, ISO, ISODate time.Time
	ConnectDate                                      string
	ConnectMillis                                    time.Time
	Time, MicroTime, NanoTime, ZonedTime, ISOTime    time.Duration
	ConnectTime                                      string
	Wait, Interval                                   time.Duration
}

func wantedOrder() order {
	at := time.Date(1969, 7, 20, 20, 17, 40, 123456789, time.UTC)
	day, millis, wait := at.Truncate(24*time.Hour), at.Truncate(time.Millisecond), 26*time.Hour+3*time.Minute+4500*time.Millisecond
	clock := at.Sub(day)
	return order{
		7, nil, big.NewRat(-128005, 100), "-123456789012345678901234.0001", 0.005, struct{ A int }{1},
		day, millis, at.Truncate(time.Microsecond), at, at, at, day, "1969-07-20", millis,
		clock.Truncate(time.Millisecond), clock.Truncate(time.Microsecond), clock, clock, clock, "20:17:40.123", wait, wait,
	}
}

// javaEvent returns one that conformance/codecs/run has written.
func javaEvent(name string) []byte {
	_, rest, _ := strings.Cut("\n"+string(fake.Must(os.ReadFile("testdata/events.txt"))), "\n"+name+" ")
	event, _, _ := strings.Cut(rest, "\n")
	return []byte(event)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

var (
	defaults debezium.Options
	changed  = time.Date(2025, 3, 3, 10, 0, 0, 5e8, time.UTC)
)

func TestJavasEventsAreRead(t *testing.T) {
	rows, changes, want := debezium.Rows[order](defaults), debezium.Changes[order](defaults), wantedOrder()
	for _, form := range []string{"wrapped-", "plain-"} {
		equal(t, fake.Must(debezium.Key[int64](defaults).Decode(javaEvent(form+"key"))), 7)
		equal(t, fake.Must(debezium.Key[key](defaults).Decode(javaEvent(form+"key"))), key{7})
		for _, flat := range []string{"", "flattened-"} {
			equal(t, fake.Must(rows.Decode(javaEvent(form+flat+"update"))), want)
			if _, err := rows.Decode(javaEvent(form + flat + "delete")); !errors.Is(err, codec.ErrTombstone) {
				t.Errorf("%s%sdelete: got %v", form, flat, err)
			}
		}
		_, err := rows.Decode(javaEvent(form + "truncate"))
		fake.WantError(t, err, "has been truncated")
		for name, change := range map[string]debezium.Change[order]{
			"update": {Op: debezium.Update, Before: &want, After: &want}, "delete": {Op: debezium.Delete, Before: &want}, "truncate": {Op: debezium.Truncate},
		} {
			change.Time = changed
			equal(t, fake.Must(changes.Decode(javaEvent(form+name))), change)
		}
		_, err = changes.Decode(javaEvent(form + "flattened-update"))
		fake.WantError(t, err, "flattened", "debezium.Rows")
	}
	equal(t, order(fake.Must(debezium.Rows[untagged](defaults).Decode(javaEvent("wrapped-update")))), want)
}

type key struct{ ID int64 }

// columns has a field for each way in which a value may be read.
type columns struct {
	Text   *string           `json:",omitempty"`
	Bytes  []byte            `json:",omitempty"`
	Float  *float64          `json:",omitempty"`
	Int    *int64            `json:",omitempty"`
	Number json.Number       `json:",omitempty"`
	Rat    *big.Rat          `json:",omitempty"`
	Time   *time.Time        `json:",omitempty"`
	Span   *time.Duration    `json:",omitempty"`
	Ints   []int             `json:",omitempty"`
	Texts  []string          `json:",omitempty"`
	Map    map[string]string `json:",omitempty"`
	Raw    *json.RawMessage  `json:",omitempty"`
	Cents  *float64          `json:",omitempty" connect:"Decimal(2)"`
}

func TestColumnsAreRightOrRefused(t *testing.T) {
	const (
		decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`
		micros  = `"type":"int64","name":"io.debezium.time.MicroTimestamp"`
		text    = `"type":"string"`
		toast   = `"__debezium_unavailable_value"`
	)
	spelled, _ := json.Marshal([]rune(strings.Trim(toast, `"`)))
	for _, test := range []struct{ field, schema, value, want string }{
		{"Text", fmt.Sprintf(decimal, 2), `"MDk="`, `"123.45"`},
		{"Text", fmt.Sprintf(decimal, 5), `"/w=="`, `"-0.00001"`},
		{"Int", fmt.Sprintf(decimal, -2), `"AIA="`, `12800`},
		{"Rat", fmt.Sprintf(decimal, 2), `1.25`, `"5/4"`},
		{"Int", fmt.Sprintf(decimal, 2), `"MDk="`, "does not fit int64"},
		{"Text", fmt.Sprintf(decimal, 1<<30), `"MDk="`, "a scale beyond"},
		{"Text", `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal"`, `"MDk="`, "no scale"},
		{"Float", text, `"1234"`, `1234`},
		{"Float", "", `"1.234"`, `1.234`},
		{"Number", "", `{"scale":2,"value":"MDk="}`, `123.45`},
		{"Cents", "", `"MDk="`, `123.45`},
		{"Cents", "", `"1.5"`, "DecimalsAreText"},
		{"Float", "", `"MDk="`, `connect:"Decimal(2)"`},
		{"Int", "", `"1234"`, "DecimalsAreText"},
		{"Rat", "", `"1/23"`, "may be a decimal in base64"},
		{"Float", `"type":"bytes"`, `"1234"`, "make the field a []byte"},
		{"Text", `"type":"bytes"`, `"aGk="`, `"hi"`},
		{"Bytes", text, `"abcd"`, "make the field a string"},

		{"Int", micros, `1500000`, `1500000`},
		{"Text", micros, `-1`, `"1969-12-31T23:59:59.999999Z"`},
		{"Time", micros, `9223372036825200000`, "infinity"},
		{"Span", micros, `1`, "make the field a time.Time"},
		{"Time", "", `1700000000000`, "unit of"},
		{"Time", "", `"1700000000000"`, "unit of"},
		{"Time", `"type":"int64"`, `1700000000000`, "unit of"},
		{"Span", "", `5`, "unit of"},
		{"Span", "", `"01:00:00+02:00"`, `82800000000000`},
		{"Span", "", `"P0Y0M-1DT0H0M-0.5S"`, `-86400500000000`},
		{"Span", "", `"P0Y1M0DT0H0M0S"`, "years or months"},

		{"Text", "", toast, "REPLICA IDENTITY FULL"},
		{"Raw", `"type":"string","name":"io.debezium.data.Json"`, toast, "placeholder"},
		{"Bytes", `"type":"bytes"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "placeholder"},
		{"Texts", "", `[` + toast + `]`, "placeholder"},
		{"Texts", "", `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`, "placeholder"},
		{"Map", "", `{` + toast + `:` + toast + `}`, "placeholder"},
		{"Ints", "", string(spelled), "placeholder"},
		{"Ints", "", `[95` + strings.Repeat(",1", 27) + `]`, `[95` + strings.Repeat(",1", 27) + `]`},
		{"Raw", `"type":"string","name":"io.debezium.data.Json"`, `"[1,{\"a\":2}]"`, `[1,{"a":2}]`},
	} {
		record := fmt.Sprintf(`{"%s":%s,"unread":%s}`, test.field, test.value, toast)
		if test.schema != "" {
			record = fmt.Sprintf(`{"schema":{"type":"struct","fields":[{%s,"field":"%s"}]},"payload":%s}`, test.schema, test.field, record)
		}
		row, err := debezium.Rows[columns](defaults).Decode([]byte(record))
		got, _ := json.Marshal(row)
		if json.Valid([]byte(test.want)) && (err != nil || string(got) != `{"`+test.field+`":`+test.want+`}`) || !json.Valid([]byte(test.want)) && !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %s, %v, want %s", record, got, err, test.want)
		}
	}
	asText := debezium.Rows[columns](debezium.Options{DecimalsAreText: true, Placeholder: "?"})
	equal(t, fake.Must(asText.Decode([]byte(`{"Int":"1234","Cents":"1234"}`))), columns{Int: new(int64(1234)), Cents: new(1234.0)})
	_, err := asText.Decode([]byte(`{"Text":"?"}`))
	fake.WantError(t, err, "placeholder")
}

type account struct {
	ID   int64
	Name string
}

func TestEvents(t *testing.T) {
	rows := debezium.Rows[account](defaults)
	for _, event := range []string{
		`{"op":"c","after":{"id":1,"name":"a"}}`, `{"before":null,"after":{"id":1,"name":"a"},"source":{},"op":"r"}`,
		`{"id":1,"name":"a","op":"d","source":"shop"}`, `{"id":1,"name":"a","__op":"u","__deleted":false}`,
	} {
		equal(t, fake.Must(rows.Decode([]byte(event))), account{1, "a"})
	}
	for event, want := range map[string]string{
		`{"op":"m","source":{},"message":{"prefix":"p"}}`: "is a message",
		`{"op":"x","source":{}}`:                          "none of c, r, u, d and t",
		`{"op":"u","after":null,"source":{}}`:             "no row after",
		`{"op":"u","after":{"id":1}}`:                     "is missing",
		`{"op":"d","before":{"id":1}`:                     "unexpected end",
		`{"__op":"t"}`:                                    "truncated",
		`{"ts_ms":1}`:                                     "is missing",
		`{"id":1,"__deleted":true}`:                       "stands for a delete",
		"\x00\x00\x00\x00\x01":                            "avro.Converter",
	} {
		_, err := rows.Decode([]byte(event))
		fake.WantError(t, err, want)
	}

	// By default PostgreSQL logs only the key of a deleted row.
	for _, before := range []string{`{"id":1,"name":null}`, `{"id":1}`} {
		deleted := fake.Must(debezium.Changes[account](defaults).Decode([]byte(`{"op":"d","before":` + before + `,"source":{"ts_ms":1,"ts_us":1001}}`)))
		equal(t, deleted, debezium.Change[account]{Op: debezium.Delete, Time: time.UnixMicro(1001).UTC()})
	}

	_, err := debezium.Key[key](defaults).Decode([]byte(`{"id":1,"line":2}`))
	fake.WantError(t, err, `column "line"`, "one key")
	_, err = debezium.Key[int64](defaults).Decode([]byte(`{"id":1,"line":2}`))
	fake.WantError(t, err, "a struct with a field for each")
}

func BenchmarkRows(b *testing.B) {
	type sale struct {
		ID     int64
		Total  float64   `connect:"Decimal(2)"`
		Micros time.Time `connect:"MicroTimestamp"`
	}
	rows := debezium.Rows[sale](defaults)
	for _, name := range []string{"wrapped-update", "plain-update"} {
		event := javaEvent(name)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(event)))
			for b.Loop() {
				fake.Must(rows.Decode(event))
			}
		})
	}
}
