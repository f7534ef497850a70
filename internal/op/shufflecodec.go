package op

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// ShuffleCodec gives [task.CodecOf] the codec for a shuffle between processes.
func (*Change[V]) ShuffleCodec(codecs task.Codecs) (codec.Codec[Change[V]], error) {
	c, err := task.CodecOf[V](codecs)
	return changeCodec[V]{state.MaybeCodec[V]{Of: c}}, err
}

// changeCodec writes the two rows, and then a trailer.
type changeCodec[V any] struct{ row state.MaybeCodec[V] }

func (c changeCodec[V]) Append(dst []byte, change Change[V]) ([]byte, error) {
	start := len(dst)
	dst, newErr := c.row.Append(dst, change.New)
	first := len(dst) - start
	dst, oldErr := c.row.Append(dst, change.Old)
	return appendTrailer(dst, first, change.Stale, false), errors.Join(newErr, oldErr)
}

func (c changeCodec[V]) Decode(data []byte) (change Change[V], err error) {
	first, second, flags, err := cutTrailer(data)
	if err == nil {
		change.New, err = c.row.Decode(first)
	}
	if err == nil {
		change.Old, err = c.row.Decode(second)
	}
	change.Stale = flags[0]
	return change, err
}

// ShuffleCodec gives [task.CodecOf] the codec for a shuffle between processes.
func (*Answer[F, R]) ShuffleCodec(codecs task.Codecs) (codec.Codec[Answer[F, R]], error) {
	foreign, foreignErr := task.CodecOf[F](codecs)
	row, rowErr := task.CodecOf[R](codecs)
	return answerCodec[F, R]{foreign, state.MaybeCodec[R]{Of: row}}, errors.Join(foreignErr, rowErr)
}

// answerCodec writes the foreign key, the time and the row, and then a trailer.
type answerCodec[F comparable, R any] struct {
	foreign codec.Codec[F]
	row     state.MaybeCodec[R]
}

func (c answerCodec[F, R]) Append(dst []byte, a Answer[F, R]) ([]byte, error) {
	start := len(dst)
	dst, foreignErr := c.foreign.Append(dst, a.Foreign)
	first := len(dst) - start
	dst, rowErr := c.row.Append(binary.AppendVarint(dst, a.Time), a.Row)
	return appendTrailer(dst, first, a.First, a.Last), errors.Join(foreignErr, rowErr)
}

func (c answerCodec[F, R]) Decode(data []byte) (a Answer[F, R], err error) {
	first, second, flags, err := cutTrailer(data)
	time, n := binary.Varint(second)
	if err != nil || n <= 0 {
		return a, errTrailer
	}
	if a.Foreign, err = c.foreign.Decode(first); err == nil {
		a.Row, err = c.row.Decode(second[n:])
	}
	a.Time, a.First, a.Last = time, flags[0], flags[1]
	return a, err
}

var errTrailer = errors.New("the update is cut short")

// appendTrailer ends a value of two parts with the length of the first, and two flags.
func appendTrailer(dst []byte, first int, a, b bool) []byte {
	word := uint32(first) << 2
	if a {
		word |= 1
	}
	if b {
		word |= 2
	}
	return binary.BigEndian.AppendUint32(dst, word)
}

func cutTrailer(data []byte) (first, second []byte, flags [2]bool, _ error) {
	end := len(data) - 4
	if end < 0 {
		return nil, nil, flags, errTrailer
	}
	word := binary.BigEndian.Uint32(data[end:])
	if int(word>>2) > end {
		return nil, nil, flags, errTrailer
	}
	return data[:word>>2], data[word>>2 : end], [2]bool{word&1 != 0, word&2 != 0}, nil
}

// The layout of a wrapper is that of the user's rows in it, which alone can change.

func (c changeCodec[V]) Layout() schema.Layout { return schema.OfCodec(c.row.Of) }

func (c answerCodec[F, R]) Layout() schema.Layout { return schema.OfCodec(c.row.Of) }
