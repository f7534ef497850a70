package lsm

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// maxPartitionGroups keeps a filter to about 10 KiB.
const maxPartitionGroups = 8 << 10

// A writer writes a run from rows in order. It makes no file for a run that would say nothing.
type writer struct {
	summary
	create      func() (File, error)
	bufferBytes int
	blockBytes  int

	file    File
	written int64
	buffer  []byte
	err     error

	data, index blockBuilder
	last        []byte   // the key that ended the last block
	hashes      []uint64 // of the partition's groups
}

func (w *writer) add(r *row) {
	h := hashOf(r.key[:r.group])
	limit := w.blockBytes
	if len(w.hashes) > 0 && h == w.hashes[len(w.hashes)-1] {
		limit = blockBytes // A group that is in one block takes one read.
	}
	if len(w.data.rows) > 0 && w.data.bytes()+len(r.key)+len(r.value) > limit-rowOverhead {
		if w.endBlock(); w.index.bytes() >= blockBytes || len(w.hashes) >= maxPartitionGroups {
			w.endPartition()
		}
	}
	if len(w.hashes) == 0 || h != w.hashes[len(w.hashes)-1] {
		w.hashes = append(w.hashes, h)
	}
	w.data.add(r)
	w.rows++
}

// endBlock indexes the block by as little of its first key as is above the last block.
func (w *writer) endBlock() {
	first := w.data.key(0)
	separator := first[:min(sharedPrefix(w.last, first)+1, len(first))]
	w.last = append(w.last[:0], w.data.key(len(w.data.rows)-1)...)
	at := w.page(w.data.finish) // That leaves the builder's bytes as they are.
	var value [2 * binary.MaxVarintLen64]byte
	w.index.add(&row{key: separator, group: len(separator), value: at.append(value[:0])})
}

func (w *writer) endPartition() {
	p := partition{last: bytes.Clone(w.last)}
	p.index.extent = w.page(w.index.finish)
	p.filter.extent = w.page(func(dst []byte) []byte {
		start := len(dst)
		dst = append(dst, make([]byte, filterBytes(len(w.hashes)))...)
		for _, h := range w.hashes {
			filter(dst[start:]).line(h).add(h)
		}
		return dst
	})
	w.partitions, w.hashes = append(w.partitions, p), w.hashes[:0]
}

// page writes what content appends, and its checksum.
func (w *writer) page(content func([]byte) []byte) extent {
	start := len(w.buffer)
	w.buffer = content(w.buffer)
	w.buffer = binary.LittleEndian.AppendUint32(w.buffer, crc32.Checksum(w.buffer[start:], castagnoli))
	at := extent{w.written + int64(start), len(w.buffer) - start}
	if len(w.buffer) >= w.bufferBytes {
		w.flush()
	}
	return at
}

func (w *writer) flush() {
	if w.file == nil && w.err == nil {
		w.file, w.err = w.create()
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.buffer)
	}
	w.written += int64(len(w.buffer))
	w.buffer = w.buffer[:0]
}

func (w *writer) finish() (SizedFile, error) {
	if w.rows > 0 {
		w.endBlock()
		w.endPartition()
	} else if len(w.dropped) == 0 {
		return SizedFile{}, nil
	}
	at := w.page(w.appendSummary)
	w.buffer = append(append(binary.LittleEndian.AppendUint64(w.buffer, uint64(at.size)), runMagic...), Format)
	if w.flush(); w.err == nil {
		return SizedFile{w.file, w.written}, nil
	}
	if w.file != nil {
		_ = w.file.Close()
	}
	return SizedFile{}, w.err
}
