package codec

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

type (
	label string
	base  struct{ ID int64 }
	Extra struct{ Note string }

	// record has a field of every sort that both formats carry.
	record struct {
		base
		Extra
		Name, NAME string
		Label      label `json:"label,omitempty"`
		OK         bool
		Tiny       int8
		Count      int
		Big        uint64
		Ratio      float32
		Amount     float64
		At         time.Time
		Raw        []byte
		Hash       [3]byte
		Pair       [2]int16
		Tags       []string
		Totals     map[string]int64
		ByID       map[int32][]*uint16
		Maybe      Optional[string]
		Next       *record
		Children   []record
	}
)

// A filler makes random values. Wild ones are those that JSON cannot hold.
type filler struct {
	*rand.Rand
	wild bool
}

func random[T any](seed uint64, wild bool) (v T) {
	filler{rand.New(rand.NewPCG(seed, 1)), wild}.fill(reflect.ValueOf(&v).Elem(), 3)
	return v
}

func (r filler) fill(v reflect.Value, depth int) {
	switch k := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(r.time()))
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.CanFloat():
		v.SetFloat(r.NormFloat64() * math.Pow10(r.IntN(60)-30))
	case k == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case k == reflect.String:
		v.SetString(r.text())
	case k == reflect.Struct:
		for _, f := range v.Fields() {
			r.fill(f, depth)
		}
	case k == reflect.Array:
		for i := range v.Len() {
			r.fill(v.Index(i), depth)
		}
	case depth == 0 || r.IntN(3) == 0: // Leave it nil.
	case k == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		r.fill(v.Elem(), depth-1)
	case k == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), r.IntN(3), 3))
		for i := range v.Len() {
			r.fill(v.Index(i), depth-1)
		}
	case k == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(4) {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			r.fill(key, depth-1)
			r.fill(elem, depth-1)
			v.SetMapIndex(key, elem)
		}
	}
}

func (r filler) text() (s string) {
	pieces := []string{"a", "pizza and more", "\x00", "\"", "\\", "<&>", "\n", "é", "\u2028", "😀"}
	if r.wild {
		pieces = append(pieces, "\xff", "\xc3")
	}
	for range r.IntN(5) {
		s += pieces[r.IntN(len(pieces))]
	}
	return s
}

func (r filler) time() time.Time {
	if !r.wild {
		return time.Unix(r.Int64N(1<<33), r.Int64N(1e9)).UTC()
	}
	t := time.Unix(int64(r.Uint64())>>(2+r.IntN(40)), r.Int64N(1e9))
	// No zone in use has an offset this large, so none is taken for the local one.
	return []time.Time{{}, t, t.UTC(), t.In(time.FixedZone("", 60000+r.IntN(9999)))}[r.IntN(4)]
}

func mustAppend[T any](t testing.TB, c Codec[T], v T) []byte {
	t.Helper()
	data, err := c.Append([]byte("head"), v)
	if err != nil || string(data[:4]) != "head" {
		t.Fatalf("Append(%T) = %.40q, %v", v, data, err)
	}
	return data[4:]
}

// roundTrip also overwrites the encoding, to expose a result that points into it.
func roundTrip[T any](t *testing.T, c Codec[T], v T) T {
	t.Helper()
	data := mustAppend(t, c, v)
	got, err := c.Decode(data)
	if err != nil {
		t.Fatalf("Decode(%T): %v", v, err)
	}
	clear(data)
	return got
}
