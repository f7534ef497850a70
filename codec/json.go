package codec

import (
	"time"

	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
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
	t := types.Of[T]()
	return coding.NewTyped[T](t, o.codec(t))
}

func (o JSONOptions) codec(t *types.Type) types.Codec {
	return coding.JSON(t, cell.Options{
		Name: coding.JSONOptionsName, Decimal: o.Decimal, TimeLayout: o.TimeLayout, Zone: o.Zone, RepeatedHour: cell.Occurrence(o.RepeatedHour),
	})
}
