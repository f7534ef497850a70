// Package queue holds fetched records until their task takes them, and joins the chunks
// of a shuffle that were sent in parts. It has no I/O and no clock.
package queue

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
)

// A Queue holds the records of a partition between their fetch and their turn. It
// packs them, since the client's form takes several times the room of a small one.
type Queue struct {
	blocks [][]byte // oldest first, none empty
	bytes  int

	// A record's offset and time are relative to those of the one before it.
	pushed, popped struct{ offset, time int64 }
}

// Empty reports whether the queue has no record.
func (q *Queue) Empty() bool { return len(q.blocks) == 0 }

// Bytes returns the room that its records take.
func (q *Queue) Bytes() int { return q.bytes }

// Push leaves out the markers of transactions.
func (q *Queue) Push(records []*kgo.Record) {
	const usualHead = 7 // bytes of numbers
	size := 0
	for _, r := range records {
		size += usualHead + len(r.Key) + len(r.Value)
	}
	block := make([]byte, 0, size)
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		time := r.Timestamp.UnixMilli()
		block = binary.AppendVarint(binary.AppendVarint(block, r.Offset-q.pushed.offset), time-q.pushed.time)
		q.pushed.offset, q.pushed.time = r.Offset, time
		block = binary.AppendVarint(appendField(appendField(block, r.Key), r.Value), int64(len(r.Headers)))
		for _, h := range r.Headers {
			block = appendField(appendField(block, []byte(h.Key)), h.Value)
		}
	}
	if len(block) > 0 {
		q.blocks, q.bytes = append(q.blocks, block), q.bytes+len(block)
	}
}

// Next returns the offset of the oldest record, which there must be.
func (q *Queue) Next() int64 {
	delta, _ := cutNumber(q.blocks[0])
	return q.popped.offset + delta
}

// NextKey returns the key of the oldest record, which there must be.
func (q *Queue) NextKey() []byte {
	_, rest := cutNumber(q.blocks[0])
	_, rest = cutNumber(rest)
	key, _ := cutField(rest)
	return key
}

// Pop removes the oldest record, whose bytes stay valid.
func (q *Queue) Pop() (e task.Encoded) {
	offset, rest := cutNumber(q.blocks[0])
	time, rest := cutNumber(rest)
	q.popped.offset += offset
	q.popped.time += time
	if e.Offset, e.Time = q.popped.offset, q.popped.time; e.Time == -1 {
		e.Time = task.NoTime
	}
	e.Key, rest = cutField(rest)
	e.Value, rest = cutField(rest)
	count, rest := cutNumber(rest)
	if count > 0 {
		headers := make([]task.Header, count)
		for i := range headers {
			name, after := cutField(rest)
			value, after := cutField(after)
			headers[i], rest = task.Header{Name: string(name), Value: string(value), Null: value == nil}, after
		}
		e.Headers = task.HeadersOf(headers)
	}
	q.bytes -= len(q.blocks[0]) - len(rest)
	if q.blocks[0] = rest; len(rest) == 0 {
		q.blocks = slices.Delete(q.blocks, 0, 1)
	}
	return e
}

// appendField keeps nil and empty apart.
func appendField(block, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(block, -1)
	}
	return append(binary.AppendVarint(block, int64(len(field))), field...)
}

func cutField(block []byte) (field, rest []byte) {
	size, rest := cutNumber(block)
	if size < 0 {
		return nil, rest
	}
	return rest[:size:size], rest[size:]
}

func cutNumber(block []byte) (number int64, rest []byte) {
	number, n := binary.Varint(block)
	return number, block[n:]
}
