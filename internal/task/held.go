package task

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Held is a record that an operator keeps in state. Its Value is from
// [types.Type.Box], and so is its Key, unless that is in the row's key instead.
type Held struct {
	Key, Value types.Ptr
	Meta
}

// Hold returns the Held, with no Key, of a shallow copy of v.
func Hold(value *types.Type, v types.Ptr, m *Meta) Held {
	h := Held{Value: value.Box(v), Meta: *m}
	h.row = noRow
	return h
}

// HeldRows returns the rows of a store that holds records with a Schema's values.
func HeldRows(s state.Schema, order state.Order, withKeys bool) state.Rows[Held] {
	c := HeldCodec{Value: s.BoxCodec()}
	if withKeys {
		c.Key = s.Key
	}
	return state.Rows[Held]{Name: s.Name, Order: order, Codec: c, Weigh: func(h *Held) int {
		return s.Key.WeighBox(h.Key) + s.Value.WeighBox(h.Value) + h.Headers.weigh()
	}}
}

// HeldCodec encodes a [Held]. Key is nil if it has none.
type HeldCodec struct {
	Key   *types.Key
	Value codec.Codec[types.Ptr]
}

// Append implements codec.Codec.
func (c HeldCodec) Append(dst []byte, r Held) ([]byte, error) {
	headers := r.Headers.List()
	for _, n := range [...]int64{r.Time, r.Time - r.Watermark, r.Offset, int64(r.Origin), int64(len(headers))} {
		dst = binary.AppendVarint(dst, n)
	}
	for _, h := range headers {
		dst = h.append(dst)
	}
	if c.Key != nil {
		dst = c.Key.Append(dst, r.Key)
	}
	return c.Value.Append(dst, r.Value)
}

// Decode implements codec.Codec.
func (c HeldCodec) Decode(data []byte) (r Held, err error) {
	f := fields{rest: data}
	r.Time = f.number()
	r.Watermark = r.Time - f.number()
	r.Offset = f.number()
	r.Origin, r.row = uint32(f.number()), noRow
	if r.Headers = f.headers(f.number()); f.short {
		return r, errors.New("the record is cut short")
	}
	if data = f.rest; c.Key != nil {
		r.Key = c.Key.New()
		if data, err = c.Key.Decode(data, r.Key); err != nil {
			return r, fmt.Errorf("the record's key: %w", err)
		}
	}
	r.Value, err = c.Value.Decode(data)
	return r, err
}
