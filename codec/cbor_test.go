package codec

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/millrace-streams/millrace/internal/coding"
)

func survives[T any](t *testing.T, v T) {
	t.Helper()
	c, err := State[T]()
	if err != nil {
		t.Fatal(err)
	}
	if got := roundTrip(t, c, v); !reflect.DeepEqual(got, v) {
		t.Fatalf("%T came back as %.300v, want %.300v", v, got, v)
	}
}

func TestStateComesBackExactly(t *testing.T) {
	type awkward struct {
		record
		*Extra
		ID      string    // Shadows record.ID.
		Hidden  int       `json:"-"`
		Empty   []int     `json:",omitempty"`
		Zero    time.Time `json:",omitzero"`
		Twice   **int
		ToSlice *[]int
		Nested  Optional[Optional[*int]]
		Grid    map[[2]int8]map[base]struct{}
	}
	c := CBOR[awkward]()
	for seed := range uint64(300) {
		v := random[awkward](seed, true)
		if got := roundTrip(t, c, v); !reflect.DeepEqual(got, v) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, v)
		}
		data := mustAppend(t, c, v)
		if !bytes.Equal(data, mustAppend(t, c, v)) {
			t.Fatalf("seed %d: two encodings of one value differ", seed)
		}
		if err := cbor.Wellformed(data); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestStateKeepsFloatBits(t *testing.T) {
	for _, bits := range []uint64{0x7ff8000000000123, 0xfff0000000000001, 0x7ff0000000000000, 1 << 63, 1} {
		got := roundTrip(t, CBOR[[]float64](), []float64{math.Float64frombits(bits)})
		if math.Float64bits(got[0]) != bits {
			t.Errorf("%#x came back as %#x", bits, math.Float64bits(got[0]))
		}
	}
}

type (
	chain struct{ Next *chain }

	// rounded has exact fields and lossy methods.
	rounded struct{ N float64 }

	// sealed has only methods, and they keep what they are given.
	sealed struct{ data []byte }
)

func (rounded) MarshalText() ([]byte, error)    { return []byte("0"), nil }
func (*rounded) UnmarshalText([]byte) error     { return nil }
func (s sealed) MarshalBinary() ([]byte, error) { return s.data, nil }
func (s *sealed) UnmarshalBinary(b []byte) error {
	s.data = b
	return nil
}

func TestStateOfTypesWithMethods(t *testing.T) {
	type day time.Time
	type stamped struct {
		time.Time
		N int
	}
	noon := time.Date(12026, 1, 2, 12, 0, 0, 1, time.UTC)
	survives(t, stamped{noon, 7})
	survives(t, day(noon))
	survives(t, rounded{1.5})
	survives(t, map[string]sealed{"a": {[]byte("secret")}})
	survives(t, []*big.Int{nil, new(big.Int).Lsh(big.NewInt(-3), 200)})
	survives(t, map[netip.Addr]int{netip.MustParseAddr("192.0.2.1"): 1, {}: 2})
	survives(t, []*cbor.RawMessage{nil, {0xf6}, {0x81, 1}})
	if got := roundTrip(t, CBOR[*big.Float](), new(big.Float).SetPrec(300).SetInt64(3)); got.Prec() != 300 {
		t.Errorf("precision came back as %d", got.Prec())
	}
	if _, err := CBOR[cbor.RawMessage]().Append(nil, cbor.RawMessage{0x82, 1}); !errors.Is(err, coding.ErrTruncated) {
		t.Errorf("a method's broken output gave %v", err)
	}
}

func TestStateOfLargeValues(t *testing.T) {
	survives(t, make([]int32, 300_000))
	wide := map[int]bool{}
	for i := range 140_000 {
		wide[i] = true
	}
	survives(t, wide)

	var deep *chain
	for range coding.MaxDepth {
		deep = &chain{deep}
	}
	c := CBOR[*chain]()
	data := mustAppend(t, c, deep)
	if !bytes.Equal(mustAppend(t, c, roundTrip(t, c, deep)), data) {
		t.Error("a deep value changed")
	}
	if _, err := c.Decode(append([]byte("\xa1\x64Next"), data...)); !errors.Is(err, coding.ErrTooDeep) {
		t.Errorf("decoding beyond the limit gave %v", err)
	}
	deep.Next = deep
	if _, err := c.Append(nil, deep); !errors.Is(err, coding.ErrTooDeep) {
		t.Errorf("a cycle gave %v", err)
	}
}

func TestStateAcrossChangedStructs(t *testing.T) {
	type before struct {
		Removed record
		Kept    int32
		Old     string
	}
	type after struct {
		New   string `cbor:"Old"`
		Added []int
		Kept  int64
	}
	data := mustAppend(t, CBOR[before](), before{random[record](1, true), -300, "x"})
	got, err := CBOR[after]().Decode(data)
	if want := (after{New: "x", Kept: -300}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for want, err := range map[string]error{
		"does not fit int8":    errOf(CBOR[struct{ Kept int8 }]().Decode(data)),
		"does not fit uint64":  errOf(CBOR[struct{ Kept uint64 }]().Decode(data)),
		"in place of a string": errOf(CBOR[struct{ Kept string }]().Decode(data)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "field Kept") {
			t.Errorf("got %v, want field Kept and %q", err, want)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestCBORFormatIsFixed(t *testing.T) {
	type value struct {
		A int `json:"a"`
		B []string
		C map[bool]float32
		D [2]time.Time
		E *[]byte
	}
	v := value{
		-500, []string{"x", "\xff"}, map[bool]float32{true: 1, false: 0},
		[2]time.Time{time.Unix(1, 2).UTC(), time.Unix(-1, 0).In(time.FixedZone("", 3600))}, new([]byte),
	}
	want := "a5" + "61413901f3" + "614282617841ff" + "6143a2f4fa00000000f5fa3f800000" + "614482820102832000190e10" + "614581f6"
	if got := hex.EncodeToString(mustAppend(t, CBOR[value](), v)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCBORAgreesWithAnotherImplementation(t *testing.T) {
	type plain struct {
		I []int64
		U []uint32
		F float64
		S map[string][]byte
		B [2]bool
		P *Extra
	}
	mode, err := cbor.EncOptions{}.EncMode()
	if err != nil {
		t.Fatal(err)
	}
	c := CBOR[plain]()
	for seed := range uint64(300) {
		v := random[plain](seed, false)
		var theirs plain
		if err := cbor.Unmarshal(mustAppend(t, c, v), &theirs); err != nil || !reflect.DeepEqual(theirs, v) {
			t.Fatalf("seed %d: they read %+v, %v; want %+v", seed, theirs, err, v)
		}
		data, err := mode.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		if ours, err := c.Decode(data); err != nil || !reflect.DeepEqual(ours, v) {
			t.Fatalf("seed %d: we read %+v, %v; want %+v", seed, ours, err, v)
		}
	}
}

func TestCBORDamagedData(t *testing.T) {
	c := CBOR[record]()
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 2))
		data := mustAppend(t, c, random[record](seed, true))
		if _, err := c.Decode(append(bytes.Clone(data), 0)); !errors.Is(err, coding.ErrTrailing) {
			t.Fatalf("seed %d: an extra byte gave %v", seed, err)
		}
		for range 200 {
			at := r.IntN(len(data))
			if _, err := c.Decode(data[:at]); !errors.Is(err, coding.ErrTruncated) {
				t.Fatalf("seed %d: cutting at %d gave %v", seed, at, err)
			}
			damaged := bytes.Clone(data)
			damaged[at] = byte(r.Uint32())
			if v, err := c.Decode(damaged); err == nil {
				mustAppend(t, c, v)
			}
		}
	}
	if _, err := CBOR[[]int]().Decode([]byte("\x9b\x7f\xff\xff\xff\xff\xff\xff\xff")); !errors.Is(err, coding.ErrTruncated) {
		t.Errorf("a count with no elements gave %v", err)
	}
}
