package state

import "encoding/binary"

// Group returns the length of the start of a row's key by which a [Disk] is asked for it.
func (s *Set) Group(key []byte) int {
	id, n := binary.Uvarint(key)
	for i := range s.infos {
		if uint64(s.infos[i].ID) == id {
			return n + s.stores[i].group(key[n:])
		}
	}
	return len(key)
}

func (*Map) group(key []byte) int      { return len(key) }
func (*Segments) group(key []byte) int { return len(key) }
func (*Queue[V]) group([]byte) int     { return 0 }

// The group of a Series is the user's key.
func (s *Series[V]) group(key []byte) int {
	if s.Order.Key == nil {
		var numbers [16]byte
		return max(len(key)-len(s.Order.append(numbers[:0], SortKey{})), 0)
	}
	// A key that does not decode fails when it is read.
	rest, _ := s.keys.key.Decode(key, s.keys.key.New())
	return len(key) - len(rest)
}

func (*Series[V]) scansGroups() {}
