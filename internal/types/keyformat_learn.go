package types

import (
	"bytes"
	"slices"
	"unsafe"
)

const (
	maxFormatBytes = 4 << 10 // of a key that a format is learnt from
	maxPlaces      = 32      // that are tried for one field

	// registryHeader is the length of a zero byte and a schema's id. To vary the id
	// would ask the registry for schemas that no record has.
	registryHeader = 5
)

// A place is where a field is in an encoded key.
type place struct {
	KeyField
	start, end int
}

// LearnFormat returns the format of one encoded key, or nil if it has none. key is what
// it decodes to, and decode reports whether it could decode another.
//
// A field's value may occur in several places, as 1 does in {"version":1,"id":1}. Its own
// is the one where another value makes the codec give a key with just that field changed.
func (k *Key) LearnFormat(encoded []byte, key Ptr, decode func(encoded []byte, key Ptr) bool) *KeyFormat {
	if !k.CanFormat() || len(encoded) > maxFormatBytes {
		return nil
	}
	places := make([]place, len(k.leaves))
	for i := range places {
		var found bool
		if places[i], found = k.findLeaf(i, encoded, key, decode); !found {
			return nil
		}
	}
	slices.SortFunc(places, func(a, b place) int { return a.start - b.start })
	f, end := new(KeyFormat), 0
	for _, p := range places {
		if p.start < end {
			return nil
		}
		p.Before = bytes.Clone(encoded[end:p.start])
		f.Fields, end = append(f.Fields, p.KeyField), p.end
	}
	f.End = bytes.Clone(encoded[end:])
	return f
}

func (k *Key) findLeaf(index int, encoded []byte, key Ptr, decode func([]byte, Ptr) bool) (place, bool) {
	l, other, decoded := &k.leaves[index], k.New(), k.New()
	k.Copy(other, key)
	l.vary(other)
	first := 0
	if len(encoded) > registryHeader && encoded[0] == 0 {
		first = registryHeader
	}
	for _, asBinary := range [...]bool{false, true} {
		own, varied := l.spell(nil, key, asBinary), l.spell(nil, other, asBinary)
		for tried, limit := 0, len(encoded); tried < maxPlaces; tried++ {
			start := bytes.LastIndex(encoded[:limit], own)
			if start < first {
				break
			}
			end := start + len(own)
			if decode(slices.Concat(encoded[:start], varied, encoded[end:]), decoded) && k.Equal(decoded, other) {
				return place{KeyField{Index: index, Kind: l.kind, Binary: asBinary}, start, end}, true
			}
			limit = end - 1
		}
	}
	return place{}, false
}

// vary gives a leaf another value, which for zero is not zero.
func (l *leaf) vary(key Ptr) {
	switch p := unsafe.Add(key, l.offset); l.kind {
	case leafString:
		*(*string)(p) += "1"
	case leafBytes:
		l.bytes(p)[l.size-1] ^= 1
	default:
		l.setRank(p, l.rank(p)^1)
	}
}

// Specimen returns a key of a type that CanFormat, with no field that is zero.
func (k *Key) Specimen() Ptr {
	key := k.New()
	for i := range k.leaves {
		k.leaves[i].vary(key)
	}
	return key
}
