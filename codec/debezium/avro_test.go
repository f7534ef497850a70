package debezium_test

import (
	"errors"
	"testing"
	"time"

	library "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/debezium"
	"github.com/millrace-streams/millrace/codec/internal/fake"
)

const envelopeSchema = `{"type":"record","name":"Envelope","namespace":"shop.orders","fields":[
	{"name":"before","default":null,"type":["null",{"type":"record","name":"Value","fields":[
		{"name":"id","type":"long"},
		{"name":"note","type":["null","string"]},
		{"name":"unread","type":{"type":"map","values":{"type":"array","items":"double"}}},
		{"name":"total","type":{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}},
		{"name":"rate","type":{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}},
		{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"due","type":{"type":"int","logicalType":"date"}},
		{"name":"at","type":[{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"},"null"]}]}]},
	{"name":"after","default":null,"type":["null","Value"]},
	{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"table","type":"string"},{"name":"ts_ms","type":"long"}]}},
	{"name":"op","type":"string"}]}`

type avroOrder struct {
	ID          int64
	Note        millrace.Optional[string]
	Total, Rate string
	Tags        []string
	Due, At     time.Time
}

func TestAvro(t *testing.T) {
	r := fake.New(t)
	options := debezium.Options{Converter: avro.Converter(r.Client())}
	rows, changes := debezium.Rows[avroOrder](options), debezium.Changes[avroOrder](options)
	row := map[string]any{
		"id": 7, "note": "a \"b\"", "unread": map[string][]float64{"k": {1, 2}}, "total": []byte{0x30, 0x39}, "tags": []string{"x", "y"},
		"rate": map[string]any{"scale": 3, "value": []byte{0xfb}}, "due": 1, "at": int64(1500001),
	}
	event := func(op string, before, after any) []byte {
		value := map[string]any{"before": before, "after": after, "op": op, "source": map[string]any{"table": "orders", "ts_ms": changed.UnixMilli()}}
		return r.Record("orders-value", sr.Schema{Schema: envelopeSchema}, fake.Must(library.MustParse(envelopeSchema).Encode(value))...)
	}
	want := avroOrder{7, millrace.Some(`a "b"`), "123.45", "-0.005", []string{"x", "y"}, time.Unix(86400, 0).UTC(), time.UnixMicro(1500001).UTC()}
	update := event("u", row, row)
	equal(t, fake.Must(rows.Decode(update)), want)
	equal(t, fake.Must(changes.Decode(update)), debezium.Change[avroOrder]{Op: debezium.Update, Before: &want, After: &want, Time: changed})
	if _, err := rows.Decode(event("d", row, nil)); !errors.Is(err, codec.ErrTombstone) {
		t.Errorf("a delete gives %v", err)
	}
	_, err := rows.Decode(event("t", nil, nil))
	fake.WantError(t, err, "truncated")
	row["note"] = "__debezium_unavailable_value"
	_, err = rows.Decode(event("u", nil, row))
	fake.WantError(t, err, `column "note"`, "placeholder")

	for size := range update {
		if _, err := rows.Decode(update[:size]); err == nil || errors.Is(err, codec.ErrTombstone) {
			t.Errorf("the first %d bytes give %v", size, err)
		}
		if size >= 5 {
			damaged := append([]byte(nil), update...)
			damaged[size] ^= 0xff
			_, _ = changes.Decode(damaged) // It must only return.
		}
	}

	id := r.Record("orders-key", sr.Schema{Schema: `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`}, 14)
	equal(t, fake.Must(debezium.Key[int64](options).Decode(id)), 7)
	equal(t, fake.Must(debezium.Key[key](options).Decode(id)), key{7})
	flat := sr.Schema{Schema: `{"type":"record","name":"Value","fields":[{"name":"id","type":"long"},{"name":"__deleted","type":["null","string"]}]}`}
	if _, err := debezium.Rows[key](options).Decode(r.Record("flat-value", flat, []byte("\x0e\x02\x08true")...)); !errors.Is(err, codec.ErrTombstone) {
		t.Errorf("a flattened delete gives %v", err)
	}
	fake.WantError(t, codec.Check(debezium.Key[key](debezium.Options{Converter: avro.Converter(nil)})), "registry.New")
}
