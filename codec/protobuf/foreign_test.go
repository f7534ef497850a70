package protobuf_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/codec/protobuf"
	"github.com/millrace-streams/millrace/codec/protobuf/internal/shop"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

func source(text string) sr.Schema {
	return sr.Schema{Type: sr.TypeProtobuf, Schema: "syntax = \"proto3\"; // message Fake {\n" + text}
}

func TestSchemasThatParseButMeanSomethingElse(t *testing.T) {
	r := fake.New(t)
	c := protobuf.New[*shop.Order](protobuf.Options{Registry: r.Client()})
	for text, message := range map[string]string{
		`message Refund { int64 id = 1; } message Order { int64 id = 1; }`:                      "message Refund, not Order",
		`message Order { sint64 id = 1 [(note) = {a: "}"}]; }`:                                  "field id of Order was written as sint64, and is int64 here",
		`message Order { oneof o { int64 status = 1; int64 id = 2; } }`:                         "field status of Order was written as number 1, and is 2 here",
		`message Order { Money cash = 9; } /* } */ message Money { optional int64 cents = 2; }`: "field cents of Money was written as int64, and is sint64 here",
	} {
		_, err := c.Decode(r.Record("s", source(text), 0, 8, 14))
		fake.WantError(t, err, message)
	}

	_, err := protobuf.New[*shop.Refund](protobuf.Options{}).Decode([]byte{10, 1, '7'})
	fake.WantError(t, err, "field 1 was not written as the int64 order_id")
	_, err = protobuf.New[*shop.Order](protobuf.Options{}).Decode([]byte{9<<3 | 2, 3, 2<<3 | 2, 1, '7'})
	fake.WantError(t, err, "field 2 was not written as the sint64 cents")
}

func TestCompatibleSchemasAreRead(t *testing.T) {
	r := fake.New(t)
	c := protobuf.New[*shop.Refund](protobuf.Options{Registry: r.Client()})
	const nested = `message Shop { map<string, int32> counts = 1; enum Kind { A = 0; } message Refund { int64 order_id = 1; } }`
	for _, row := range []struct {
		text  string
		index []byte
	}{
		{`message Refund { option deprecated = true; reserved 2 to 4; int32 renamed = 1 [json_name = "a;b"]; }`, []byte{0}},
		{nested, []byte{4, 0, 0}},
		{nested, []byte{4, 0, 2}},
	} {
		if got, err := c.Decode(r.Record("s", source(row.text), append(row.index, 8, 7)...)); got.GetOrderId() != 7 {
			t.Errorf("%s: got %v, %v", row.text, got, err)
		}
	}
}

func TestAnImportIsNotTakenForItsNamesake(t *testing.T) {
	r := fake.New(t)
	c := protobuf.New[*shop.Order](protobuf.Options{Registry: r.Client()})
	for _, text := range []string{
		`message Order { int64 id = 1; google.protobuf.Timestamp at = 3; } message Timestamp { string text = 1; }`,
		`package a.b; message Order { int64 id = 1; Money cash = 9; } message Refund { message Money { double cents = 2; } }`,
	} {
		if got, err := c.Decode(r.Record("s", source(text), 0, 8, 7)); got.GetId() != 7 {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, name := range []string{"Refund.Money", "b.Refund.Money", ".a.b.Refund.Money"} {
		text := `package a.b; message Order { ` + name + ` cash = 9; } message Refund { message Money { int64 cents = 2; } }`
		_, err := c.Decode(r.Record("s", source(text), 0, 8, 7))
		fake.WantError(t, err, "field cents of Money was written as int64")
	}
}

func TestImportsAreRegisteredInTheSubjectsContext(t *testing.T) {
	r := fake.New(t)
	c := protobuf.New[*shop.Order](protobuf.Options{Registry: r.Client(), Subject: ":.prod:orders-value"})
	if got := fake.Must(c.Decode(fake.Must(c.Append(nil, order)))); !same(got, order) || r.SubjectExists("money.proto") {
		t.Errorf("read %v, or registered in the default context", got)
	}
}

func TestMessageIndexInAHeader(t *testing.T) {
	r := fake.New(t)
	id := string(r.Record("s", source(`message Order {} message Refund { int64 order_id = 1; }`)))
	c := coding.Registry(coding.Erase(protobuf.New[*shop.Refund](protobuf.Options{Registry: r.Client()})))
	var got *shop.Refund
	if err := c.DecodeRecord([]byte{8, 7}, "s", id+"\x02\x02", types.Ptr(&got)); got.GetOrderId() != 7 {
		t.Errorf("got %v, %v", got, err)
	}
	err := c.DecodeRecord([]byte{8, 7}, "s", id, types.Ptr(&got))
	fake.WantError(t, err, "message Order, not Refund")
	err = c.DecodeRecord([]byte{8, 7}, "s", "\x01short", types.Ptr(&got))
	fake.WantError(t, err, "neither a schema's id nor its GUID")
}
