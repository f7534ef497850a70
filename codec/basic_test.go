package codec

import (
	"encoding/hex"
	"math"
	"reflect"
	"testing"
	"time"
)

// kafka checks v against its Kafka encoding, on topics and in state.
func kafka[T any](t *testing.T, v T, want string) {
	t.Helper()
	kind := reflect.TypeFor[T]().Kind()
	sized := kind != reflect.String && kind != reflect.Slice
	for _, build := range []func() (Codec[T], error){Default[T], State[T]} {
		c, err := build()
		if err != nil {
			t.Fatal(err)
		}
		data := mustAppend(t, c, v)
		if got := hex.EncodeToString(data); got != want {
			t.Errorf("%T(%[1]v) encodes as %s, want %s", v, got, want)
		}
		if got := roundTrip(t, c, v); !reflect.DeepEqual(got, v) {
			t.Errorf("%T(%[1]v) came back as %v", v, got)
		}
		if sized && (errOf(c.Decode(data[1:])) == nil || errOf(c.Decode(append(data, 0))) == nil) {
			t.Errorf("%T decodes from the wrong length", v)
		}
		allocs := testing.AllocsPerRun(10, func() {
			data, _ = c.Append(data[:0], v)
			_, _ = c.Decode(data)
		})
		if allocs > 1 || sized && allocs > 0 {
			t.Errorf("%T allocates %v times", v, allocs)
		}
	}
}

func TestKafkaEncodings(t *testing.T) {
	type blob []byte
	kafka(t, "é\xff", "c3a9ff")
	kafka(t, label(""), "")
	kafka(t, blob{0, 1}, "0001")
	kafka(t, []byte{}, "")
	kafka(t, true, "01")
	kafka(t, false, "00")
	kafka(t, int8(-2), "fe")
	kafka(t, int16(-2), "fffe")
	kafka(t, int32(258), "00000102")
	kafka(t, -2, "fffffffffffffffe")
	kafka(t, time.Duration(42), "000000000000002a")
	kafka(t, uint16(258), "0102")
	kafka(t, uint(1), "0000000000000001")
	kafka(t, uint64(math.MaxUint64), "ffffffffffffffff")
	kafka(t, float32(1.5), "3fc00000")
	kafka(t, -2.0, "c000000000000000")
	if c, _ := Default[bool](); errOf(c.Decode([]byte{2})) == nil {
		t.Error("2 decodes as a bool")
	}
}
