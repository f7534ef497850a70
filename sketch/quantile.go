package sketch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

const (
	relativeError = 0.01
	largestValue  = 1e300
)

var bins, _ = mapping.NewLogarithmicMapping(relativeError)

// A ddSketch is the accumulator of [Quantile]. Snapshots record its name.
type ddSketch struct {
	sketch *ddsketch.DDSketch // nil before the first value

	// The sketch hides its stores in interfaces, where the memory budget could not weigh them.
	positive, negative *store.BufferedPaginatedStore

	least, greatest float64
}

func quantile(in *types.Type, q float64) aggregator.Function {
	f := binning(fmt.Sprintf("sketch.Quantile(%v)", q), in, q)
	f.Finish = func(result, acc types.Ptr) (present bool, _ error) {
		d := types.As[ddSketch](acc)
		if present = d.sketch != nil; present {
			*types.As[float64](result) = d.at(q)
		}
		return present, nil
	}
	return f
}

func quantiles(in *types.Type, qs []float64) aggregator.Function {
	qs = slices.Clone(qs)
	f := binning(fmt.Sprintf("sketch.Quantiles(%v)", qs), in, qs...)
	f.Finish = func(result, acc types.Ptr) (present bool, _ error) {
		d := types.As[ddSketch](acc)
		if present = d.sketch != nil; present {
			values := make([]float64, len(qs))
			for i, q := range qs {
				values[i] = d.at(q)
			}
			*types.As[[]float64](result) = values
		}
		return present, nil
	}
	return f
}

// binning returns a Function but for its Finish. The shares are no part of what is stored.
func binning(name string, in *types.Type, qs ...float64) aggregator.Function {
	load := aggregator.FloatOf(in)
	f := aggregator.Function{
		Name: name, Stored: "approximate quantiles", In: in, Acc: types.Of[ddSketch](),
		Check: func(v types.Ptr) error {
			switch x := load(v); {
			case math.IsNaN(x):
				return aggregator.ErrNaN
			case math.Abs(x) > largestValue:
				return fmt.Errorf("the value %v is beyond ±%v; filter such records out, or limit their values", x, largestValue)
			}
			return nil
		},
		Add: func(acc, v types.Ptr, _ *task.Meta) {
			x := load(v)
			_ = types.As[ddSketch](acc).widen(x, x).Add(x) // Check has passed it.
		},
		Merge: func(acc, other types.Ptr) { types.As[ddSketch](acc).merge(*types.As[ddSketch](other)) },
		Clone: func(acc types.Ptr) {
			var own ddSketch
			own.merge(*types.As[ddSketch](acc))
			*types.As[ddSketch](acc) = own
		},
	}
	if len(qs) == 0 || slices.ContainsFunc(qs, func(q float64) bool { return !(q >= 0 && q <= 1) }) {
		f.Err = errors.New("it needs shares from 0 to 1; write the 99th percentile as 0.99")
	}
	return f
}

// widen returns the sketch, for values within some bounds.
func (d *ddSketch) widen(least, greatest float64) *ddsketch.DDSketch {
	if d.sketch == nil {
		*d = ddSketch{positive: store.NewBufferedPaginatedStore(), negative: store.NewBufferedPaginatedStore(), least: least, greatest: greatest}
		d.sketch = ddsketch.NewDDSketch(bins, d.positive, d.negative)
	}
	d.least, d.greatest = min(d.least, least), max(d.greatest, greatest)
	return d.sketch
}

func (d *ddSketch) merge(other ddSketch) {
	if other.sketch != nil {
		_ = d.widen(other.least, other.greatest).MergeWith(other.sketch) // All have the same bins.
	}
}

func (d *ddSketch) at(q float64) float64 {
	switch q {
	case 0:
		return d.least
	case 1:
		return d.greatest
	}
	value, _ := d.sketch.GetValueAtQuantile(q) // It has values, and q is in range.
	return min(max(value, d.least), d.greatest)
}

// A ddHeader comes before the library's encoding.
type ddHeader struct{ Least, Greatest, Count float64 }

func (d *ddSketch) MarshalBinary() ([]byte, error) {
	if d.sketch == nil {
		return []byte{version}, nil
	}
	data, err := binary.Append([]byte{version}, binary.BigEndian, ddHeader{d.least, d.greatest, d.sketch.GetCount()})
	d.sketch.Encode(&data, true)
	return data, err
}

func (d *ddSketch) UnmarshalBinary(data []byte) (err error) {
	if data, err = unwrap(data); len(data) == 0 {
		return err
	}
	var h ddHeader
	n, err := binary.Decode(data, binary.BigEndian, &h)
	if err == nil {
		err = d.widen(h.Least, h.Greatest).DecodeAndMergeWith(data[n:])
	}
	// The library does not report bins that are cut short.
	if err == nil && d.sketch.GetCount() != h.Count {
		err = fmt.Errorf("the sketch has %v of its %v values", d.sketch.GetCount(), h.Count)
	}
	return err
}
