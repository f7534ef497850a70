package types

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"reflect"
	"slices"
	"strconv"
	"unsafe"
)

// A KeyFormat gives the bytes that a producer writes for a struct key: fixed text,
// with the key's fields in between. That covers JSON, with or without a schema around
// it, and Avro. State that is partitioned by those bytes is where the producer's
// records are, so they need no shuffle.
//
// It is stored, so that it outlasts the codec and the producer. Nothing is wrong if they
// change: the keys are then seen to be misplaced.
type KeyFormat struct {
	Fields []KeyField `json:"fields"`
	End    []byte     `json:"end"`
}

// A KeyField is one leaf of a key, with the text before it.
type KeyField struct {
	Before []byte   `json:"before"`
	Index  int      `json:"index"`
	Kind   leafKind `json:"kind"`
	Binary bool     `json:"binary,omitempty"` // as in Avro, and not as in JSON
}

const uuidBytes = 16

// CanFormat reports whether a KeyFormat could describe the keys.
func (k *Key) CanFormat() bool {
	return k.Go.Kind() == reflect.Struct && k.partition == nil && len(k.leaves) > 0 && !slices.ContainsFunc(k.leaves, func(l leaf) bool {
		return l.kind == leafTime || l.kind == leafFloat || l.kind == leafBytes && l.size != uuidBytes
	})
}

// Equal reports whether two formats, which may be nil, are the same.
func (f *KeyFormat) Equal(other *KeyFormat) bool {
	if f == nil || other == nil {
		return f == other
	}
	return bytes.Equal(f.End, other.End) && slices.EqualFunc(f.Fields, other.Fields, func(a, b KeyField) bool {
		return bytes.Equal(a.Before, b.Before) && a.Index == b.Index && a.Binary == b.Binary
	})
}

// Frames reports whether an encoded key begins and ends as the format's do.
func (f *KeyFormat) Frames(encoded []byte) bool {
	return bytes.HasPrefix(encoded, f.Fields[0].Before) && bytes.HasSuffix(encoded, f.End)
}

// hash reports false for a type of key that the format is not for.
func (f *KeyFormat) hash(k *Key, key Ptr) (uint32, bool) {
	if len(f.Fields) != len(k.leaves) || k.Go.Kind() != reflect.Struct {
		return 0, false
	}
	var buf [512]byte
	encoded := buf[:0]
	for i := range f.Fields {
		field := &f.Fields[i]
		l := &k.leaves[field.Index]
		if l.kind != field.Kind || l.kind == leafBytes && l.size != uuidBytes {
			return 0, false
		}
		encoded = l.spell(append(encoded, field.Before...), key, field.Binary)
	}
	return Murmur2(append(encoded, f.End...)), true
}

// spell appends a leaf as Avro or JSON has it.
func (l *leaf) spell(dst []byte, key Ptr, asBinary bool) []byte {
	p := unsafe.Add(key, l.offset)
	switch l.kind {
	case leafString:
		if text := *(*string)(p); asBinary {
			return append(binary.AppendVarint(dst, int64(len(text))), text...)
		}
		return AppendJSONString(dst, *(*string)(p))
	case leafBytes:
		if asBinary {
			return AppendUUID(binary.AppendVarint(dst, 36), l.bytes(p))
		}
		return append(AppendUUID(append(dst, '"'), l.bytes(p)), '"')
	case leafBool:
		if asBinary {
			return append(dst, byte(l.bits(p)))
		}
		return strconv.AppendBool(dst, *(*bool)(p))
	}
	n := int64(l.bits(p))
	if unused := 64 - 8*l.width; l.kind == leafSigned {
		n = n << unused >> unused
	}
	switch {
	case asBinary:
		return binary.AppendVarint(dst, n)
	case l.kind == leafSigned:
		return strconv.AppendInt(dst, n, 10)
	}
	return strconv.AppendUint(dst, uint64(n), 10)
}

// AppendUUID appends the usual text of a UUID's 16 bytes.
func AppendUUID(dst, id []byte) []byte {
	for _, size := range [...]int{4, 2, 2, 2} {
		dst, id = append(hex.AppendEncode(dst, id[:size]), '-'), id[size:]
	}
	return hex.AppendEncode(dst, id)
}

// AppendJSONString appends text in quotes, and escapes only what it must, as Java's
// Jackson does. A KeyFormat depends on that, so it never changes.
func AppendJSONString(dst []byte, text string) []byte {
	const controls, letters, digits = "\b\f\n\r\t", "bfnrt", "0123456789ABCDEF"
	dst = append(dst, '"')
	plain := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, plain = append(append(dst, text[plain:i]...), '\\'), i+1
		if short := bytes.IndexByte([]byte(controls), c); short >= 0 {
			dst = append(dst, letters[short])
		} else if c < ' ' {
			dst = append(dst, 'u', '0', '0', digits[c>>4], digits[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return append(append(dst, text[plain:]...), '"')
}
