package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sort"
	"sync/atomic"
	"unsafe"
)

// Format is the version of a run's layout.
const Format = 1

const (
	runMagic    = "MRRN"
	footerBytes = 8 + len(runMagic) + 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged says that a file is not as it was written.
var ErrDamaged = errors.New("a file is damaged")

// A FormatError is the version of a run from a later release.
type FormatError int

func (e FormatError) Error() string { return fmt.Sprintf("a file has the unknown version %d", int(e)) }

// A run is a file of rows in order. Its blocks are in partitions, each of which has a
// page that indexes them and a filter of their groups.
type run struct {
	SizedFile
	summary
	counters *Counters
	refs     atomic.Int32

	residentBytes, indexBytes, filterBytes int

	// The DB's lock guards these.
	merging bool
	recent  int     // the partition of the last lookup
	cursor  *cursor // see DB.cursorOf
}

// A summary is the part of a run that is always in memory.
type summary struct {
	partitions  []partition
	dropped     prefixSet // hides the rows of older runs
	hiddenBytes int64     // about how much that is
	rows        int64
	growth      int64 // the writes that led to it, less the deletions
}

type partition struct {
	last          []byte // its last key
	index, filter page
}

type page struct {
	extent
	pinned []byte // see DB.pin
}

// An extent is where a page or a block lies, with its checksum.
type extent struct {
	offset int64
	size   int
}

func (e extent) append(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(e.offset)), uint64(e.size))
}

func parseExtent(data []byte) (_ extent, rest []byte) {
	offset, n := binary.Uvarint(data)
	size, m := uvarint(data[n:])
	return extent{int64(offset), size}, data[n+m:]
}

func (s *summary) appendSummary(dst []byte) []byte {
	for _, n := range [...]int64{s.rows, s.growth, s.hiddenBytes, int64(len(s.dropped))} {
		dst = binary.AppendVarint(dst, n)
	}
	for _, prefix := range s.dropped {
		dst = append(binary.AppendUvarint(dst, uint64(len(prefix))), prefix...)
	}
	for _, p := range s.partitions {
		dst = append(binary.AppendUvarint(dst, uint64(len(p.last))), p.last...)
		dst = p.filter.append(p.index.append(dst))
	}
	return dst
}

func (s *summary) parse(data []byte) {
	var prefixes int64
	for _, field := range [...]*int64{&s.rows, &s.growth, &s.hiddenBytes, &prefixes} {
		var n int
		*field, n = binary.Varint(data)
		data = data[n:]
	}
	s.dropped = make(prefixSet, prefixes)
	for i := range s.dropped {
		s.dropped[i], data = cut(data)
	}
	for len(data) > 0 {
		var p partition
		p.last, data = cut(data)
		p.index.extent, data = parseExtent(data)
		p.filter.extent, data = parseExtent(data)
		s.partitions = append(s.partitions, p)
	}
}

// openRun returns a run with one reference. If it fails, it closes the file.
func openRun(f SizedFile, counters *Counters) (*run, error) {
	r := &run{SizedFile: f, counters: counters}
	data, err := r.readSummary()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	r.parse(data)
	r.residentBytes = len(data) + cap(r.partitions)*int(unsafe.Sizeof(partition{})) + 2*blockBytes
	for _, p := range r.partitions {
		r.indexBytes, r.filterBytes = r.indexBytes+p.index.size, r.filterBytes+p.filter.size
	}
	r.refs.Store(1)
	counters.DiskBytes.Add(f.Size)
	return r, nil
}

func (r *run) readSummary() ([]byte, error) {
	var footer [footerBytes]byte
	end := r.Size - int64(footerBytes)
	if err := r.read(footer[:], max(end, 0)); err != nil {
		return nil, err
	}
	size, version := binary.LittleEndian.Uint64(footer[:]), footer[footerBytes-1]
	switch {
	case string(footer[8:footerBytes-1]) != runMagic:
	case version != Format:
		return nil, FormatError(version)
	case size >= crc32.Size && size <= uint64(end):
		return r.readPage(extent{end - int64(size), int(size)})
	}
	return nil, fmt.Errorf("%w: it has no footer", ErrDamaged)
}

func (r *run) read(p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	if r.counters.Read.Add(int64(n)); n == len(p) {
		return nil
	} else if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: it ends at byte %d", ErrDamaged, offset+int64(n))
	}
	return err
}

func (r *run) readPage(at extent) ([]byte, error) {
	data := make([]byte, at.size)
	if err := r.read(data, at.offset); err != nil {
		return nil, err
	}
	return verify(data, at)
}

// verify returns a page without its checksum.
func verify(data []byte, at extent) ([]byte, error) {
	content := data[:len(data)-crc32.Size]
	if crc32.Checksum(content, castagnoli) != binary.LittleEndian.Uint32(data[len(content):]) {
		return nil, fmt.Errorf("%w: the %d bytes at %d fail their checksum", ErrDamaged, at.size, at.offset)
	}
	return content, nil
}

// partitionOf returns the first partition with a key from key on, or one past the last.
// It tries a guess first, which is mostly right for keys that come in order.
func (r *run) partitionOf(key []byte, guess int) int {
	reaches := func(p int) bool { return p >= len(r.partitions) || bytes.Compare(r.partitions[p].last, key) >= 0 }
	switch {
	case !reaches(guess):
		if reaches(guess + 1) {
			return guess + 1
		}
	case guess == 0 || !reaches(guess-1):
		return guess
	}
	return sort.Search(len(r.partitions), reaches)
}

// everything is the line of a filter that is not in memory, and nothing that of no partition.
var everything, nothing = (*line)(bytes.Repeat([]byte{0xff}, lineBytes)), new(line)

// lineOf returns the line of the filter that says whether the run may have a group, whose hash is h.
func (r *run) lineOf(group []byte, h uint64) *line {
	if r.recent = r.partitionOf(group, r.recent); r.recent == len(r.partitions) {
		return nothing
	}
	if f := filter(r.partitions[r.recent].filter.pinned); f != nil {
		return f.line(h)
	}
	return everything
}

// acquire keeps the files of runs until they are released.
func acquire(runs []*run) []*run {
	for _, r := range runs {
		r.refs.Add(1)
	}
	return runs
}

func release(runs []*run) {
	for _, r := range runs {
		if r.refs.Add(-1) == 0 {
			r.counters.DiskBytes.Add(-r.Size)
			_ = r.Close() // A file that is left goes with its directory.
		}
	}
}
