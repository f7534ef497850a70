package task

import (
	"cmp"
	"encoding/binary"
	"errors"
	"reflect"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Codecs are those that a topology's topics and stores were given, by the type
// that they encode. They stand in where a shuffle has no default.
type Codecs map[reflect.Type]types.Codec

// Declare adds c, unless it is nil or its type has one.
func (codecs Codecs) Declare(t *types.Type, c types.Codec) {
	if c != nil && codecs[t.Go] == nil {
		codecs[t.Go] = c
	}
}

// For returns the codec for values that cross between processes.
func (codecs Codecs) For(t *types.Type) (types.Codec, error) {
	c, err := coding.State(t)
	if declared := codecs[t.Go]; declared != nil && err != nil {
		c, err = schema.ForState(declared), nil
	}
	return c, err
}

// A Coder encodes the keys and values of one channel. It is safe for concurrent use.
type Coder struct {
	shape Shape
	value types.Codec
}

// Coder returns what encodes the Wire's records, for a shuffle between processes.
func (w *Wire) Coder(codecs Codecs) (c Coder, err error) {
	if c.shape = w.From.Shape; c.shape.Codec != nil {
		c.value, err = c.shape.Codec(codecs)
	} else {
		c.value, err = codecs.For(c.shape.Value)
	}
	_, keyErr := types.KeyOf(c.shape.Key.Type)
	return c, errors.Join(keyErr, err)
}

// Layout describes the keys and values, under a name.
func (c *Coder) Layout(name string) schema.Store {
	return schema.Of(name, c.shape.Key.Go, c.shape.Value.Go, c.value)
}

// append writes the key and the value. That of a change is its two rows and a trailer.
func (c *Coder) append(dst []byte, b *Batch, i int32) ([]byte, error) {
	k, v, m := b.Record(i)
	switch dst = c.shape.Key.Append(dst, k); {
	case c.shape.Table:
		_, change, _ := b.Change(i)
		row, start := state.OptionalCodec{Of: state.BoxCodec{Codec: c.value}}, len(dst)
		dst, newErr := row.Append(dst, change.New)
		first := len(dst) - start
		dst, oldErr := row.Append(dst, change.Old)
		return AppendTrailer(dst, first, change.Stale, false), errors.Join(newErr, oldErr)
	case m.Deleted:
		return dst, nil
	}
	return c.value.Append(dst, v)
}

// decode adds a record to a Buffer, unless it fails.
func (c *Coder) decode(to *Buffer, m *Meta, data []byte) (err error) {
	i := to.Extend(1)
	to.Meta[i] = *m
	switch data, err = c.shape.Key.Decode(data, to.Keys.At(i)); {
	case err != nil:
	case c.shape.Table:
		err = c.decodeChange(to, i, data)
	case m.Deleted:
		c.shape.Value.Clear(to.Values.At(i))
	default:
		err = c.value.Decode(data, to.Values.At(i))
	}
	if err != nil {
		to.Truncate(i)
	}
	return err
}

func (c *Coder) decodeChange(to *Buffer, i int32, data []byte) error {
	first, second, flags, err := CutTrailer(data)
	if err != nil {
		return err
	}
	to.ownOld()
	row := state.OptionalCodec{Of: state.BoxCodec{Type: c.shape.Value, Codec: c.value}}
	hasNew, newErr := row.DecodeInto(first, to.Values.At(i))
	hasOld, oldErr := row.DecodeInto(second, to.Old.At(i))
	to.Meta[i].Deleted, to.Changes[i] = !hasNew, ChangeFlags{HasOld: hasOld, Stale: flags[0]}
	return cmp.Or(newErr, oldErr)
}

// ErrTrailer is the error of a value of two parts that is cut short.
var ErrTrailer = errors.New("the update is cut short")

// AppendTrailer ends a value of two parts with the length of the first, and two flags.
func AppendTrailer(dst []byte, first int, a, b bool) []byte {
	word := uint32(first) << 2
	if a {
		word |= 1
	}
	if b {
		word |= 2
	}
	return binary.BigEndian.AppendUint32(dst, word)
}

// CutTrailer is the inverse of [AppendTrailer].
func CutTrailer(data []byte) (first, second []byte, flags [2]bool, _ error) {
	end := len(data) - 4
	if end < 0 {
		return nil, nil, flags, ErrTrailer
	}
	word := binary.BigEndian.Uint32(data[end:])
	if int(word>>2) > end {
		return nil, nil, flags, ErrTrailer
	}
	return data[:word>>2], data[word>>2 : end], [2]bool{word&1 != 0, word&2 != 0}, nil
}
