package typeinfo

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Order is the encoding of keys in stores. No key's bytes are a prefix of
// another's, and bytes sort as Compare does. Stored state depends on this
// format, so it never changes:
//
//   - A bool is one byte, 0 or 1.
//   - An unsigned integer is big-endian at its width. A signed one is the same
//     with the sign bit flipped. int, uint and uintptr take 8 bytes.
//   - A float is its IEEE 754 bits, big-endian, with the sign bit flipped if it
//     is positive and every bit flipped if it is negative. -0 is written as 0.
//   - A string is its bytes, with 00 written as 00 FF, followed by 00 01.
//   - A time.Time is its Unix seconds as an int64, then its nanoseconds as a
//     uint32.
//   - A struct or array is its fields or elements in order, without blank fields.
type Order[K comparable] struct {
	// Append appends the encoding of k to dst.
	Append func(dst []byte, k K) []byte

	// Decode decodes the key at the start of src. The key is normalized and
	// does not point into src.
	Decode func(src []byte) (k K, rest []byte, err error)

	// Compare returns -1, 0 or +1 as a sorts before, with or after b.
	Compare func(a, b K) int

	// Normalize maps keys that encode alike to one value under ==: times to UTC
	// with no monotonic reading, and -0 to 0. It panics with an error if k holds
	// a NaN. It is nil unless K holds a time or float.
	Normalize func(K) K

	// Hasher makes the function that gives the hash by which a key's rows are
	// partitioned. OrderOf leaves it nil: the store's owner knows which part of
	// the key that is.
	Hasher func() func(K) uint32
}

// HasherBy returns the Hasher of keys that are partitioned by one part.
func HasherBy[K, P comparable](order Order[P], part func(K) P) func() func(K) uint32 {
	if order.Hasher == nil {
		return nil
	}
	return func() func(K) uint32 {
		hash := order.Hasher()
		return func(k K) uint32 { return hash(part(k)) }
	}
}

// OrderOf returns the Order of K, or says why K cannot be a key.
func OrderOf[K comparable]() (Order[K], error) {
	t := reflect.TypeFor[K]()
	leaves, err := appendLeaves(nil, t, 0, "")
	if err != nil {
		return Order[K]{}, fmt.Errorf("type %v cannot be a key: %w", t, err)
	}
	o := leafOrder[K](leaves)
	switch k := t.Kind(); {
	case k == reflect.String:
		o.Append = func(dst []byte, k K) []byte { return appendString(dst, as[string](k)) }
		o.Compare = func(a, b K) int { return strings.Compare(as[string](a), as[string](b)) }
	case isSigned(k) && t.Size() == 8:
		o.Append = func(dst []byte, k K) []byte { return binary.BigEndian.AppendUint64(dst, as[uint64](k)^1<<63) }
		o.Compare = func(a, b K) int { return cmp.Compare(as[int64](a), as[int64](b)) }
	case isUnsigned(k) && t.Size() == 8:
		o.Append = func(dst []byte, k K) []byte { return binary.BigEndian.AppendUint64(dst, as[uint64](k)) }
		o.Compare = func(a, b K) int { return cmp.Compare(as[uint64](a), as[uint64](b)) }
	case isSigned(k) && t.Size() == 4 && k != reflect.Int:
		o.Append = func(dst []byte, k K) []byte { return binary.BigEndian.AppendUint32(dst, as[uint32](k)^1<<31) }
		o.Compare = func(a, b K) int { return cmp.Compare(as[int32](a), as[int32](b)) }
	}
	return o, nil
}

// leafOrder works for every key. It calls leaves directly, not through
// function values, so that keys stay on the stack.
func leafOrder[K comparable](leaves []leaf) Order[K] {
	o := Order[K]{
		Append: func(dst []byte, k K) []byte {
			for i := range leaves {
				dst = leaves[i].append(dst, unsafe.Pointer(&k))
			}
			return dst
		},
		Decode: func(src []byte) (k K, rest []byte, err error) {
			for i := range leaves {
				if src, err = leaves[i].decode(src, unsafe.Pointer(&k)); err != nil {
					var zero K
					return zero, nil, fmt.Errorf("stored key is not a %v: %w", reflect.TypeFor[K](), err)
				}
			}
			return k, src, nil
		},
		Compare: func(a, b K) int {
			for i := range leaves {
				if c := leaves[i].compare(unsafe.Pointer(&a), unsafe.Pointer(&b)); c != 0 {
					return c
				}
			}
			return 0
		},
	}
	loose := slices.DeleteFunc(slices.Clone(leaves), func(l leaf) bool {
		return l.kind != leafTime && l.kind != leafFloat
	})
	if len(loose) > 0 {
		o.Normalize = func(k K) K {
			for i := range loose {
				if !loose[i].normalize(unsafe.Pointer(&k)) {
					panic(fmt.Errorf("key of type %v: %s is %w", reflect.TypeFor[K](), place(loose[i].path), errNaN))
				}
			}
			return k
		}
	}
	return o
}

func isSigned(k reflect.Kind) bool   { return k >= reflect.Int && k <= reflect.Int64 }
func isUnsigned(k reflect.Kind) bool { return k >= reflect.Uint && k <= reflect.Uintptr }

// encodedWidth is the size of a number's encoding, the same on every platform.
func encodedWidth(t reflect.Type) int {
	if k := t.Kind(); k == reflect.Int || k == reflect.Uint || k == reflect.Uintptr {
		return 8
	}
	return int(t.Size())
}

// appendLeaves flattens the t at offset into its leaves.
func appendLeaves(leaves []leaf, t reflect.Type, offset uintptr, path string) (_ []leaf, err error) {
	l := leaf{offset: offset, size: int(t.Size()), width: encodedWidth(t), path: path}
	switch k := t.Kind(); {
	case isTime(t):
		l.kind, l.width = leafTime, 12
	case k == reflect.String:
		l.kind, l.width = leafString, 2
	case k == reflect.Bool:
		l.kind = leafBool
	case isSigned(k):
		l.kind = leafSigned
	case isUnsigned(k):
		l.kind = leafUnsigned
	case k == reflect.Float32 || k == reflect.Float64:
		l.kind = leafFloat
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		l.kind = leafBytes
	case k == reflect.Array:
		for i := 0; i < t.Len() && err == nil; i++ {
			leaves, err = appendLeaves(leaves, t.Elem(), offset+uintptr(i)*t.Elem().Size(), fmt.Sprintf("%s[%d]", path, i))
		}
		return leaves, err
	case k == reflect.Struct:
		for f := range t.Fields() {
			if f.Name != "_" && err == nil {
				leaves, err = appendLeaves(leaves, f.Type, offset+f.Offset, path+"."+f.Name)
			}
		}
		return leaves, err
	default:
		return nil, fmt.Errorf("%s has type %v, which has no lasting order; "+
			"build the key from strings, integers, floats, bools and times, or structs and arrays of them", place(path), t)
	}
	return append(leaves, l), nil
}
