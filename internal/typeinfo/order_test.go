package typeinfo

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func mustOrder[K comparable](t testing.TB) Order[K] {
	t.Helper()
	o, err := OrderOf[K]()
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func golden[K comparable](t *testing.T, k K, want string) {
	t.Helper()
	if got := hex.EncodeToString(mustOrder[K](t).Append(nil, k)); got != want {
		t.Errorf("%T(%[1]v) encodes as %s, want %s", k, got, want)
	}
	if got := hex.EncodeToString(mustOrder[[1]K](t).Append(nil, [1]K{k})); got != want {
		t.Errorf("%T(%[1]v) in an array encodes as %s, want %s", k, got, want)
	}
}

func TestOrderFormatIsFixed(t *testing.T) {
	golden(t, true, "01")
	golden(t, int8(-128), "00")
	golden(t, int16(-1), "7fff")
	golden(t, int32(1), "80000001")
	golden(t, -2, "7ffffffffffffffe")
	golden(t, uint8(7), "07")
	golden(t, uint(258), "0000000000000102")
	golden(t, float32(1.5), "bfc00000")
	golden(t, -2.0, "3fffffffffffffff")
	golden(t, math.Copysign(0, -1), "8000000000000000")
	golden(t, "", "0001")
	golden(t, "a\x00\xff", "6100ffff0001")
	golden(t, time.Unix(-1, 5), "7fffffffffffffff00000005")
	golden(t, [2]byte{0, 9}, "0009")
	golden(t, struct {
		a string
		_ int
		B [2]uint16
	}{a: "k", B: [2]uint16{1, 2}}, "6b000100010002")
}

// ordered checks K's Order against natural, on random pairs of keys.
func ordered[K comparable](t *testing.T, random func(*rand.Rand) K, natural func(a, b K) int) {
	t.Helper()
	o, r := mustOrder[K](t), rand.New(rand.NewPCG(1, 2))
	normal := o.Normalize
	if normal == nil {
		normal = func(k K) K { return k }
	}
	for range 2000 {
		a, b := random(r), random(r)
		x, y, want := o.Append(nil, a), o.Append(nil, b), natural(a, b)
		if o.Compare(a, b) != want || bytes.Compare(x, y) != want || (normal(a) == normal(b)) != (want == 0) {
			t.Fatalf("%#v and %#v (%x and %x) should compare as %d", a, b, x, y, want)
		}
		if want != 0 && bytes.HasPrefix(x, y) {
			t.Fatalf("%x starts with %x", x, y)
		}
		if _, _, err := o.Decode(x[:r.IntN(len(x))]); err == nil {
			t.Fatalf("a part of %x decodes", x)
		}
		got, rest, err := o.Decode(append(x, y...))
		if err != nil || got != normal(a) || !bytes.Equal(rest, y) {
			t.Fatalf("%#v came back as %#v, rest %x, %v", a, got, rest, err)
		}
	}
	k, hash, buf := random(r), Hasher(o), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(10, func() { o.Append(buf, normal(k)); o.Compare(k, k); hash(k) }); n > 0 {
		t.Errorf("%T allocates %v times", k, n)
	}
}

func randomInt[T ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](r *rand.Rand) T {
	return T(int64(r.Uint64()) >> r.IntN(64))
}

func randomString(r *rand.Rand) string {
	b := make([]byte, r.IntN(4))
	for i := range b {
		b[i] = "\x00\x01a\xff"[r.IntN(4)]
	}
	return string(b)
}

func randomFloat[T float32 | float64](r *rand.Rand) T {
	sign := float64(r.IntN(2)*2 - 1)
	return T(sign * []float64{0, math.Inf(1), 5e-324, r.Float64(), r.ExpFloat64() * 1e30}[r.IntN(5)])
}

func randomTime(r *rand.Rand) time.Time {
	t := time.Unix(randomInt[int64](r)>>2, r.Int64N(2)*999_999_999)
	return []time.Time{{}, t, t.UTC(), t.In(time.FixedZone("east", 3600))}[r.IntN(4)]
}

func TestOrderIsNatural(t *testing.T) {
	ordered(t, randomInt[int], cmp.Compare)
	ordered(t, randomInt[int8], cmp.Compare)
	ordered(t, randomInt[int16], cmp.Compare)
	ordered(t, randomInt[int32], cmp.Compare)
	ordered(t, randomInt[time.Duration], cmp.Compare)
	ordered(t, randomInt[uint8], cmp.Compare)
	ordered(t, randomInt[uint16], cmp.Compare)
	ordered(t, randomInt[uint32], cmp.Compare)
	ordered(t, randomInt[uint64], cmp.Compare)
	ordered(t, randomFloat[float32], cmp.Compare)
	ordered(t, randomFloat[float64], cmp.Compare)
	ordered(t, randomString, cmp.Compare)
	ordered(t, randomTime, time.Time.Compare)

	type key struct {
		names [2]string
		id    [1]byte
		At    time.Time
		f     float32
		n     int32
	}
	ordered(t, func(r *rand.Rand) key {
		return key{
			[2]string{randomString(r), randomString(r)}, [1]byte{byte(r.IntN(2))},
			randomTime(r), randomFloat[float32](r), randomInt[int32](r),
		}
	}, func(a, b key) int {
		return cmp.Or(cmp.Compare(a.names[0], b.names[0]), cmp.Compare(a.names[1], b.names[1]),
			cmp.Compare(a.id[0], b.id[0]), a.At.Compare(b.At), cmp.Compare(a.f, b.f), cmp.Compare(a.n, b.n))
	})
}

func TestNormalize(t *testing.T) {
	if mustOrder[string](t).Normalize != nil {
		t.Error("strings need no Normalize")
	}
	now := time.Now()
	if got := mustOrder[time.Time](t).Normalize(now); got != time.Unix(0, now.UnixNano()).UTC() {
		t.Errorf("got %#v", got)
	}
	if math.Signbit(mustOrder[float64](t).Normalize(math.Copysign(0, -1))) {
		t.Error("-0 stayed negative")
	}
	type point struct{ Lat float32 }
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, errNaN) || !strings.Contains(err.Error(), "field Lat") {
			t.Errorf("NaN gave %v", err)
		}
	}()
	mustOrder[point](t).Normalize(point{float32(math.NaN())})
}

func errOf[T any](_ T, err error) error { return err }

func wantErrors(t *testing.T, remedy string, errs map[string]error) {
	t.Helper()
	for want, err := range errs {
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %q and %q", err, want, remedy)
		}
	}
}

func TestRefusedKeys(t *testing.T) {
	wantErrors(t, "build the key from", map[string]error{
		"it has type *int":        errOf(OrderOf[*int]()),
		"field V has type error":  errOf(OrderOf[struct{ V error }]()),
		"field C[0] has type cha": errOf(OrderOf[struct{ C [2]chan int }]()),
		"complex64":               errOf(OrderOf[complex64]()),
	})
}

func invalid[K comparable](t *testing.T, src string) {
	t.Helper()
	if k, _, err := mustOrder[K](t).Decode([]byte(src)); !errors.Is(err, errInvalidKey) {
		t.Errorf("%x decodes as %v, %v", src, k, err)
	}
}

func TestDamagedKeys(t *testing.T) {
	invalid[bool](t, "\x02")
	invalid[string](t, "a\x00\x02")
	invalid[float32](t, "\xff\xff\xff\xff") // NaN
	invalid[float32](t, "\x7f\xff\xff\xff") // -0
	invalid[time.Time](t, "\x80\x00\x00\x00\x00\x00\x00\x00\xff\x00\x00\x00")
}
