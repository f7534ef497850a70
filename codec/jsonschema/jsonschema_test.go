package jsonschema_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/millracetest"
)

type order struct {
	Item string `json:"item"`
	N    int    `json:"n,omitzero"`
}

const schema = `{"type":"object","properties":{"item":{"type":"string"}}}`

func TestFramingAndEvolution(t *testing.T) {
	r := fake.New(t)
	older := r.Record("s", sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"object"}`}, []byte(`{"item":"a","gone":1}`)...)
	for _, text := range []string{schema, ""} { // the second finds what the first registers
		c := jsonschema.New[order](jsonschema.Options{Registry: r.Client(), Subject: "s", Schema: text})
		if got := fake.Must(c.Append(nil, order{Item: "a"})); string(got) != "\x00\x00\x00\x00\x02"+`{"item":"a"}` {
			t.Errorf("wrote %q", got)
		}
		if got := fake.Must(c.Decode(older)); got != (order{Item: "a"}) {
			t.Errorf("read %v", got)
		}
		millracetest.CodecSuite[order]{Codec: c, Values: []order{{}, {"é", -1}}, Deterministic: true}.Run(t)
	}
}

func TestMistakes(t *testing.T) {
	r := fake.New(t)
	fake.WantError(t, codec.Check(jsonschema.New[order](jsonschema.Options{})), "no Registry")
	fake.WantError(t, codec.Check(jsonschema.New[order](jsonschema.Options{Registry: r.Client(), Schema: "{"})), "not JSON")
	fake.WantError(t, codec.Check(jsonschema.New[chan int](jsonschema.Options{Registry: r.Client()})), "cannot carry")

	avro := r.Record("avro", sr.Schema{Schema: `"string"`}, 0)
	_, err := jsonschema.New[order](jsonschema.Options{Registry: r.Client()}).Decode(avro)
	fake.WantError(t, err, "type AVRO, not JSON")
	for subject, message := range map[string]string{"": "no Subject", "avro": "type AVRO", "none": "register the schema"} {
		_, err := jsonschema.New[order](jsonschema.Options{Registry: r.Client(), Subject: subject}).Append(nil, order{})
		if fake.WantError(t, err, message); !errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("a job could skip every record for %v", err)
		}
	}
}
