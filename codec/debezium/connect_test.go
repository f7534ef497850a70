package debezium_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/connect"
	"github.com/millrace-streams/millrace/codec/internal/fake"
)

type line struct {
	Quantity uint8 `json:"quantity"`
}

type bill struct {
	ID     int64             `json:"id"`
	Name   string            `json:"name"`
	Note   *string           `json:"note"`
	Paid   bool              `json:"paid,omitempty"`
	Weight float64           `json:"weight"`
	Total  *big.Rat          `json:"total" connect:"Decimal(2)"`
	Tax    string            `json:"tax" connect:"Decimal(3)"`
	At     time.Time         `json:"at"`
	Due    time.Time         `json:"due" connect:"Date"`
	Opens  time.Duration     `json:"opens" connect:"Time"`
	Exact  time.Time         `json:"exact" connect:"MicroTimestamp"`
	Tags   []string          `json:"tags"`
	Counts map[string]uint16 `json:"counts"`
	Token  []byte            `json:"token"`
	Line   line              `json:"line"`
	Extra  json.RawMessage   `json:"extra"`
}

var landed = time.Date(1969, 7, 20, 20, 17, 40, 123456000, time.UTC)

func newBill() bill {
	return bill{
		math.MinInt64, "Zoë \"\n", nil, true, 0.1, big.NewRat(-128005, 100), "1.280", landed.Truncate(time.Millisecond), landed.Truncate(24 * time.Hour),
		90 * time.Second, landed, []string{"a"}, map[string]uint16{"k": 255}, []byte{0, 255}, line{3}, json.RawMessage(`{"a":1}`),
	}
}

var bills = connect.New[bill](connect.Options{})

func TestWriteForJava(t *testing.T) {
	fake.ForJava(t)("connect.json", fake.Must(bills.Append(nil, newBill())))
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	written := fake.Must(bills.Append([]byte("before"), newBill()))[len("before"):]
	for range 2 { // with the schema parsed, and then remembered
		if got := fake.Must(bills.Decode(written)); !reflect.DeepEqual(got, newBill()) {
			t.Errorf("got %+v from %s", got, written)
		}
	}
	key := fake.Must(connect.New[int32](connect.Options{}).Append(nil, 7))
	if want := `{"schema":{"type":"int32","optional":false},"payload":7}`; string(key) != want {
		t.Errorf("got %s, want %s", key, want)
	}
}

func TestTheWrapperIsOptional(t *testing.T) {
	lines := connect.New[line](connect.Options{})
	const schema = `{"type":"struct","fields":[{"type":"int16","field":"quantity"}]}`
	for _, text := range []string{
		`{"quantity":3}`, `{"schema":null,"payload":{"quantity":3}}`, `{"schema":{},"payload":{"quantity":3}}`, `{"schema":"a","payload":"b","Quantity":3}`,
		`{"schema":` + schema + `,"payload":{"quantity":3}}`, ` { "schema" : ` + schema + ` , "payload" : {"quantity":3} } `, `{"payload":{"quantity":3},"schema":` + schema + `}`,
	} {
		if got, err := lines.Decode([]byte(text)); err != nil || got.Quantity != 3 {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`null`, `{"schema":null,"payload":null}`, `{"schema":` + schema + `,"payload":null}`} {
		if _, err := lines.Decode([]byte(text)); !errors.Is(err, codec.ErrTombstone) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestADamagedRecordIsAnError(t *testing.T) {
	written := fake.Must(bills.Append(nil, newBill()))
	for size := range written {
		if _, err := bills.Decode(written[:size]); err == nil || errors.Is(err, codec.ErrTombstone) {
			t.Fatalf("%s: got %v", written[:size], err)
		}
	}
}

func TestWhatCannotBeWrittenIsRefused(t *testing.T) {
	for want, change := range map[string]func(*bill){
		"more digits than the scale": func(b *bill) { b.Total = big.NewRat(1, 3) },
		"is not a decimal":           func(b *bill) { b.Tax = "0x10" },
		"out of range":               func(b *bill) { b.Opens = 25 * time.Hour },
		"cannot hold NaN":            func(b *bill) { b.Weight = math.NaN() },
		"not UTF-8":                  func(b *bill) { b.Name = "\xff" },
	} {
		b := newBill()
		change(&b)
		_, err := bills.Append(nil, b)
		fake.WantError(t, err, want)
	}
	type tree struct{ Children []tree }
	_, err := connect.New[tree](connect.Options{}).Append(nil, tree{})
	fake.WantError(t, err, "holds itself")
	type misspelt struct {
		At time.Time `connect:"Micros"`
	}
	fake.WantError(t, codec.Check(connect.New[misspelt](connect.Options{})), "field At", "MicroTimestamp")
}
