package route

import (
	"bytes"
	"encoding/binary"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A sort key is a point in the order of a scan, as bytes that sort in that order:
// a key and one of these tags. After atRow come the row's bounds or entry, and then
// its partition, since a processor may have written one key in several.
const (
	beforeKey byte = iota
	atRow
	afterKey
)

const partitionBytes = 4

func (s *Store) sortKeyOf(r *wire.Row) []byte {
	sortKey := append(append(make([]byte, 0, len(r.Key)+len(r.Entry)+24), r.Key...), atRow)
	switch s.Kind {
	case queryable.Versioned:
		sortKey = state.AppendTime(sortKey, r.Start)
	case queryable.Window:
		sortKey = state.AppendTime(state.AppendTime(sortKey, r.End), r.Start)
	default:
		sortKey = append(sortKey, r.Entry...)
	}
	return binary.BigEndian.AppendUint32(sortKey, uint32(r.Partition))
}

// sortKeyBefore returns the sort key just before a scan reaches the rows of key.
func sortKeyBefore(key []byte, reverse bool) []byte {
	if reverse {
		return append(bytes.Clone(key), afterKey)
	}
	return append(bytes.Clone(key), beforeKey)
}

// ErrCursor refuses a cursor that does not come from the same scan.
var ErrCursor = wire.Errorf(wire.Invalid, "the cursor is not one of this scan; pass the next of the page before, with the same query")

// resume returns the keys that q has yet to finish, and the Filter of the first,
// which skips most of the rows that it has had.
func (s *Store) resume(q *wire.Request, all queryable.Filter) (span queryable.Span, key []byte, first queryable.Filter, err error) {
	if span, first = q.Span, all; q.After == nil {
		return span, nil, first, nil
	}
	_, rest, err := DecodeKey(s.Key, q.After)
	if key = q.After[:len(q.After)-len(rest)]; err != nil || len(rest) == 0 || !span.Contains(key) {
		return span, nil, first, ErrCursor
	}
	if q.Reverse {
		span.High, span.ExcludeHigh = key, false
	} else {
		span.Low = key
	}
	if rest[0] != atRow || len(rest) <= 1+partitionBytes {
		return span, key, first, nil
	}
	within := rest[1 : len(rest)-partitionBytes]
	switch time, _, err := state.DecodeTime(within); {
	case s.Kind != queryable.Versioned && s.Kind != queryable.Window:
		first.Entry = within
	case err != nil:
		return span, nil, first, ErrCursor
	case q.Reverse:
		first.To = min(first.To, max(first.From, wire.Clamp(time)))
	default:
		first.From = max(first.From, wire.Clamp(time))
	}
	return span, key, first, nil
}

// A cursor is a sort key, and the partitions that a local scan began with. It keeps
// to them even if they move, so that it is whole.
type cursor struct {
	partitions []int
	sortKey    []byte
}

func (c cursor) encode() []byte {
	if c.sortKey == nil {
		return nil
	}
	data := binary.AppendUvarint(nil, uint64(len(c.partitions)))
	for _, p := range c.partitions {
		data = binary.AppendUvarint(data, uint64(p))
	}
	return append(data, c.sortKey...)
}

func decodeCursor(data []byte, partitions int) (c cursor, err error) {
	if data == nil {
		return c, nil
	}
	number := func(limit int) int {
		v, n := binary.Uvarint(data)
		if n <= 0 || v > uint64(limit) {
			err = ErrCursor
			return 0
		}
		data = data[n:]
		return int(v)
	}
	for range number(partitions) {
		c.partitions = append(c.partitions, number(partitions-1))
	}
	c.sortKey = data
	return c, err
}
