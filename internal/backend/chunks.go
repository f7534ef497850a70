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

// A buffer is a run of bytes that grows without copying.
type buffer struct {
	chunks []*chunk
	free   []byte // the unwritten end of the last chunk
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

func (b *buffer) size() int64 { return int64(len(b.chunks))*chunkSize - int64(len(b.free)) }

func (b *buffer) ReadAt(p []byte, offset int64) (n int, err error) {
	if rest := max(b.size()-offset, 0); int64(len(p)) > rest {
		p, err = p[:rest], io.EOF
	}
	for n < len(p) {
		at := offset + int64(n)
		n += copy(p[n:], b.chunks[at/chunkSize][at%chunkSize:])
	}
	return n, err
}

func (b *buffer) release() {
	for _, c := range b.chunks {
		chunkPool.Put(c)
	}
	*b = buffer{}
}
