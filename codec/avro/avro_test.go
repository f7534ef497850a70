package avro_test

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/millracetest"
)

type Order struct {
	ID       int64            `avro:"id"`
	Customer string           `avro:"customer"`
	At       time.Time        `avro:"at"`
	Status   string           `avro:"status"`
	Note     *string          `avro:"note"`
	Gift     bool             `avro:"gift"`
	Total    *big.Rat         `avro:"total"`
	Due      time.Time        `avro:"due"`
	Token    []byte           `avro:"token"`
	Code     [2]byte          `avro:"code"`
	Counts   map[string]int32 `avro:"counts"`
	Lines    []Line           `avro:"lines"`
}

type Line struct {
	Price  float64 `avro:"price"`
	Weight float32 `avro:"weight"`
}

type Click struct {
	Page   string    `avro:"page"`
	Visits int       `avro:"visits"`
	From   *string   `avro:"from"`
	At     time.Time `avro:"at"`
}

func testdata(name string) []byte { return fake.Must(os.ReadFile("testdata/" + name)) }

var (
	v1, v2 = string(testdata("order-v1.avsc")), string(testdata("order-v2.avsc"))

	at    = time.Date(1969, 7, 20, 20, 17, 40, 123456000, time.UTC)
	order = Order{
		ID: math.MinInt64, Customer: "Zoë 🌊", At: at, Status: "PAID", Note: new(""), Total: big.NewRat(-128005, 100),
		Due: time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), Token: []byte{0, 255}, Code: [2]byte{1, 254},
		Counts: map[string]int32{"a": math.MaxInt32}, Lines: []Line{{0.1, 1.5}, {math.Inf(-1), 0}},
	}
	// oldOrder is what Avro's rules make of the first version's payload.
	oldOrder = Order{
		ID: -7, Customer: "Ada", At: at, Status: "NEW", Gift: true, Due: time.Unix(86400, 0).UTC(),
		Token: []byte{255}, Code: [2]byte{'a', 'b'}, Counts: map[string]int32{}, Lines: []Line{},
	}
	click = Click{Page: "/a", Visits: -3, At: time.UnixMilli(1500).UTC()}
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestWriteForJava(t *testing.T) {
	write, r := fake.ForJava(t), fake.New(t)
	write("order.avro", fake.Must(avro.New[Order](avro.Options{Schema: v2}).Append(nil, order)))
	write("derived.avro", fake.Must(avro.New[Click](avro.Options{Registry: r.Client(), Subject: "s"}).Append(nil, click))[5:])
	registered, _ := r.GetSchema("s", 1)
	write("derived.avsc", []byte(registered.Schema.Schema))
}

func TestAgreesWithJava(t *testing.T) {
	c := avro.New[Order](avro.Options{Schema: v2})
	equal(t, fake.Must(c.Append(nil, order)), testdata("order-v2.bin"))
	equal(t, fake.Must(c.Decode(testdata("order-v2.bin"))), order)
	equal(t, fake.Must(c.Decode(testdata("order-v2-blocks.bin"))), order)
	_, err := c.Decode(append(testdata("order-v2.bin"), 0))
	fake.WantError(t, err, "1 bytes follow")
}

func TestEvolutionOfJavaPayloads(t *testing.T) {
	r := fake.New(t)
	old := r.Record("orders-value", sr.Schema{Schema: v1}, testdata("order-v1.bin")...)
	c := avro.New[Order](avro.Options{Schema: v2, Registry: r.Client(), Subject: "orders-value"})
	equal(t, fake.Must(c.Decode(old)), oldOrder)
	current := fake.Must(c.Append(nil, order))
	equal(t, current, append([]byte{0, 0, 0, 0, 2}, testdata("order-v2.bin")...))

	// A reader may want only some fields, with the producer's schema or its own.
	type brief struct {
		ID int64 `avro:"id"`
	}
	equal(t, fake.Must(avro.New[brief](avro.Options{Schema: v2, Registry: r.Client()}).Decode(current)).ID, order.ID)
	type Order brief
	equal(t, fake.Must(avro.New[Order](avro.Options{Registry: r.Client()}).Decode(old)).ID, -7)
}

func TestSchemasThatCannotBeRead(t *testing.T) {
	r := fake.New(t)
	c := avro.New[Click](avro.Options{Registry: r.Client()})
	const head = `{"type":"record","name":"Click","fields":[{"name":"page","type":"string"},{"name":"visits","type":"int"}`
	for text, message := range map[string]string{
		head + `]}`:                             "give a new field a default",
		head + `,{"name":"at","type":"long"}]}`: "field at was written as a plain long, with no unit",
		head + `,{"name":"at","type":[{"type":"long","logicalType":"local-timestamp-micros"}]}]}`: "written as local-timestamp-micros",
	} {
		_, err := c.Decode(r.Record("s", sr.Schema{Schema: text}, 0, 0, 0, 0))
		fake.WantError(t, err, message)
		equal(t, errors.Is(err, codec.ErrUnavailable), false)
	}
}

func TestReferences(t *testing.T) {
	type Cart struct{ A, B Line }
	r := fake.New(t)
	r.Record("line", sr.Schema{Schema: `{"type":"record","name":"Line","fields":[{"name":"price","type":"float"},{"name":"weight","type":"int"}]}`})
	record := r.Record("cart", sr.Schema{
		Schema:     `{"type":"record","name":"Cart","fields":[{"name":"A","type":"Line"},{"name":"B","type":"Line"}]}`,
		References: []sr.SchemaReference{{Name: "Line", Subject: "line", Version: 1}},
	}, 0, 0, 0x80, 0x3f, 4, 0, 0, 0, 0, 1)
	equal(t, fake.Must(avro.New[Cart](avro.Options{Registry: r.Client()}).Decode(record)), Cart{Line{1, 2}, Line{0, -1}})
}

func TestConforms(t *testing.T) {
	r := fake.New(t)
	o := avro.Options{Registry: r.Client(), Subject: "s"}
	clicks := []Click{click, {From: new("x"), At: time.Unix(0, 0).UTC()}}
	millracetest.CodecSuite[Click]{Codec: avro.New[Click](o), Values: clicks, Deterministic: true}.Run(t)
	millracetest.CodecSuite[*Click]{Codec: avro.New[*Click](o), Values: []*Click{&clicks[0], &clicks[1]}}.Run(t)
	millracetest.CodecSuite[string]{Codec: avro.New[string](o), Values: []string{"", "key"}, Deterministic: true}.Run(t)
	millracetest.CodecSuite[Order]{Codec: avro.New[Order](avro.Options{Schema: v2}), Values: []Order{order, oldOrder}}.Run(t)

	raw := avro.New[[]byte](o)
	millracetest.CodecSuite[[]byte]{Codec: raw, Values: [][]byte{{}, bytes.Repeat([]byte{7}, 70)}, Equal: bytes.Equal}.Run(t)
	equal(t, string(fake.Must(raw.Append(nil, []byte("ab")))[5:]), "ab")
}

func TestInState(t *testing.T) {
	millracetest.CodecSuite[Order]{Codec: fake.Must(codec.State[Order]()), Values: []Order{order, oldOrder}}.Run(t)
	clone := order
	fake.Must(types.Of[Order]().Cloner())(types.Ptr(&clone))
	equal(t, clone, order)

	// A snapshot must not be read with a schema that gives its bytes another meaning.
	format := func(text string) string {
		return schema.OfCodec(coding.Erase(avro.New[Order](avro.Options{Schema: text})), reflect.TypeFor[Order]()).Format
	}
	equal(t, format(strings.ReplaceAll(v2, "\n", " ")), format(v2))
	for from, to := range map[string]string{"micros": "millis", `"scale": 2`: `"scale": 3`, `"NEW", "PAID"`: `"PAID", "NEW"`} {
		equal(t, format(strings.Replace(v2, from, to, 1)) == format(v2), false)
	}
}

func TestMistakes(t *testing.T) {
	type hidden struct{ A, b int }
	type misspelled struct {
		Lines []struct{ Price float64 } `avro:"lines"`
	}
	type optional struct{ A millrace.Optional[int] }
	_ = hidden{}.b
	fake.WantError(t, codec.Check(avro.New[hidden](avro.Options{})), "field b", "unexported")
	fake.WantError(t, codec.Check(avro.New[misspelled](avro.Options{Schema: v2})), `record Line has no field "Price"`)
	fake.WantError(t, codec.Check(avro.New[optional](avro.Options{})), "use a pointer")
	fake.WantError(t, codec.Check(avro.New[chan int](avro.Options{})), "no schema can be derived")
	fake.WantError(t, codec.Check(avro.New[Click](avro.Options{Schema: "{"})), "Options.Schema")
	fake.WantError(t, codec.Check(avro.New[Click](avro.Options{Subject: "s"})), "no Registry")
}
