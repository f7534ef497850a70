package task

import (
	"reflect"
	"testing"
)

func FuzzRecordCodec(f *testing.F) {
	c := heldCodec(f)
	seed, err := c.Append(nil, plainRecord{Key: "k", Value: 7, Meta: Meta{
		Time: 5, Watermark: -1 << 63, Offset: 3, Origin: 1<<32 - 1, Headers: Headers{}.With("a", "b").With("", "\xff"),
	}}.held())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := plain(c.Decode(data))
		if err != nil {
			return
		}
		if data, err = c.Append(nil, r.held()); err != nil {
			t.Fatal(err)
		}
		if again, err := plain(c.Decode(data)); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
