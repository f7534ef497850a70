package backend

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

const (
	logFile   = "log"
	logMagic  = "MRLG"
	logFormat = 1
)

// The operations of a log record.
const (
	opSet byte = iota + 1
	opDelete
	opDeletePrefix
)

// memory only logs writes: the decoded stores above it are the state.
type memory struct {
	buf    buffer // the records since the last snapshot
	chain  chain
	stale  int // how many blobs at the chain's start the next renewal drops
	closed bool
}

// NewMemory returns an Instance of the memory backend that goes on from the blobs of a
// snapshot, whose rows [Replay] gives.
func NewMemory(from []checkpoint.Blob) Instance {
	return &memory{chain: chain{blobs: slices.Clone(from)}, stale: len(from)}
}

// IsLog reports whether the blobs are a memory log, which may be empty.
func IsLog(blobs []checkpoint.Blob) bool { return len(blobs) == 0 || blobs[0].File == logFile }

// Replay writes the records of a memory log, or of a savepoint's store, to a backend.
func Replay(ctx context.Context, log *checkpoint.Log, blobs []checkpoint.Blob, to state.Backend) error {
	for _, b := range blobs {
		if err := log.ReadBlob(ctx, b, func(r io.Reader) error { return replayLog(r, b.Size, to) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) Set(key, value []byte) error { return m.record(opSet, key, value) }

func (m *memory) Delete(key []byte) error { return m.record(opDelete, key, nil) }

func (m *memory) DeletePrefix(prefix []byte) error { return m.record(opDeletePrefix, prefix, nil) }

func (m *memory) record(op byte, key, value []byte) error {
	// Most records have one-byte lengths and fit in the current chunk.
	if size := 3 + len(key) + len(value); len(key)|len(value) < 0x80 && size <= len(m.buf.free) {
		p := m.buf.free
		p[0], p[1], p[2] = op, byte(len(key)), byte(len(value))
		copy(p[3:], key)
		copy(p[3+len(key):], value)
		m.buf.free = p[size:]
		return nil
	}
	if m.closed {
		return errClosed
	}
	if len(m.buf.chunks) == 0 {
		m.buf.write(append([]byte(logMagic), logFormat))
	}
	header := append(make([]byte, 0, 1+2*binary.MaxVarintLen64), op)
	header = binary.AppendUvarint(header, uint64(len(key)))
	header = binary.AppendUvarint(header, uint64(len(value)))
	m.buf.write(header)
	m.buf.write(key)
	m.buf.write(value)
	return nil
}

func (m *memory) Snapshot(renewed bool) (Upload, error) {
	if m.closed {
		return nil, errClosed
	}
	if m.chain.pending.Load() {
		return nil, errUnfinished
	}
	records, kept := m.buf, m.chain.blobs
	m.buf = buffer{chunks: make([]*chunk, 0, len(records.chunks))}
	changed := len(records.chunks) > 0
	if renewed {
		kept = kept[m.stale:]
		m.stale = len(kept)
		if changed {
			m.stale++
		}
	}
	return m.chain.extend(func(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error) {
		if !changed {
			return kept, nil
		}
		defer records.release()
		b, err := log.WriteBlob(ctx, logFile, io.NewSectionReader(&records, 0, records.size()))
		return append(kept, b), err
	}), nil
}

func (m *memory) Close() error {
	m.buf, m.closed = buffer{}, true
	return nil
}

var errMalformed = errors.New("it is not a log of the memory backend")

// replayLog applies the records of a blob of the given size.
func replayLog(blob io.Reader, size int64, to state.Backend) error {
	r := bufio.NewReaderSize(blob, chunkSize)
	var header [len(logMagic) + 1]byte
	if _, err := io.ReadFull(r, header[:]); err != nil || string(header[:len(logMagic)]) != logMagic {
		return errMalformed
	}
	if version := int(header[len(logMagic)]); version > logFormat {
		return &checkpoint.VersionError{Format: "memory log", Found: version, Known: logFormat}
	}
	var row []byte
	for {
		op, err := r.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		keyLen, keyErr := binary.ReadUvarint(r)
		valueLen, valueErr := binary.ReadUvarint(r)
		if keyErr != nil || valueErr != nil || max(keyLen, valueLen) > uint64(size) {
			return fmt.Errorf("%w: a record has a bad length", errMalformed)
		}
		row = slices.Grow(row[:0], int(keyLen+valueLen))[:keyLen+valueLen]
		if _, err := io.ReadFull(r, row); err != nil {
			return fmt.Errorf("%w: %w", errMalformed, err)
		}
		switch key := row[:keyLen:keyLen]; op {
		case opSet:
			err = to.Set(key, row[keyLen:])
		case opDelete:
			err = to.Delete(key)
		case opDeletePrefix:
			err = to.DeletePrefix(key)
		default:
			err = fmt.Errorf("%w: unknown operation %d", errMalformed, op)
		}
		if err != nil {
			return err
		}
	}
}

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
