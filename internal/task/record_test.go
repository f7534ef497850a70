package task

import (
	"math"
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

func TestHeldRecordsKeepAllTheirMeta(t *testing.T) {
	order, err := typeinfo.OrderOf[string]()
	if err != nil {
		t.Fatal(err)
	}
	values, err := codec.State[int64]()
	if err != nil {
		t.Fatal(err)
	}
	c := RecordCodec[string, int64]{Key: order, Value: values}
	for _, m := range []Meta{
		{},
		{Time: 5, Watermark: state.MinTime, Offset: math.MaxInt64, Origin: math.MaxUint32},
		{Time: -5, Watermark: state.End, Headers: Headers{}.With("a", "\xff").With("a", "")},
	} {
		want := Record[string, int64]{"k\x00", -7, m}
		data, err := c.Append(nil, want)
		if got, decodeErr := c.Decode(data); err != nil || decodeErr != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v comes back as %+v: %v, %v", want, got, err, decodeErr)
		}
		for n := range data {
			if _, err := c.Decode(data[:n]); err == nil {
				t.Errorf("the first %d bytes of %x are accepted", n, data)
			}
		}
	}
}
