package schema_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/schema"
)

func layoutOf[T any](c codec.Codec[T]) schema.Layout {
	return schema.OfCodec(coding.Erase(c), reflect.TypeFor[T]())
}

func state[T any]() schema.Layout {
	c, err := codec.State[T]()
	if err != nil {
		panic(err)
	}
	return layoutOf(c)
}

func key[T any]() schema.Layout { return schema.OfKey(reflect.TypeFor[T]()) }

type tree struct {
	N        int
	Children []tree
}

type custom struct{ codec.Codec[int] }

type named struct{ custom }

func (named) Format() string { return "custom" }

func TestMisfit(t *testing.T) {
	type celsius float64
	type Inner struct{ N int }
	for i, c := range []struct {
		saved, now schema.Layout
		want       string
	}{
		{state[int](), state[int64](), ""},
		{state[float64](), state[celsius](), ""},
		{state[int32](), state[int64](), "its value was saved as int32 and is now int64"},
		{state[string](), state[struct{ S string }](), "string in kafka encoding and is now struct in cbor"},
		{state[struct{ A, B int }](), state[struct{ C, A int }](), ""},
		{state[struct{ A uint16 }](), state[struct{ A int32 }](), ""},
		{state[struct{ A int16 }](), state[struct{ A uint32 }](), "the field A"},
		{state[struct{ A uint32 }](), state[struct{ A int32 }](), "the field A"},
		{state[struct{ A int64 }](), state[struct{ A int32 }](), "the field A"},
		{state[struct{ A int64 }](), state[struct{ A time.Time }](), "int64 and is now time"},
		{state[struct{ A int }](), state[struct {
			B string `cbor:"A"`
		}](), "the field A"},
		{state[map[string][]struct{ A int }](), state[map[string][]struct{ A bool }](), "[][].A"},
		{state[map[string]int](), state[map[int]int](), "[key]"},
		{state[tree](), state[tree](), ""},
		{layoutOf(codec.JSON[struct{ Inner }]()), layoutOf(codec.JSON[struct{ N string }]()), "the field N"},
		{layoutOf(custom{}), layoutOf(named{}), ""},
		{layoutOf(custom{}), state[int](), "custom custom and is now int64"},

		{key[struct{ A, B int }](), key[struct{ X, Y int64 }](), ""},
		{key[struct{ A, B int }](), key[struct{ B, A int }](), "the field A of its key has moved"},
		{key[struct{ A, B int }](), key[struct{ A int }](), "the field B of its key is gone"},
		{key[struct{ A int }](), key[struct{ A, B int }](), "the field B of its key is new"},
		{key[struct{ A int32 }](), key[struct{ A int64 }](), "int32 and is now int64"},
		{key[string](), key[int64](), "its key was saved as string"},
	} {
		if got := c.saved.Misfit(c.now); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}
