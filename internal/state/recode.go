package state

import (
	"encoding/binary"

	"github.com/millrace-streams/millrace/codec"
)

// Recode decodes the value of one of a store's rows and encodes it again, which
// brings it up to date with the store's codec.
func (s *Set) Recode(id uint32, value []byte) (_ []byte, err error) {
	defer Recover(&err)
	return s.byID(id).recode(value), nil
}

func recode[V any](sp *space, c codec.Codec[V], head, data []byte) []byte {
	value, err := c.Append(append([]byte(nil), head...), decodeValue(sp, c, data))
	sp.check(err)
	return value
}

func recodeTimed[V any](sp *space, c codec.Codec[V], value []byte) []byte {
	_, n := binary.Varint(value)
	n = max(n, 0)
	return recode(sp, c, value[:n], value[n:])
}

func (m *Map[K, V]) recode(value []byte) []byte { return recodeTimed(&m.space, m.Codec, value) }

func (s *Segments[K, V]) recode(value []byte) []byte {
	return recodeTimed(&s.space, s.typ.Codec, value)
}

func (q *Queue[S, V]) recode(value []byte) []byte { return recode(&q.space, q.Codec, nil, value) }

func (s *Series[K, S, V]) recode(value []byte) []byte { return recode(&s.space, s.Codec, nil, value) }
