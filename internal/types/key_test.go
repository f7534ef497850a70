package types

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustKey[K comparable](t testing.TB) *Key {
	t.Helper()
	o, err := KeyOf(Of[K]())
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func golden[K comparable](t *testing.T, k K, want string) {
	t.Helper()
	if got := hex.EncodeToString(mustKey[K](t).Append(nil, Ptr(&k))); got != want {
		t.Errorf("%T(%[1]v) encodes as %s, want %s", k, got, want)
	}
	if got := hex.EncodeToString(mustKey[[1]K](t).Append(nil, Ptr(&[1]K{k}))); got != want {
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

func normalized[K comparable](t *testing.T, o *Key, k K) K {
	t.Helper()
	if err := o.Normalize(Ptr(&k)); err != nil {
		t.Fatal(err)
	}
	return k
}

// ordered checks K's Key against natural, on random pairs of keys.
func ordered[K comparable](t *testing.T, random func(*rand.Rand) K, natural func(a, b K) int) {
	t.Helper()
	o, r := mustKey[K](t), rand.New(rand.NewPCG(1, 2))
	normal := func(k K) K { return normalized(t, o, k) }
	for range 2000 {
		a, b := random(r), random(r)
		x, y, want := o.Append(nil, Ptr(&a)), o.Append(nil, Ptr(&b)), natural(a, b)
		if o.Compare(Ptr(&a), Ptr(&b)) != want || bytes.Compare(x, y) != want || (normal(a) == normal(b)) != (want == 0) {
			t.Fatalf("%#v and %#v (%x and %x) should compare as %d", a, b, x, y, want)
		}
		if o.Equal(Ptr(&a), Ptr(&b)) != (want == 0) {
			t.Fatalf("Equal is wrong for %#v and %#v", a, b)
		}
		if o.Hash(Ptr(&a)) != o.Hash(Ptr(new(normal(a)))) || want == 0 && o.Hash(Ptr(&a)) != o.Hash(Ptr(&b)) {
			t.Fatalf("%#v hashes otherwise than an equal key", a)
		}
		if want != 0 && bytes.HasPrefix(x, y) {
			t.Fatalf("%x starts with %x", x, y)
		}
		var got K
		if _, err := o.Decode(x[:r.IntN(len(x))], Ptr(&got)); err == nil {
			t.Fatalf("a part of %x decodes", x)
		}
		rest, err := o.Decode(append(x, y...), Ptr(&got))
		if err != nil || got != normal(a) || !bytes.Equal(rest, y) {
			t.Fatalf("%#v came back as %#v, rest %x, %v", a, got, rest, err)
		}
	}
	k, buf := random(r), make([]byte, 0, 256)
	if p := Ptr(&k); testing.AllocsPerRun(10, func() { _ = o.Normalize(p); o.Append(buf, p); o.Compare(p, p); o.Partition(p); o.Hash(p) }) > 0 {
		t.Errorf("%T allocates", k)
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
	if mustKey[string](t).Loose || !mustKey[time.Time](t).Loose {
		t.Error("times need Normalize, and strings do not")
	}
	now := time.Now()
	if got := normalized(t, mustKey[time.Time](t), now); got != time.Unix(0, now.UnixNano()).UTC() {
		t.Errorf("got %#v", got)
	}
	if math.Signbit(normalized(t, mustKey[float64](t), math.Copysign(0, -1))) {
		t.Error("-0 stayed negative")
	}
	type point struct{ Lat float32 }
	err := mustKey[point](t).Normalize(Ptr(&point{float32(math.NaN())}))
	if !errors.Is(err, errNaN) || !strings.Contains(err.Error(), "field Lat") {
		t.Errorf("NaN gave %v", err)
	}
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
		"it has type *int":        errOf(KeyOf(Of[*int]())),
		"field V has type error":  errOf(KeyOf(Of[struct{ V error }]())),
		"field C[0] has type cha": errOf(KeyOf(Of[struct{ C [2]chan int }]())),
		"complex64":               errOf(KeyOf(Of[complex64]())),
	})
}

func invalid[K comparable](t *testing.T, src string) {
	t.Helper()
	var k K
	if _, err := mustKey[K](t).Decode([]byte(src), Ptr(&k)); !errors.Is(err, errInvalidKey) {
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

func TestTupleEncodesItsPartsAndGoesWhereOneDoes(t *testing.T) {
	text := mustKey[string](t)
	tuple := Tuple(1, Int64Key, text)
	key := struct {
		n    int64
		name string
	}{1, "k"}
	if got := hex.EncodeToString(tuple.Append(nil, Ptr(&key))); got != "80000000000000016b0001" {
		t.Errorf("it encodes as %s", got)
	}
	if tuple.Partition(Ptr(&key)) != text.Partition(Ptr(&key.name)) {
		t.Error("it is not in the partition of its owner")
	}
}

// inBulk checks the methods for a Column against those for one key.
func inBulk[K comparable](t *testing.T, random func(*rand.Rand) K) {
	t.Helper()
	o, r := mustKey[K](t), rand.New(rand.NewPCG(3, 4))
	keys, rows := make([]K, 4*minRadix), Selection{}
	for i := range keys {
		if keys[i] = random(r); i%2 == 1 {
			rows = append(rows, int32(i))
		}
	}
	column, hashes, partitions := ColumnOf(keys), make([]uint32, len(rows)), make([]uint32, len(rows))
	o.Hashes(hashes, column, rows)
	o.Partitions(nil, partitions, column, rows)
	distinctKeys, distinctHashes := map[string]bool{}, map[uint32]bool{}
	for n, i := range rows {
		if hashes[n] != o.Hash(column.At(i)) || partitions[n] != o.Partition(column.At(i)) {
			t.Fatalf("%#v hashes otherwise in bulk", keys[i])
		}
		distinctKeys[string(o.Append(nil, column.At(i)))], distinctHashes[hashes[n]] = true, true
	}
	if len(distinctHashes) < len(distinctKeys)*9/10 {
		t.Errorf("%d keys of type %v have %d hashes", len(distinctKeys), o.Type, len(distinctHashes))
	}
	sorted := slices.Clone(rows)
	o.Sort(column, sorted)
	inOrder := slices.IsSortedFunc(sorted, func(a, b int32) int { return o.Compare(column.At(a), column.At(b)) })
	if slices.Sort(sorted); !inOrder || !slices.Equal(sorted, rows) {
		t.Errorf("keys of type %v are sorted wrongly", o.Type)
	}
}

func TestKeysInBulk(t *testing.T) {
	inBulk(t, randomInt[int64])
	inBulk(t, randomInt[uint64])
	inBulk(t, randomInt[int16])
	inBulk(t, randomTime)
	inBulk(t, func(r *rand.Rand) string { return "shared" + randomString(r) + "a long middle" + randomString(r) })
	inBulk(t, func(r *rand.Rand) [2]string { return [2]string{randomString(r), randomString(r)} })
}
