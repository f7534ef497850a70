package state

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// TimeOrder orders timestamps and sequence numbers.
var TimeOrder = typeinfo.Order[int64]{Append: appendTime, Decode: decodeTime, Compare: cmp.Compare[int64]}

func appendTime(dst []byte, t int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(t)^1<<63)
}

func decodeTime(src []byte) (int64, []byte, error) {
	if len(src) < 8 {
		return 0, nil, errors.New("its timestamp is cut short")
	}
	return int64(binary.BigEndian.Uint64(src) ^ 1<<63), src[8:], nil
}

// Timed is a time with something to break ties: a record's key or its number.
type Timed[T comparable] struct {
	Time int64
	Tie  T
}

// TimedOrder orders by time, and then by tie.
func TimedOrder[T comparable](tie typeinfo.Order[T]) typeinfo.Order[Timed[T]] {
	return typeinfo.Order[Timed[T]]{
		Hasher: typeinfo.HasherBy(tie, func(k Timed[T]) T { return k.Tie }),
		Append: func(dst []byte, k Timed[T]) []byte { return tie.Append(appendTime(dst, k.Time), k.Tie) },
		Decode: func(src []byte) (k Timed[T], rest []byte, err error) {
			if k.Time, rest, err = decodeTime(src); err == nil {
				k.Tie, rest, err = tie.Decode(rest)
			}
			return k, rest, err
		},
		Compare: func(a, b Timed[T]) int {
			if a.Time != b.Time {
				return cmp.Compare(a.Time, b.Time)
			}
			return tie.Compare(a.Tie, b.Tie)
		},
	}
}

// Nothing is the codec of stores whose keys say it all.
type Nothing struct{}

// Append implements codec.Codec.
func (Nothing) Append(dst []byte, _ struct{}) ([]byte, error) { return dst, nil }

// Decode implements codec.Codec.
func (Nothing) Decode([]byte) (struct{}, error) { return struct{}{}, nil }
