package state

import "encoding/binary"

// Recode decodes the value of one of a store's rows and encodes it again, which
// brings it up to date with the store's codec.
func (s *Set) Recode(id uint32, value []byte) (_ []byte, err error) {
	defer Recover(&err)
	return s.byID(id).recode(value), nil
}

func (t *mapType) recodeIn(sp *space, value []byte) []byte {
	v := t.value.New()
	value, err := t.Codec.Append(binary.AppendVarint(nil, sp.decodeRow(t.Codec, value, v)), v)
	sp.check(err)
	return value
}

func (t *sortedType[V]) recodeIn(sp *space, value []byte) []byte {
	value, err := t.Codec.Append(nil, t.decode(sp, value))
	sp.check(err)
	return value
}

func (m *Map) recode(value []byte) []byte       { return m.recodeIn(&m.space, value) }
func (s *Segments) recode(value []byte) []byte  { return s.typ.recodeIn(&s.space, value) }
func (q *Queue[V]) recode(value []byte) []byte  { return q.recodeIn(&q.space, value) }
func (s *Series[V]) recode(value []byte) []byte { return s.recodeIn(&s.space, value) }
