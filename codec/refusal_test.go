package codec

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// Optional stands in for millrace.Optional.
type Optional[V any] struct {
	Value   V
	Present bool
}

func (o Optional[V]) MarshalJSON() ([]byte, error) {
	if !o.Present {
		return []byte("null"), nil
	}
	return json.Marshal(&o.Value)
}

func (o *Optional[V]) UnmarshalJSON(data []byte) error {
	o.Present = string(data) != "null"
	return json.Unmarshal(data, &o.Value)
}

type (
	private   struct{ price int }
	writeOnly struct{ N int }
	loop      struct{ *loop }

	// overriding and generic replace the methods of what they embed.
	overriding struct {
		time.Time
		n int
	}
	generic[T any] struct {
		time.Time
		N T
	}
)

func (writeOnly) MarshalJSON() ([]byte, error)     { return []byte("1"), nil }
func (o overriding) MarshalJSON() ([]byte, error)  { return json.Marshal(o.n) }
func (o *overriding) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &o.n) }
func (g generic[T]) MarshalJSON() ([]byte, error)  { return json.Marshal(g.N) }
func (g *generic[T]) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &g.N) }

// verdict checks what topics and state say of T. An empty string is acceptance.
func verdict[T any](t *testing.T, topic, state string) {
	t.Helper()
	for i, err := range []error{errOf(Default[T]()), Check(JSON[T]()), errOf(State[T]()), Check(CBOR[T]())} {
		want := []string{topic, state}[i/2]
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("check %d of %T: got %v, want %q", i, *new(T), err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	verdict[record](t, "", "")
	verdict[struct{ _ int }](t, "", "")
	verdict[map[netip.Addr]*big.Int](t, "", "")
	verdict[generic[int]](t, "", "")
	verdict[struct{ time.Time }](t, "", "")
	verdict[struct{ Items []*private }](t, "field Items[].price is unexported", "field Items[].price is unexported")
	verdict[Optional[private]](t, "field Value.price", "field Value.price")
	verdict[struct{ Optional[private] }](t, "Value.price", "Value.price")
	verdict[map[string]any](t, "element [] is an interface", "element [] is an interface")
	verdict[struct{ F func() }](t, "field F is a func", "field F is a func")
	verdict[chan int](t, "it is a chan", "it is a chan")
	verdict[complex128](t, "complex", "complex")
	verdict[map[*int]int](t, "keys of type *int", "keys of type *int")
	verdict[map[base]int](t, "keys of type codec.base", "")
	verdict[map[time.Time]int](t, "", "keys of type time.Time")
	verdict[map[string]big.Int](t, "inside a map", "")
	verdict[writeOnly](t, "MarshalJSON but no UnmarshalJSON", "")
	verdict[overriding](t, "", "field n is unexported")
	verdict[sealed](t, "field data is unexported", "")
	verdict[loop](t, "field loop", "")
	verdict[struct{ *base }](t, "embedded pointer", "")
	verdict[struct{ *time.Time }](t, "while it is nil", "")
	verdict[struct {
		time.Time
		N int
	}](t, "field N would be lost", "")
	verdict[struct {
		sealed
		n int
	}](t, "unexported", "field n is unexported")
	verdict[struct {
		base
		ID string
	}](t, `field ID shares the name "ID" with base.ID`, "")
	verdict[struct {
		F func() `json:"-"`
	}](t, "", "field F is a func")
	verdict[struct {
		A int `cbor:"-"`
	}](t, "", "field A has the tag")
	verdict[struct {
		A int `cbor:"B"`
		B int
	}](t, "", "field B shares the name")
}

func TestRefusalNamesTypePlaceCauseAndRemedy(t *testing.T) {
	const want = "codec: CBOR cannot carry codec.private: field price is unexported, so it would be lost; " +
		"export it, give the type MarshalBinary and UnmarshalBinary, or supply your own codec"
	c := CBOR[private]()
	for _, err := range []error{Check(c), errOf(c.Append(nil, private{price: 1})), errOf(c.Decode([]byte{0xa0}))} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
	if err := Check[private](struct{ Codec[private] }{c}); err != nil {
		t.Errorf("a user's codec was refused: %v", err)
	}
}
