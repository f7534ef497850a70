package typeinfo

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"unsafe"
)

// Hasher returns a function that gives Kafka's murmur2 of a key, masked to 31
// bits, so that the hash modulo a partition count is the key's partition.
// Strings, bools and numbers hash their Kafka encoding, with -0 as 0. Other
// keys hash their encoding in o. The function is for one goroutine.
func Hasher[K comparable](o Order[K]) func(K) uint32 {
	// The commonest keys get functions that are not generic, and so are compiled better.
	for _, f := range []any{hashString, hashInt64} {
		if hash, ok := f.(func(K) uint32); ok {
			return hash
		}
	}
	t := reflect.TypeFor[K]()
	switch k := t.Kind(); {
	case k == reflect.String:
		return func(k K) uint32 { return hashString(as[string](k)) }
	case (isSigned(k) || isUnsigned(k)) && t.Size() == 8:
		return func(k K) uint32 { return hashInt64(as[int64](k)) }
	}
	if leaves, err := appendLeaves(nil, t, 0, ""); err == nil && isScalar(t) {
		l := &leaves[0]
		return func(k K) uint32 {
			var buf [8]byte
			return Murmur2(appendBigEndian(buf[:0], l.bits(unsafe.Pointer(&k)), l.width))
		}
	}
	buf := make([]byte, 0, 64)
	return func(k K) uint32 {
		buf = o.Append(buf[:0], k)
		return Murmur2(buf)
	}
}

func hashString(s string) uint32 { return Murmur2(unsafe.Slice(unsafe.StringData(s), len(s))) }

func hashInt64(n int64) uint32 {
	// The encoding is big-endian and murmur2's blocks are little-endian.
	u := bits.ReverseBytes64(uint64(n))
	return murmurFinish(murmurMix(murmurMix(murmurSeed^8, uint32(u)), uint32(u>>32)))
}

// HashesAsKafka reports whether [Hasher] hashes the bytes that keys of a type
// have on a topic by default. Floats are left out, since -0 hashes as 0.
func HashesAsKafka(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.String || k == reflect.Bool || isSigned(k) || isUnsigned(k)
}

const (
	murmurSeed       = 0x9747b28c
	murmurMultiplier = 0x5bd1e995
)

// Murmur2 returns Kafka's hash of an encoded key, masked to 31 bits.
func Murmur2(b []byte) uint32 {
	h := murmurSeed ^ uint32(len(b))
	for ; len(b) >= 4; b = b[4:] {
		h = murmurMix(h, binary.LittleEndian.Uint32(b))
	}
	switch len(b) {
	case 3:
		h ^= uint32(b[2]) << 16
		fallthrough
	case 2:
		h ^= uint32(b[1]) << 8
		fallthrough
	case 1:
		h = (h ^ uint32(b[0])) * murmurMultiplier
	}
	return murmurFinish(h)
}

func murmurMix(h, block uint32) uint32 {
	block *= murmurMultiplier
	block ^= block >> 24
	return h*murmurMultiplier ^ block*murmurMultiplier
}

func murmurFinish(h uint32) uint32 {
	h = (h ^ h>>13) * murmurMultiplier
	return (h ^ h>>15) & 0x7fffffff
}
