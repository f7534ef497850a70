package types

import (
	"math"
	"testing"
)

func hashOf[K comparable](t *testing.T, k K) uint32 { return mustKey[K](t).Partition(Ptr(&k)) }

func TestHashIsKafkas(t *testing.T) {
	for key, signed := range map[string]int32{
		"": 275646681, "k": -1567496736, "go": 965447179, "oak": 1310933410, "pizza": -147288807, "lighthouse": -1509926724,
	} {
		if got, want := hashOf(t, key), uint32(signed)&0x7fffffff; got != want {
			t.Errorf("%q hashes to %d, want %d", key, got, want)
		}
	}
	if got := hashOf(t, int64(42)); got != 506863552 {
		t.Errorf("42 hashes to %d", got)
	}
}

func TestHashedBytes(t *testing.T) {
	for encoding, got := range map[string]uint32{
		"\x01":                             hashOf(t, true),
		"\xff\xfe":                         hashOf(t, int16(-2)),
		"\xff\xff\xff\xfe":                 hashOf(t, int32(-2)),
		"\xff\xff\xff\xff\xff\xff\xff\xfe": hashOf(t, -2),
		"\x01\x02\x03\x04\x05\x06\x07\x08": hashOf(t, uint64(0x0102030405060708)),
		"\x3f\xc0\x00\x00":                 hashOf(t, float32(1.5)),
		"\x00\x00\x00\x00\x00\x00\x00\x00": hashOf(t, math.Copysign(0, -1)),
		"a\x00\x01b\x00\x01":               hashOf(t, [2]string{"a", "b"}),
	} {
		if want := hashOf(t, encoding); got != want {
			t.Errorf("the key encoded as %x hashes to %d, want %d", encoding, got, want)
		}
	}
}

func benchmarkKey[K comparable](b *testing.B, name string, k K) {
	o, buf := mustKey[K](b), make([]byte, 0, 64)
	b.Run("Partition/"+name, func(b *testing.B) {
		for b.Loop() {
			o.Partition(Ptr(&k))
		}
	})
	b.Run("Append/"+name, func(b *testing.B) {
		for b.Loop() {
			o.Append(buf, Ptr(&k))
		}
	})
}

func BenchmarkKey(b *testing.B) {
	benchmarkKey(b, "int64", int64(4711))
	benchmarkKey(b, "string", "customer-4711")
	benchmarkKey(b, "struct", struct {
		Name string
		ID   int64
	}{"customer-4711", 7})
}
