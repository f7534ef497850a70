package avro_test

import (
	"encoding/binary"
	"errors"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/internal/fake"
)

// Row has a field of each type that gives a value a meaning. Writers have one of them.
type Row struct {
	At     *time.Time     `avro:"at"`
	Took   *time.Duration `avro:"took"`
	Text   *string        `avro:"text"`
	Float  *float64       `avro:"float"`
	Exact  *big.Rat       `avro:"exact,decimal(10,4)"`
	Micros *time.Time     `avro:"micros,timestamp-micros"`
	Count  *int64         `avro:"count"`
	Millis *int64         `avro:"millis,timestamp-millis"`
}

func rowOf(field, typ string) string {
	return `{"type":"record","name":"Row","fields":[{"name":"` + field + `","type":` + typ + `}]}`
}

func named(typ, name string) string { return `{"type":"` + typ + `","connect.name":"` + name + `"}` }

func long(n int64) []byte { return binary.AppendVarint(nil, n) }

func text(s string) []byte { return append(long(int64(len(s))), s...) }

const (
	decimal        = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
	connectDecimal = `{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`
	fixedDecimal   = `{"type":"fixed","name":"a.Money","size":2,"logicalType":"decimal","precision":4,"scale":2}`
)

var (
	noon           = time.Date(2026, 3, 9, 12, 0, 0, 123456000, time.UTC)
	microTimestamp = named("long", "io.debezium.time.MicroTimestamp")
)

func TestValuesKeepTheirMeaning(t *testing.T) {
	r := fake.New(t)
	c := avro.New[Row](avro.Options{Registry: r.Client()})
	day := noon.Truncate(24 * time.Hour)
	for _, row := range []struct {
		field, typ string
		payload    []byte
		want       Row
	}{
		{"at", microTimestamp, long(noon.UnixMicro()), Row{At: &noon}},
		{"at", `["null",` + microTimestamp + `]`, append(long(1), long(noon.UnixMicro())...), Row{At: &noon}},
		{"at", named("long", "io.debezium.time.NanoTimestamp"), long(noon.UnixNano()), Row{At: &noon}},
		{"at", named("int", "io.debezium.time.Date"), long(day.Unix() / 86400), Row{At: &day}},
		{"at", named("string", "io.debezium.time.ZonedTimestamp"), text("2026-03-09T12:00:00.123456Z"), Row{At: &noon}},
		{"at", `{"type":"long","logicalType":"timestamp-micros"}`, long(noon.UnixMicro()), Row{At: &noon}},
		{"at", `"long","logicalType":"timestamp-micros"`, long(noon.UnixMicro()), Row{At: &noon}},
		{"micros", named("long", "io.debezium.time.Timestamp"), long(day.UnixMilli()), Row{Micros: &day}},
		{"micros", `"long"`, long(noon.UnixMicro()), Row{Micros: &noon}},
		{"took", named("int", "io.debezium.time.Time"), long(7), Row{Took: new(7 * time.Millisecond)}},
		{"took", named("long", "io.debezium.time.MicroTime"), long(7), Row{Took: new(7 * time.Microsecond)}},
		{"took", named("long", "io.debezium.time.NanoTime"), long(7), Row{Took: new(7 * time.Nanosecond)}},
		{"text", decimal, text("09"), Row{Text: new("123.45")}},
		{"text", connectDecimal, text("09"), Row{Text: new("123.45")}},
		{"text", fixedDecimal, []byte("09"), Row{Text: new("123.45")}},
		{"float", decimal, text("09"), Row{Float: new(123.45)}},
		{"exact", connectDecimal, text("09"), Row{Exact: big.NewRat(12345, 100)}},
		{"exact", `"string"`, text("123.45"), Row{Exact: big.NewRat(12345, 100)}},
		{"count", microTimestamp, long(7), Row{Count: new(int64(7))}},
	} {
		got, err := c.Decode(r.Record("s", sr.Schema{Schema: rowOf(row.field, row.typ)}, row.payload...))
		if equal(t, got, row.want); err != nil {
			t.Errorf("%s from %s: %v", row.field, row.typ, err)
		}
	}
}

func TestUnknownUnitsAreRefused(t *testing.T) {
	r := fake.New(t)
	c := avro.New[Row](avro.Options{Registry: r.Client()})
	for _, row := range [][3]string{
		{"at", `"long"`, "no unit"},
		{"at", `"int"`, "no unit"},
		{"took", `"int"`, "no unit"},
		{"micros", named("long", "com.example.Ticks"), "written as com.example.Ticks"},
		{"at", named("long", "io.debezium.time.MicroTime"), "written as time-micros"},
		{"millis", microTimestamp, "written as timestamp-micros and would be read as timestamp-millis"},
		{"text", named("bytes", "org.apache.kafka.connect.data.Decimal"), "no scale"},
	} {
		_, err := c.Decode(r.Record("s", sr.Schema{Schema: rowOf(row[0], row[1])}, 0))
		fake.WantError(t, err, "field "+row[0], row[2])
		equal(t, errors.Is(err, codec.ErrUnavailable), false)
	}

	type Row struct {
		At time.Time `avro:"at"`
	}
	stated := avro.New[Row](avro.Options{Registry: r.Client(), Schema: rowOf("at", `{"type":"long","logicalType":"timestamp-micros"}`)})
	equal(t, fake.Must(stated.Decode(r.Record("s", sr.Schema{Schema: rowOf("at", `"long"`)}, long(noon.UnixMicro())...))), Row{noon})
}

func TestDefaultsDoNotHideOtherNames(t *testing.T) {
	r := fake.New(t)
	c := avro.New[Row](avro.Options{Registry: r.Client()})
	for field, message := range map[string]string{"Count": "field count was written as Count", "total": "none of the fields"} {
		_, err := c.Decode(r.Record("s", sr.Schema{Schema: rowOf(field, `"long"`)}, 2))
		fake.WantError(t, err, message)
	}
}

func TestTheProducersSchemaAsOptionsSchema(t *testing.T) {
	type Value struct {
		At    time.Time `avro:"at"`
		Price string    `avro:"price"`
	}
	type Envelope struct {
		Before *Value `avro:"before"`
		After  *Value `avro:"after"`
	}
	schema := `{"type":"record","name":"Envelope","namespace":"db.orders","fields":[{"name":"before","default":null,"type":["null",` +
		`{"type":"record","name":"Value","fields":[{"name":"at","type":` + microTimestamp + `,"default":0},{"name":"price","type":` + connectDecimal + `}]}]},` +
		`{"name":"after","default":null,"type":["null","Value"]}]}`
	payload := slices.Concat(long(0), long(1), long(noon.UnixMicro()), text("09"))
	want := Envelope{After: &Value{noon, "123.45"}}

	r := fake.New(t)
	record := r.Record("s", sr.Schema{Schema: schema}, payload...)
	for _, o := range []avro.Options{{Registry: r.Client()}, {Registry: r.Client(), Schema: schema}} {
		equal(t, fake.Must(avro.New[Envelope](o).Decode(record)), want)
	}
	equal(t, fake.Must(avro.New[Envelope](avro.Options{Registry: r.Client(), Schema: schema, Subject: "s"}).Append(nil, want)), record)
	equal(t, fake.Must(avro.New[Envelope](avro.Options{Schema: schema}).Decode(payload)), want)
}

func TestNullIsNotZero(t *testing.T) {
	type Row struct {
		Tags   map[string]int64 `avro:"tags"`
		Amount int64            `avro:"amount"`
	}
	const schema = `{"type":"record","name":"Row","fields":[{"name":"skipped","type":["null","double"]},` +
		`{"name":"tags","type":{"type":"map","values":["long","null"]}},{"name":"amount","type":["null","long"]}]}`
	r := fake.New(t)
	for _, o := range []avro.Options{{Registry: r.Client()}, {Registry: r.Client(), Schema: schema}, {Schema: schema}} {
		read := func(parts ...[]byte) (Row, error) {
			record := slices.Concat(parts...)
			if o.Registry != nil {
				record = r.Record("s", sr.Schema{Schema: schema}, record...)
			}
			return avro.New[Row](o).Decode(record)
		}
		got, err := read(long(1), make([]byte, 8), long(-1), long(4), text("a"), long(0), long(3), long(0), long(1), long(5))
		equal(t, err, nil)
		equal(t, got, Row{map[string]int64{"a": 3}, 5})
		_, err = read(long(0), long(0), long(0))
		fake.WantError(t, err, "field amount is null; make it a pointer")
		_, err = read(long(0), long(1), text("a"), long(1), long(0), long(1), long(5))
		fake.WantError(t, err, "field tags is null")
	}
}

func TestContexts(t *testing.T) {
	type Transfer struct{ From, To string }
	type Batch struct{ First Transfer }
	transfer := func(first, second string) sr.Schema {
		return sr.Schema{Schema: `{"type":"record","name":"Transfer","fields":[{"name":"` + first + `","type":"string"},{"name":"` + second + `","type":"string"}]}`}
	}
	payload := append(text("ann"), text("bob")...)
	r := fake.New(t)
	other := r.Record("transfer", transfer("To", "From"), payload...)
	record := r.Record(":.prod:transfer", transfer("From", "To"), payload...)
	equal(t, record, other)
	c := avro.New[Transfer](avro.Options{Registry: r.Client(), Subject: ":.prod:transfers-value"})
	equal(t, fake.Must(c.Decode(record)), Transfer{"ann", "bob"})

	record = r.Record(":.prod:batches-value", sr.Schema{
		Schema:     `{"type":"record","name":"Batch","fields":[{"name":"First","type":"Transfer"}]}`,
		References: []sr.SchemaReference{{Name: "Transfer", Subject: "transfer", Version: 1}},
	}, payload...)
	for _, subject := range []string{":.prod:", "batches-value"} {
		c := avro.New[Batch](avro.Options{Registry: r.Client(), Subject: subject})
		equal(t, fake.Must(c.Decode(record)), Batch{Transfer{"ann", "bob"}})
	}
}
