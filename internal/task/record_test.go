package task

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// heldCodec is that of records with strings for keys and int64s for values.
func heldCodec(tb testing.TB) HeldCodec {
	key, keyErr := types.KeyOf(types.Of[string]())
	values, valueErr := coding.State(types.Int64)
	if err := errors.Join(keyErr, valueErr); err != nil {
		tb.Fatal(err)
	}
	return HeldCodec{Key: key, Value: state.BoxCodec{Type: types.Int64, Codec: values}}
}

// A plainRecord is what a Held of heldCodec points to.
type plainRecord struct {
	Key   string
	Value int64
	Meta
}

func (r plainRecord) held() Held { return Held{types.Ptr(&r.Key), types.Ptr(&r.Value), r.Meta} }

func plain(h Held, err error) (plainRecord, error) {
	if err != nil {
		return plainRecord{}, err
	}
	return plainRecord{*(*string)(h.Key), *(*int64)(h.Value), h.Meta}, nil
}

func TestHeldRecordsKeepAllTheirMeta(t *testing.T) {
	c := heldCodec(t)
	for _, m := range []Meta{
		{},
		{Time: 5, Watermark: state.MinTime, Offset: math.MaxInt64, Origin: math.MaxUint32},
		{Time: -5, Watermark: state.End, Headers: Headers{}.With("a", "\xff").With("a", "")},
	} {
		want := plainRecord{"k\x00", -7, m}
		data, err := c.Append(nil, want.held())
		if got, decodeErr := plain(c.Decode(data)); err != nil || decodeErr != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v comes back as %+v: %v, %v", want, got, err, decodeErr)
		}
		for n := range data {
			if _, err := c.Decode(data[:n]); err == nil {
				t.Errorf("the first %d bytes of %x are accepted", n, data)
			}
		}
	}
}
