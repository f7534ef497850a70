package coding_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
)

type basket struct {
	Note  string         `json:",omitempty"`
	Items map[string]int `json:",omitempty"`
}

// decodeAll decodes the encodings of some values into one place, as the engine does.
func decodeAll[T any](t *testing.T, typed codec.Codec[T], values ...T) (decoded []T) {
	t.Helper()
	c, place := coding.Erase(typed), new(T)
	for _, v := range values {
		data, err := c.Append(nil, types.Ptr(&v))
		if err == nil {
			err = c.Decode(data, types.Ptr(place))
		}
		if err != nil {
			t.Fatal(err)
		}
		decoded = append(decoded, *place)
	}
	return decoded
}

func TestDecodeKeepsNothingOfTheLastValue(t *testing.T) {
	want := []basket{{"a", map[string]int{"x": 1}}, {Items: map[string]int{"y": 2}}, {}}
	for _, c := range []codec.Codec[basket]{codec.JSON[basket](), codec.CBOR[basket](), own{codec.CBOR[basket]()}} {
		if got := decodeAll(t, c, want...); !reflect.DeepEqual(got, want) {
			t.Errorf("%T gave %v", c, got)
		}
	}
}

// An inline is text that, once decoded, points into its own struct.
type inline struct {
	room [8]byte
	text []byte
}

func (v inline) MarshalText() ([]byte, error) { return v.text, nil }

func (v *inline) UnmarshalText(text []byte) error {
	v.text = append(v.room[:0], text...)
	return nil
}

func TestMethodsMayKeepTheirReceivers(t *testing.T) {
	for _, c := range []codec.Codec[inline]{codec.JSON[inline](), codec.CBOR[inline]()} {
		got := decodeAll(t, c, inline{text: []byte("one")}, inline{text: []byte("two")})
		if string(got[0].text) != "one" || string(got[1].text) != "two" {
			t.Errorf("got %s and %s", got[0].text, got[1].text)
		}
	}
}

type own struct{ codec.Codec[basket] }

var errSetup = errors.New("it is set up wrongly")

func (own) Check() error { return errSetup }

func TestEraseKeepsWhatAUsersCodecSays(t *testing.T) {
	c := coding.Erase(own{codec.JSON[basket]()})
	if got := schema.OfCodec(c, reflect.TypeFor[basket]()).Format; got != "custom own" {
		t.Errorf("its format is %q", got)
	}
	if err := coding.Check(c); !errors.Is(err, errSetup) {
		t.Errorf("its check gave %v", err)
	}
	if coding.Erase(codec.Codec[basket](nil)) != nil {
		t.Error("nil became a codec")
	}
}

type prefixed struct{ prefix string }

func (c prefixed) Append(dst []byte, v string) ([]byte, error) {
	return append(dst, c.prefix+v...), nil
}
func (c prefixed) Decode(data []byte) (string, error) { return string(data[len(c.prefix):]), nil }

func TestSame(t *testing.T) {
	text, _ := codec.Default[string]()
	codecs := []codec.Codec[string]{text, codec.JSON[string](), codec.CBOR[string](), prefixed{"a"}, prefixed{"b"}}
	for i, a := range codecs {
		for j, b := range codecs {
			if got := coding.Same(coding.Erase(a), coding.Erase(b)); got != (i == j) {
				t.Errorf("codecs %d and %d: got %v", i, j, got)
			}
		}
	}
	if !coding.Same(coding.Erase(codec.JSON[string]()), coding.Erase(codec.JSON[string]())) {
		t.Error("two JSON codecs differ")
	}
}
