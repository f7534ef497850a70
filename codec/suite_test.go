package codec_test

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/millracetest"
)

func conforms[T any](t *testing.T, equal func(a, b T) bool, values ...T) {
	for _, choose := range []func() (codec.Codec[T], error){codec.Default[T], codec.State[T]} {
		c, err := choose()
		if err != nil {
			t.Fatal(err)
		}
		millracetest.CodecSuite[T]{Codec: c, Values: values, Equal: equal, Deterministic: true}.Run(t)
	}
}

func TestBuiltInCodecsConform(t *testing.T) {
	type record struct {
		Name   string
		Data   []byte
		Counts map[string]int
		Next   *record
	}
	conforms(t, nil, "", "Zoë")
	conforms(t, bytes.Equal, []byte{}, []byte{0, 255})
	conforms(t, nil, math.MinInt64, int64(1))
	conforms(t, nil, math.Inf(-1), 0.1)
	conforms(t, nil, true, false)
	conforms(t, nil, record{}, record{"a\n", []byte{1}, map[string]int{"a": 1, "b": 2, "c": 3}, &record{Name: "b"}})
}

func TestAMessageNeedsPackageProtobuf(t *testing.T) {
	_, err := codec.State[struct{ Wait *durationpb.Duration }]()
	if err == nil || !strings.Contains(err.Error(), `field Wait is a Protobuf message; import`) {
		t.Errorf("got %v", err)
	}
}
