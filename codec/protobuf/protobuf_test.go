package protobuf_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/codec/protobuf"
	"github.com/millrace-streams/millrace/codec/protobuf/internal/shop"
	"github.com/millrace-streams/millrace/millracetest"
)

var order = &shop.Order{
	Id: math.MinInt64, Status: shop.Order_PAID, At: &timestamppb.Timestamp{Seconds: -14182940, Nanos: 123456789},
	Lines:  []*shop.Order_Line{{Item: "Zoë 🌊", Price: &shop.Money{Currency: "EUR", Cents: -128005}}, {}},
	Counts: map[string]int32{"a": -1, "b": 0}, Discount: new(0.0), Codes: []uint32{1, math.MaxUint32},
	Payment: &shop.Order_Token{Token: []byte{0, 255}},
}

func same[M proto.Message](a, b M) bool { return proto.Equal(a, b) }

func TestWriteForJava(t *testing.T) {
	write, r := fake.ForJava(t), fake.New(t)
	write("order.pb", fake.Must(protobuf.New[*shop.Order](protobuf.Options{Registry: r.Client(), Subject: "order.proto"}).Append(nil, order))[6:])
	for _, name := range []string{"money", "order"} {
		registered, _ := r.GetSchema(name+".proto", 1)
		write(name+".schema", []byte(registered.Schema.Schema))
	}
}

func TestAgreesWithJava(t *testing.T) {
	c, java := protobuf.New[*shop.Order](protobuf.Options{}), fake.Must(os.ReadFile("testdata/order.bin"))
	if got := fake.Must(c.Decode(java)); !same(got, order) {
		t.Errorf("read %v", got)
	}
	if got := fake.Must(c.Append(nil, order)); !bytes.Equal(got, java) {
		t.Errorf("wrote %x, and Java %x", got, java)
	}
}

func TestFraming(t *testing.T) {
	r := fake.New(t)
	o := protobuf.Options{Registry: r.Client(), Subject: "orders-value"}
	orders := protobuf.New[*shop.Order](o)
	first := fake.Must(orders.Append(nil, &shop.Order{Id: 7}))
	second := fake.Must(protobuf.New[*shop.Refund](o).Append(nil, &shop.Refund{OrderId: 7}))
	nested := fake.Must(protobuf.New[*shop.Order_Line](o).Append(nil, &shop.Order_Line{}))
	got, want := [][]byte{first, second, nested}, [][]byte{{0, 0, 0, 0, 2, 0, 8, 7}, {0, 0, 0, 0, 2, 2, 2, 8, 7}, {0, 0, 0, 0, 2, 4, 0, 0}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	registered, _ := r.GetSchema("orders-value", 1)
	if want := []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}}; !reflect.DeepEqual(registered.References, want) {
		t.Errorf("the references are %v", registered.References)
	}

	for message, record := range map[string][]byte{
		"message Refund, not Order": second, "message Line, not Order": nested,
		"no valid message index": first[:5], "leads to no message": {0, 0, 0, 0, 2, 2, 4},
	} {
		_, err := orders.Decode(record)
		if fake.WantError(t, err, message); errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("%v is not the record's fault", err)
		}
	}
	_, err := protobuf.New[*shop.Order](protobuf.Options{}).Decode(first)
	fake.WantError(t, err, "needs a codec with a Registry")
}

func TestNewerFieldsAreKept(t *testing.T) {
	r := fake.New(t)
	payload := []byte{8, 7, 16, 9}
	newer := sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Refund { int64 order_id = 1; int32 reason = 2; }`}
	c := protobuf.New[*shop.Refund](protobuf.Options{Registry: r.Client(), Subject: "out"})
	refund := fake.Must(c.Decode(r.Record("in", newer, append([]byte{0}, payload...)...)))
	state := fake.Must(codec.State[*shop.Refund]())
	refund = fake.Must(state.Decode(fake.Must(state.Append(nil, refund))))
	if out := fake.Must(c.Append(nil, refund)); refund.GetOrderId() != 7 || !bytes.HasSuffix(out, payload) {
		t.Errorf("read %v, and wrote %v", refund, out)
	}
}

func TestConforms(t *testing.T) {
	for _, c := range []codec.Codec[*shop.Order]{
		protobuf.New[*shop.Order](protobuf.Options{}),
		protobuf.New[*shop.Order](protobuf.Options{Registry: fake.New(t).Client(), Subject: "s"}),
		fake.Must(codec.State[*shop.Order]()),
	} {
		millracetest.CodecSuite[*shop.Order]{Codec: c, Values: []*shop.Order{order, {}}, Equal: same[*shop.Order], Deterministic: true}.Run(t)
	}
}

func TestMistakes(t *testing.T) {
	fake.WantError(t, codec.Check(protobuf.New[proto.Message](protobuf.Options{})), "generated message")
	_, err := codec.Default[*shop.Order]()
	fake.WantError(t, err, "protobuf.New")
}
