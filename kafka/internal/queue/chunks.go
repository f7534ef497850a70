package queue

import (
	"encoding/binary"
	"slices"

	"github.com/millrace-streams/millrace/internal/task"
)

// A ChunkKey is the key of a record of a repartition topic. Version 1 had none.
type ChunkKey struct {
	// Generation is that of the group when the sender took its task over.
	Sender, Generation uint64

	// A chunk that is too large for one record is in several parts.
	Part, Parts uint64
}

// ChunkKeyBytes is enough for any.
const ChunkKeyBytes = 32

// Append appends the encoded key.
func (k ChunkKey) Append(dst []byte) []byte {
	for _, n := range [...]uint64{0, k.Sender, k.Generation, k.Part, k.Parts} {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func parseChunkKey(key []byte) (k ChunkKey) {
	var flags uint64 // none is in use
	for _, field := range [...]*uint64{&flags, &k.Sender, &k.Generation, &k.Part, &k.Parts} {
		number, n := binary.Uvarint(key)
		if n <= 0 {
			return ChunkKey{}
		}
		*field, key = number, key[n:]
	}
	return k
}

// A ChunkReader takes whole chunks from the queue of a repartition topic.
//
// Other senders' records can come between the parts of a chunk. It counts as being
// where its first part is, so the reader looks ahead for the rest, and passes over
// them when their turn comes. A position is then all that it needs to go on.
type ChunkReader struct {
	ahead []task.Encoded // taken from the queue, and not yet processed
	Chunk []byte         // that of ahead[0], once it is whole
}

// Load reports whether there is a chunk to process.
func (c *ChunkReader) Load(q *Queue) bool {
	for c.Chunk == nil && c.reaches(q, 0) {
		switch key := parseChunkKey(c.ahead[0].Key); {
		case key.Parts <= 1:
			if c.Chunk = c.ahead[0].Value; c.Chunk == nil {
				c.Chunk = []byte{}
			}
		case key.Part > 0:
			c.Next()
		case !c.join(q, key):
			return false
		}
	}
	return c.Chunk != nil
}

// reaches reports whether there is an i'th record ahead, given all those before it.
func (c *ChunkReader) reaches(q *Queue, i int) bool {
	if i == len(c.ahead) && !q.Empty() {
		c.ahead = append(c.ahead, q.Pop())
	}
	return i < len(c.ahead)
}

// join puts together the chunk of a first part. It returns false if the rest is to come.
func (c *ChunkReader) join(q *Queue, first ChunkKey) bool {
	parts := [][]byte{c.ahead[0].Value}
	for i, want := 1, first; uint64(len(parts)) < first.Parts; i++ {
		if !c.reaches(q, i) {
			return false
		}
		want.Part = uint64(len(parts))
		switch key := parseChunkKey(c.ahead[i].Key); {
		case key == want:
			parts = append(parts, c.ahead[i].Value)
		case key.Sender == first.Sender && key.Generation >= first.Generation:
			// Without transactions a sender can die between parts. Its successor sends it all again.
			c.Next()
			return true
		}
	}
	c.Chunk = slices.Concat(parts...)
	return true
}

// Next moves on from the first record ahead.
func (c *ChunkReader) Next() { c.ahead, c.Chunk = slices.Delete(c.ahead, 0, 1), nil }

// Offset returns that of the first record that has been taken from the queue and not processed, if any.
func (c *ChunkReader) Offset() (int64, bool) {
	if len(c.ahead) == 0 {
		return 0, false
	}
	return c.ahead[0].Offset, true
}
