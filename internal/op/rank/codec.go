package rank

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

type positionCodec struct{}

func (positionCodec) Append(dst []byte, v types.Ptr) ([]byte, error) {
	p := types.As[position](v)
	return append(state.AppendTime(state.AppendTime(dst, p.First), p.Second), p.Rest...), nil
}

func (positionCodec) Decode(data []byte, v types.Ptr) error {
	if len(data) < 16 {
		return errors.New("the position is cut short")
	}
	*types.As[position](v) = position{word(data), word(data[8:]), string(data[16:])}
	return nil
}

type headCodec struct{}

func (headCodec) Append(dst []byte, v types.Ptr) ([]byte, error) {
	h := types.As[head](v)
	return positionCodec{}.Append(binary.AppendVarint(binary.AppendVarint(dst, h.Count), h.Emitted), types.Ptr(&h.Floor))
}

func (headCodec) Decode(data []byte, v types.Ptr) error {
	h := types.As[head](v)
	for _, number := range []*int64{&h.Count, &h.Emitted} {
		var n int
		if *number, n = binary.Varint(data); n <= 0 {
			return errors.New("the group's count is cut short")
		}
		data = data[n:]
	}
	return positionCodec{}.Decode(data, types.Ptr(&h.Floor))
}

// entryCodec writes an entry's id as a key, and then its row.
type entryCodec struct {
	entry *types.Type
	id    *types.Key
	row   types.Codec
}

func (c entryCodec) Append(dst []byte, v types.Ptr) ([]byte, error) {
	return c.row.Append(c.id.Append(dst, c.entry.Field(v, 0)), c.entry.Field(v, 1))
}

func (c entryCodec) Decode(data []byte, v types.Ptr) error {
	rest, err := c.id.Decode(data, c.entry.Field(v, 0))
	if err != nil {
		return err
	}
	return c.row.Decode(rest, c.entry.Field(v, 1))
}
