package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"

	goccy "github.com/goccy/go-json"

	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/jsondecode"
)

// JSON returns a codec that writes as [encoding/json] does, struct tags and
// marshaling methods included, and reads as a JSON file is read. NaN, infinities
// and strings that are not UTF-8 cannot be written. [Check] says whether it would
// lose part of a T.
//
// A field that is missing or null is an error, not a zero, unless it is a
// millrace.Optional, pointer, slice or map, is tagged omitempty or omitzero, or
// has a type that writes its zero value as null. In state, where a type may have
// gained a field since a row was saved, a missing field is zero.
func JSON[T any]() Codec[T] { return JSONWith[T](JSONOptions{}) }

// JSONOptions settle what JSON does not say about itself. They change only how it
// is read.
type JSONOptions struct {
	// Decimal is the decimal mark of numbers in quotes: '.' or ','. The other then
	// separates thousands. By default a number that is in doubt, such as "1,234",
	// is an error.
	Decimal rune

	// TimeLayout is how times are written, if that is in doubt or unusual: a layout
	// for [time.Parse], or "unix", "unixmilli", "unixmicro" or "unixnano" for a
	// count since 1970. RFC 3339 is still read.
	TimeLayout string

	// Zone is the zone of times that name none. Without it they are errors.
	Zone *time.Location

	// RepeatedHour says which moment is meant by a time that Zone's clocks show
	// twice, as they go back. Without it such a time is an error.
	RepeatedHour Occurrence
}

// An Occurrence picks one of the two moments that a local time can mean.
type Occurrence int

// The moments before and after the clocks go back.
const (
	Earlier = Occurrence(cell.Earlier)
	Later   = Occurrence(cell.Later)
)

// JSONWith is [JSON] with options.
func JSONWith[T any](o JSONOptions) Codec[T] {
	return &jsonCodec[T]{newJSONFormat(reflect.TypeFor[T](), jsondecode.Options{Cells: cell.Options{
		Name: "codec.JSONOptions", Decimal: o.Decimal, TimeLayout: o.TimeLayout, Zone: o.Zone, RepeatedHour: cell.Occurrence(o.RepeatedHour),
	}})}
}

type jsonCodec[T any] struct{ *jsonFormat }

// ForState returns the codec that reads what an earlier version of T wrote.
func (c *jsonCodec[T]) ForState() Codec[T] {
	o := c.options
	o.Saved = true
	return &jsonCodec[T]{newJSONFormat(c.typ, o)}
}

func (c *jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) { return c.append(dst, &v) }

func (c *jsonCodec[T]) Decode(data []byte) (zero T, _ error) {
	d := c.takeDecoder()
	into := (*T)(d.value)
	err := d.Decode(unsafe.String(unsafe.SliceData(data), len(data)), d.value)
	v := *into
	if c.plan.CallsMethods() {
		d.value = nil
	} else {
		*into = zero
	}
	if c.decoders.Put(d); err != nil {
		return zero, c.explain(data, err)
	}
	return v, nil
}

// A jsonFormat is the part of a jsonCodec that is compiled once for all types.
type jsonFormat struct {
	typ      reflect.Type
	options  jsondecode.Options
	marshal  func(any) ([]byte, error)
	plan     *jsondecode.Plan
	decoders sync.Pool
	refusal  error
}

func newJSONFormat(t reflect.Type, o jsondecode.Options) *jsonFormat {
	checker := jsonChecker{seen: map[jsonSite]bool{}}
	plan, err := jsondecode.For(t)
	f := &jsonFormat{typ: t, options: o, marshal: goccy.Marshal, plan: plan}
	f.refusal = cmp.Or(checker.check(t, true, "").refuse("JSON", t), err, o.Cells.Check())
	if f.refusal != nil || checker.quoted {
		f.marshal = json.Marshal // The faster library is tested to agree on the other types only.
	}
	return f
}

func (f *jsonFormat) Check() error { return f.refusal }

// replacement is what the libraries write for a byte that is not UTF-8.
var replacement = []byte(`\ufffd`)

func (f *jsonFormat) append(dst []byte, v any) ([]byte, error) {
	b, err := f.marshal(v)
	if err == nil && bytes.Contains(b, replacement) && !allUTF8(reflect.ValueOf(v)) {
		err = errors.New("a string is not UTF-8; keep binary data in a []byte or a millrace.Verbatim, or use strings.ToValidUTF8")
	}
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v as JSON: %w", f.typ, err)
	}
	return append(dst, b...), nil
}

// A jsonDecoder comes with a zero value to decode into, which saves allocating one.
type jsonDecoder struct {
	*jsondecode.Decoder
	value unsafe.Pointer
}

func (f *jsonFormat) takeDecoder() *jsonDecoder {
	d, ok := f.decoders.Get().(*jsonDecoder)
	if !ok {
		d = &jsonDecoder{Decoder: f.plan.NewDecoder(f.options)}
	}
	if d.value == nil {
		d.value = reflect.New(f.typ).UnsafePointer()
	}
	return d
}

func (f *jsonFormat) explain(data []byte, err error) error {
	if len(data) > 0 && data[0] == 0 {
		err = errors.New("it starts with a zero byte, as a Schema Registry's records do; use the codec of package avro, protobuf or jsonschema")
	}
	return fmt.Errorf("codec: decoding %v from JSON: %w", f.typ, err)
}
