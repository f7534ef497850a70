package kafka

import (
	"encoding/binary"
	"slices"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A chunkKey is the key of a record of a repartition topic. Version 1 had none.
type chunkKey struct {
	// lazy says that only the wall clock has moved the sender, so the receiver need
	// not hurry to commit either.
	lazy bool

	// generation is that of the group when the sender took its task over.
	sender, generation uint64

	// A chunk that is too large for one record is in several parts.
	part, parts uint64
}

// chunkKeyBytes is enough for any.
const chunkKeyBytes = 32

func (k chunkKey) append(dst []byte) []byte {
	var flags uint64
	if k.lazy {
		flags = 1
	}
	for _, n := range [...]uint64{flags, k.sender, k.generation, k.part, k.parts} {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func parseChunkKey(key []byte) (k chunkKey) {
	var flags uint64
	for _, field := range [...]*uint64{&flags, &k.sender, &k.generation, &k.part, &k.parts} {
		number, n := binary.Uvarint(key)
		if n <= 0 {
			return chunkKey{}
		}
		*field, key = number, key[n:]
	}
	k.lazy = flags&1 != 0
	return k
}

// sendChunk writes a chunk in as many parts of a size as it takes.
func (t *stageTask) sendChunk(to admin.TopicPartition, chunk []byte, size int, lazy bool) {
	key := chunkKey{lazy: lazy, sender: uint64(t.r.Partition), generation: t.generation, parts: uint64((len(chunk) + size - 1) / size)}
	var scratch [chunkKeyBytes]byte
	for part := range slices.Chunk(chunk, size) {
		t.pool.Send(t.r.s.ctx, t.pool.Record(to, key.append(scratch[:0]), part, t.r.now))
		key.part++
	}
}

// A chunkReader takes whole chunks from the queue of a repartition topic.
//
// Other senders' records can come between the parts of a chunk. It counts as being
// where its first part is, so the reader looks ahead for the rest, and passes over
// them when their turn comes. A position is then all that it needs to go on.
type chunkReader struct {
	ahead []task.Encoded // taken from the queue, and not yet processed
	chunk []byte         // that of ahead[0], once it is whole
	lazy  bool           // of the last chunk
}

// load reports whether there is a chunk to process.
func (c *chunkReader) load(q *queue) bool {
	for c.chunk == nil && c.reaches(q, 0) {
		key := parseChunkKey(c.ahead[0].Key)
		switch c.lazy = key.lazy; {
		case key.parts <= 1:
			if c.chunk = c.ahead[0].Value; c.chunk == nil {
				c.chunk = []byte{}
			}
		case key.part > 0:
			c.next()
		case !c.join(q, key):
			return false
		}
	}
	return c.chunk != nil
}

// reaches reports whether there is an i'th record ahead, given all those before it.
func (c *chunkReader) reaches(q *queue, i int) bool {
	if i == len(c.ahead) && !q.empty() {
		c.ahead = append(c.ahead, q.pop())
	}
	return i < len(c.ahead)
}

// join puts together the chunk of a first part. It returns false if the rest is to come.
func (c *chunkReader) join(q *queue, first chunkKey) bool {
	parts := [][]byte{c.ahead[0].Value}
	for i, want := 1, first; uint64(len(parts)) < first.parts; i++ {
		if !c.reaches(q, i) {
			return false
		}
		want.part = uint64(len(parts))
		switch key := parseChunkKey(c.ahead[i].Key); {
		case key == want:
			parts = append(parts, c.ahead[i].Value)
		case key.sender == first.sender && key.generation >= first.generation:
			// Without transactions a sender can die between parts. Its successor sends it all again.
			c.next()
			return true
		}
	}
	c.chunk = slices.Concat(parts...)
	return true
}

// next moves on from the first record ahead.
func (c *chunkReader) next() { c.ahead, c.chunk = slices.Delete(c.ahead, 0, 1), nil }
