package backend

import (
	"io"
	"sync"
)

const chunkSize = 32 << 10

type chunk [chunkSize]byte

// chunkPool lets one snapshot's chunks serve the next, and lets the garbage
// collector have those that stay unused.
var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

// A buffer is a queue of bytes that grows without copying. It is written
// first and then read.
type buffer struct {
	chunks []*chunk
	free   []byte // the unwritten end of the last chunk
	offset int    // the bytes already read from the first chunk
}

func (b *buffer) write(p []byte) {
	for len(p) > 0 {
		if len(b.free) == 0 {
			c := chunkPool.Get().(*chunk)
			b.chunks, b.free = append(b.chunks, c), c[:]
		}
		n := copy(b.free, p)
		b.free, p = b.free[n:], p[n:]
	}
}

// Read gives each chunk back to the pool as soon as it has been read.
func (b *buffer) Read(p []byte) (int, error) {
	if len(b.chunks) == 0 {
		return 0, io.EOF
	}
	first, end := b.chunks[0], chunkSize
	if len(b.chunks) == 1 {
		end -= len(b.free)
	}
	n := copy(p, first[b.offset:end])
	if b.offset += n; b.offset == end {
		b.chunks[0], b.chunks, b.offset = nil, b.chunks[1:], 0
		chunkPool.Put(first)
	}
	return n, nil
}
