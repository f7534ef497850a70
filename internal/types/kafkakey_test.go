package types_test

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/types"
)

func checkKafkaKeys[K comparable](t *testing.T, keys ...K) {
	t.Helper()
	order, _ := types.KeyOf(types.Of[K]())
	topic, _ := codec.Default[K]()
	for _, k := range keys {
		ordered := order.Append(nil, types.Ptr(&k))
		want, _ := topic.Append(nil, k)
		if got := types.AppendKafkaKey(nil, reflect.TypeFor[K](), ordered); !bytes.Equal(got, want) {
			t.Errorf("%v: got %x, want %x", k, got, want)
		}
		if back, ok := types.AppendOrderedKey(nil, reflect.TypeFor[K](), want); !ok || !bytes.Equal(back, ordered) {
			t.Errorf("%v: got back %x, want %x", k, back, ordered)
		}
		if types.HashesAsKafka(reflect.TypeFor[K]()) && order.Partition(types.Ptr(&k)) != types.Murmur2(want) {
			t.Errorf("%v hashes otherwise than its bytes", k)
		}
	}
}

func TestKeysTurnIntoKafkasEncodingAndBack(t *testing.T) {
	checkKafkaKeys(t, "", "a", "\x00", "a\x00\x00b\x00", "\x00\xff\x00\x01")
	checkKafkaKeys[int64](t, 0, -1, 42, math.MinInt64, math.MaxInt64)
	checkKafkaKeys[int](t, 0, -1, 42)
	checkKafkaKeys[int16](t, 0, -1, 300)
	checkKafkaKeys[uint32](t, 0, math.MaxUint32)
	checkKafkaKeys[float64](t, 0, 1.5, -1.5, math.Inf(-1))
	checkKafkaKeys(t, true, false)
	if _, ok := types.AppendOrderedKey(nil, reflect.TypeFor[int64](), []byte("abc")); ok {
		t.Error("three bytes passed for an int64")
	}
}
