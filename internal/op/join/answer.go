package join

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An optionalType is that of a row which may be absent, held inline: a struct of the
// row, which is then zero, and whether it is present.
type optionalType struct {
	*types.Type
	row *types.Type
}

func optionalOf(row *types.Type) optionalType {
	return optionalType{types.Struct(row, types.Bool), row}
}

func (t optionalType) present(p types.Ptr) *bool { return types.As[bool](t.Field(p, 1)) }

// get returns the row in p, or nil.
func (t optionalType) get(p types.Ptr) types.Ptr {
	if !*t.present(p) {
		return nil
	}
	return t.Field(p, 0)
}

func (t optionalType) set(p, row types.Ptr) {
	t.row.Copy(t.Field(p, 0), cmp.Or(row, t.row.Zero()))
	*t.present(p) = row != nil
}

func (t optionalType) codec(row types.Codec) optionalCodec {
	return optionalCodec{t, state.OptionalCodec{Of: state.BoxCodec{Type: t.row, Codec: row}}}
}

type optionalCodec struct {
	optional optionalType
	row      state.OptionalCodec
}

func (c optionalCodec) Append(dst []byte, p types.Ptr) ([]byte, error) {
	return c.row.Append(dst, c.optional.get(p))
}

func (c optionalCodec) Decode(data []byte, p types.Ptr) (err error) {
	*c.optional.present(p), err = c.row.DecodeInto(data, c.optional.Field(p, 0))
	return err
}

// An answerType is that of an answer: the right row of a foreign key, on its way to a
// left key. It is a struct of the foreign key, the optional row and an answerHeader.
type answerType struct {
	*types.Type
	foreign  *types.Type
	optional optionalType
}

type answerHeader struct {
	Time int64 // of the row

	// First marks the answer to a new subscription, and Last the one to its end.
	First, Last bool
}

func answerOf(foreign, row *types.Type) answerType {
	optional := optionalOf(row)
	return answerType{types.Struct(foreign, optional.Type, types.Of[answerHeader]()), foreign, optional}
}

func (t *answerType) parts(answer types.Ptr) (foreign, optional types.Ptr, h *answerHeader) {
	return t.Field(answer, 0), t.Field(answer, 1), types.As[answerHeader](t.Field(answer, 2))
}

func (t *answerType) set(answer, f, row types.Ptr, h answerHeader) {
	foreign, optional, header := t.parts(answer)
	t.foreign.Copy(foreign, f)
	t.optional.set(optional, row)
	*header = h
}

// codec is a [task.Shape.Codec].
func (t *answerType) codec(codecs task.Codecs) (types.Codec, error) {
	foreign, foreignErr := codecs.For(t.foreign)
	row, rowErr := codecs.For(t.optional.row)
	return answerCodec{t, foreign, t.optional.codec(row)}, errors.Join(foreignErr, rowErr)
}

// answerCodec writes the foreign key, the time and the row, and then a trailer.
type answerCodec struct {
	answer   *answerType
	foreign  types.Codec
	optional optionalCodec
}

func (c answerCodec) Append(dst []byte, answer types.Ptr) ([]byte, error) {
	foreign, optional, h := c.answer.parts(answer)
	start := len(dst)
	dst, foreignErr := c.foreign.Append(dst, foreign)
	first := len(dst) - start
	dst, rowErr := c.optional.Append(binary.AppendVarint(dst, h.Time), optional)
	return task.AppendTrailer(dst, first, h.First, h.Last), errors.Join(foreignErr, rowErr)
}

func (c answerCodec) Decode(data []byte, answer types.Ptr) error {
	first, second, flags, err := task.CutTrailer(data)
	time, n := binary.Varint(second)
	if err != nil || n <= 0 {
		return task.ErrTrailer
	}
	foreign, optional, h := c.answer.parts(answer)
	*h = answerHeader{Time: time, First: flags[0], Last: flags[1]}
	if err := c.foreign.Decode(first, foreign); err != nil {
		return err
	}
	return c.optional.Decode(second[n:], optional)
}

// Layout is that of the user's row, which alone can change.
func (c answerCodec) Layout() schema.Layout {
	row := c.optional.row.Of
	return schema.OfCodec(row.Codec, row.Type.Go)
}
