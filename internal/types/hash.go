package types

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"time"
	"unsafe"
)

var (
	textSeed = maphash.MakeSeed()
	wordSeed = rand.Uint64()
)

// Hash returns a key's hash for a table in memory. It differs from process to process,
// so that no input can be made to collide. Keys that are Equal have the same.
func (k *Key) Hash(key Ptr) uint32 {
	switch k.kind {
	case signedKey, unsignedKey:
		return finish(mix(wordSeed, *(*uint64)(key)))
	case textKey:
		return uint32(maphash.String(textSeed, *(*string)(key)))
	}
	h := wordSeed
	for i := range k.leaves {
		switch l, p := &k.leaves[i], unsafe.Add(key, k.leaves[i].offset); l.kind {
		case leafString:
			h = mix(h, maphash.String(textSeed, *(*string)(p)))
		case leafBytes:
			h = mix(h, maphash.Bytes(textSeed, l.bytes(p)))
		case leafTime:
			t := (*time.Time)(p)
			h = mix(mix(h, uint64(t.Unix())), uint64(t.Nanosecond()))
		default:
			h = mix(h, l.bits(p))
		}
	}
	return finish(h)
}

// Hashes is [Key.Hash] for each selected key.
func (k *Key) Hashes(hashes []uint32, keys Column, rows Selection) {
	hashes = hashes[:len(rows)]
	if k.kind >= signedKey {
		for n, i := range rows {
			hashes[n] = finish(mix(wordSeed, *(*uint64)(keys.At(i))))
		}
		return
	}
	for n, i := range rows {
		hashes[n] = k.Hash(keys.At(i))
	}
}

func mix(h, word uint64) uint64 {
	hi, lo := bits.Mul64(h^word, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

func finish(h uint64) uint32 { return uint32(h * 0xff51afd7ed558ccd >> 32) }
