package lsm

import (
	"bytes"
	"encoding/binary"
)

// blockBytes is the most that a block holds, unless it has only one row.
const blockBytes = 4 << 10

// tag is all of a row but its key and value, as a number that is mostly small.
func (r *row) tag() uint64 {
	tag := uint64(len(r.key)-r.group) << 1
	if r.deleted {
		tag |= 1
	}
	return tag
}

// setTag follows the setting of the key.
func (r *row) setTag(tag uint64) { r.group, r.deleted = len(r.key)-int(tag>>1), tag&1 == 1 }

func (r *row) growth() int64 { return 1 - 2*int64(r.tag()&1) }

// A blockBuilder gathers rows in order.
type blockBuilder struct {
	data []byte // the keys and values
	rows []builtRow
}

type builtRow struct {
	start, keyEnd, end int
	tag                uint64
}

// rowOverhead is what a block usually takes for a row, besides its key and value.
const rowOverhead = 4

func (b *blockBuilder) bytes() int { return len(b.data) + rowOverhead*len(b.rows) }

func (b *blockBuilder) add(r *row) {
	start := len(b.data)
	b.data = append(append(b.data, r.key...), r.value...)
	b.rows = append(b.rows, builtRow{start, start + len(r.key), len(b.data), r.tag()})
}

func (b *blockBuilder) key(i int) []byte { return b.data[b.rows[i].start:b.rows[i].keyEnd] }

// finish appends the block to dst, and empties b.
func (b *blockBuilder) finish(dst []byte) []byte {
	shared := sharedPrefix(b.key(0), b.key(len(b.rows)-1))
	dst = append(binary.AppendUvarint(dst, uint64(shared)), b.data[:shared]...)
	dst = binary.LittleEndian.AppendUint16(dst, uint16(len(b.rows)))
	offsets := len(dst)
	dst = append(dst, make([]byte, 2*len(b.rows))...)
	first := len(dst)
	for i, r := range b.rows {
		binary.LittleEndian.PutUint16(dst[offsets+2*i:], uint16(len(dst)-first))
		dst = binary.AppendUvarint(dst, uint64(r.keyEnd-r.start-shared))
		dst = append(binary.AppendUvarint(append(dst, b.data[r.start+shared:r.keyEnd]...), r.tag), b.data[r.keyEnd:r.end]...)
	}
	b.data, b.rows = b.data[:0], b.rows[:0]
	return dst
}

// A block is rows in order, without the prefix that their keys share.
type block struct {
	prefix, offsets, rows []byte
}

func parseBlock(data []byte) (b block) {
	b.prefix, data = cut(data)
	end := 2 + 2*int(binary.LittleEndian.Uint16(data))
	b.offsets, b.rows = data[2:end], data[end:]
	return b
}

// cut splits off the bytes that follow their length.
func cut(data []byte) (head, rest []byte) {
	size, n := uvarint(data)
	return data[n : n+size], data[n+size:]
}

func uvarint(data []byte) (v, n int) {
	if data[0] < 0x80 {
		return int(data[0]), 1
	}
	long, n := binary.Uvarint(data)
	return int(long), n
}

func (b *block) len() int { return len(b.offsets) / 2 }

func (b *block) offset(i int) int { return int(binary.LittleEndian.Uint16(b.offsets[2*i:])) }

// search returns the first row from key on, and whether it has that key.
func (b *block) search(key []byte) (i int, found bool) {
	if !bytes.HasPrefix(key, b.prefix) {
		if bytes.Compare(key, b.prefix) > 0 {
			return b.len(), false
		}
		return 0, false
	}
	key = key[len(b.prefix):]
	for end := b.len(); i < end; {
		middle := (i + end) / 2
		suffix, _ := cut(b.rows[b.offset(middle):])
		switch c := bytes.Compare(suffix, key); {
		case c == 0:
			return middle, true
		case c < 0:
			i = middle + 1
		default:
			end = middle
		}
	}
	return i, false
}

// at returns the parts of row i.
func (b *block) at(i int) (suffix []byte, tag uint64, value []byte) {
	data := b.rows
	if i+1 < b.len() {
		data = data[:b.offset(i+1)]
	}
	suffix, data = cut(data[b.offset(i):])
	t, n := uvarint(data)
	return suffix, uint64(t), data[n:]
}

// decode builds the key of row i in the memory of r's last.
func (b *block) decode(i int, r *row) {
	suffix, tag, value := b.at(i)
	r.key, r.value = append(append(r.key[:0], b.prefix...), suffix...), value
	r.setTag(tag)
}
