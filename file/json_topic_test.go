package file

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
)

type payment struct {
	User   string    `json:"user"`
	Amount int64     `json:"amount"`
	At     time.Time `json:"at,omitzero"`
}

// both decodes a row from a file and from a topic, and checks that they agree.
func both[T any](t *testing.T, row string) (T, error) {
	t.Helper()
	c, err := codec.Default[T]()
	check(t, err)
	data := []byte(row)
	got, err := c.Decode(data)
	clear(data)
	fromFile := readAll(t, JSONLines[T](tempFile(t, row)))[0]
	if (err == nil) != (fromFile.Err == nil) {
		t.Fatalf("%s: the topic gives %v, and the file %v", row, err, fromFile.Err)
	}
	if err == nil {
		equal(t, got, fromFile.Value)
	}
	return got, err
}

func means[T any](t *testing.T, row string, want T) {
	t.Helper()
	got, err := both[T](t, row)
	check(t, err)
	equal(t, got, want)
}

func isBad[T any](t *testing.T, row string, message ...string) {
	t.Helper()
	_, err := both[T](t, row)
	wantError(t, err, message...)
}

const envelope = `{"schema":{},"payload":{"user":"ann","amount":5}}`

func TestJSONInventsNoZeros(t *testing.T) {
	for row, message := range map[string]string{
		envelope: "Kafka Connect's envelope",
		`{"before":null,"after":{"user":"ann","amount":5},"op":"c"}`: "change event",
		`{"user":null,"amount":5}`:                                   `field "user" is null`,
		`{"user":"ann","sum":5}`:                                     `field "amount" is missing among ["user", "sum"]`,
		`{"user":"ann","amount":""}`:                                 "the value is missing",
		`{"user":"ann","amount":5,"amount":0}`:                       "appears twice",
		`{"user":"ann","AMOUNT":5,"Amount":0}`:                       "appears twice",
		"{\"user\":\"\xe4nn\",\"amount\":5}":                         "not UTF-8",
		`{"user":"\ud83d","amount":5}`:                               "surrogate",
		`{}`:                                                         "is missing",
		`null`:                                                       "is null",
	} {
		isBad[payment](t, row, message)
	}
	isBad[[2]int](t, `{"0":1}`, "does not fit")
	isBad[map[string][2]int](t, `{"a":[1]}`, "has 1 elements, not 2")
	isBad[map[string][2]int](t, `{"a":[1,2],"a":[3,4]}`, "appears twice")

	ann := payment{User: "ann", Amount: 5}
	means(t, envelope, struct{ Payload payment }{ann})
	means(t, `{"before":null,"after":{"user":"ann","amount":5},"op":"c"}`, struct{ Before, After *payment }{nil, &ann})
}

func TestJSONWithNoneOfTheFields(t *testing.T) {
	type sparse struct {
		User   string `json:"user,omitempty"`
		Amount *int64 `json:"amount"`
	}
	isBad[sparse](t, envelope, "none of the type's fields", "envelope")
	isBad[sparse](t, `{"id":1}`, "add a field that every row has")
	isBad[struct{ Payload sparse }](t, `{"schema":{},"payload":{"after":{"user":"ann"}}}`, "none of the type's fields")
	means(t, `{}`, sparse{})
	means(t, `{"id":1,"amount":null}`, sparse{})
}

func TestJSONTypesWithMethodsAreNeededToo(t *testing.T) {
	type row struct {
		ID    int
		Total big.Int
		Raw   json.RawMessage
	}
	isBad[row](t, `{"ID":1}`, `field "Total" is missing`)
	isBad[row](t, `{"ID":1,"Total":null}`, `field "Total" is null`)
	means(t, `{"ID":1,"Total":7}`, row{ID: 1, Total: *big.NewInt(7)})
	means(t, `{"ID":1,"Total":7,"Raw":[NaN, "NaN"]}`, row{1, *big.NewInt(7), json.RawMessage(`[null, "NaN"]`)})
}

func TestJSONSpellingsOnTopics(t *testing.T) {
	want := payment{"ann", 5, time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)}
	for _, row := range []string{
		`{"user":"ann","amount":5,"at":1704164645000}`,
		`{"user":"ann","amount":5.0,"at":"2024-01-02 03:04:05Z"}`,
		`{"user":"ann","amount":"5","at":"2024-01-02T03:04:05Z"}`,
		"\ufeff" + `{"AT":"1704164645","User":"ann"," a-mount":5}`,
		`{"USER":{"id":1},"user":"ann","amount":5,"AMOUNT":6,"at":1704164645}`,
	} {
		means(t, row, want)
	}
}

func TestJSONWrittenByMillraceIsRead(t *testing.T) {
	type Inner struct{ N int }
	type row struct {
		*Inner
		Key    millrace.Windowed[payment]
		Record millrace.Record[string, payment]
		Letter millrace.DeadLetter
		Note   millrace.Optional[string]
		Addr   netip.Addr
		Took   time.Duration `json:",string"`
		Count  int           `json:",omitempty"`
		List   []*payment
		ByAddr map[netip.Addr]struct{}
	}
	c, err := codec.Default[row]()
	check(t, err)
	for _, v := range []row{{}, {
		Inner: new(Inner), Note: millrace.Some("NA"), Letter: millrace.DeadLetter{Value: "\xff", Cause: "\ufffd" + `\ufffd`}, Took: 1000,
		Record: millrace.Record[string, payment]{Value: millrace.Some(payment{}), Headers: millrace.Headers{}.With("a", "b")},
		List:   []*payment{nil, {}}, ByAddr: map[netip.Addr]struct{}{netip.IPv6Loopback(): {}},
	}} {
		data, err := c.Append(nil, v)
		check(t, err)
		means(t, string(data), v)
	}
	_, err = c.Append(nil, row{Note: millrace.Some("\xff")})
	wantError(t, err, "not UTF-8")

	none, err := codec.JSON[*payment]().Decode([]byte("null"))
	check(t, err)
	equal(t, none, nil)
}

func TestJSONAfterAFieldIsAdded(t *testing.T) {
	type newer struct {
		payment
		Fee  int64                     `json:"fee,omitzero"`
		Note millrace.Optional[string] `json:"note"`
	}
	const older = `{"user":"ann","amount":5}`
	isBad[struct {
		payment
		Fee int64
	}](t, older, `field "Fee" is missing`, "millrace.Optional", "omitzero")
	means(t, older, newer{payment: payment{User: "ann", Amount: 5}})
}
