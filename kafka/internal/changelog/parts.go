package changelog

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A value that is too large for a record of a compacted topic is written as parts,
// and then a head, all in one transaction. The head has the value's own key, so a
// later value of any size replaces it. Each part has a key of its own, which the
// same part of a later value replaces.

const (
	partHeader = "millrace.part"  // has no value
	headHeader = "millrace.parts" // has the checksum of the whole

	partKeyPrefix = "\xffmillrace.part"

	// partOverhead is enough for the key and headers of a part, or the headers of a head.
	partOverhead = 128
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A KeyDigest stands for a key in the keys of its parts.
type KeyDigest [16]byte

// DigestOf returns the digest of a record's key.
func DigestOf(key []byte) KeyDigest {
	sum := sha256.Sum256(key)
	return KeyDigest(sum[:])
}

func (d KeyDigest) partKey(index int) []byte {
	return binary.BigEndian.AppendUint32(slices.Concat([]byte(partKeyPrefix), d[:]), uint32(index))
}

// PartHeaders are those of every part.
var PartHeaders = []kgo.RecordHeader{{Key: partHeader}}

// SplitValue calls write with each part of a value, for a topic whose records take so
// many bytes. It returns their number, and the header of the head.
func SplitValue(d KeyDigest, value []byte, limit int, write func(key, part []byte)) (parts int, head kgo.RecordHeader) {
	for part := range slices.Chunk(value, max(limit-partOverhead, partOverhead)) {
		write(d.partKey(parts), part)
		parts++
	}
	return parts, kgo.RecordHeader{Key: headHeader, Value: binary.BigEndian.AppendUint32(nil, crc32.Checksum(value, castagnoli))}
}

// An Assembler puts the values of one partition together again.
//
// Compaction may take a value's parts from under a reader and leave it the head. It
// does so only for a value that has been replaced, so the reader need only go on.
type Assembler struct {
	unfinished map[KeyDigest]*assembly
}

// An assembly is a value whose head has yet to come, or has come without all its parts.
type assembly struct {
	from   int64 // the offset of its first record
	value  []byte
	broken bool
}

// Take returns the value of a record, and false if that is a part, or a head that lacks one.
func (a *Assembler) Take(r *kgo.Record) (value []byte, whole bool) {
	for _, h := range r.Headers {
		switch h.Key {
		case partHeader:
			a.takePart(r)
			return nil, false
		case headHeader:
			return a.takeHead(r, h.Value)
		}
	}
	if len(a.unfinished) > 0 {
		delete(a.unfinished, DigestOf(r.Key))
	}
	return r.Value, true
}

func (a *Assembler) takePart(r *kgo.Record) {
	if r.Value == nil || len(r.Key) != len(partKeyPrefix)+len(KeyDigest{})+4 {
		return
	}
	rest := r.Key[len(partKeyPrefix):]
	d := KeyDigest(rest)
	if binary.BigEndian.Uint32(rest[len(d):]) == 0 {
		a.begin(d, r.Offset)
	}
	if v := a.unfinished[d]; v != nil && !v.broken {
		v.value = append(v.value, r.Value...)
	}
}

func (a *Assembler) begin(d KeyDigest, offset int64) *assembly {
	if a.unfinished == nil {
		a.unfinished = map[KeyDigest]*assembly{}
	}
	a.unfinished[d] = &assembly{from: offset}
	return a.unfinished[d]
}

func (a *Assembler) takeHead(r *kgo.Record, checksum []byte) (value []byte, whole bool) {
	d := DigestOf(r.Key)
	if v := a.unfinished[d]; v != nil && v.value != nil && len(checksum) == 4 && binary.BigEndian.Uint32(checksum) == crc32.Checksum(v.value, castagnoli) {
		delete(a.unfinished, d)
		return v.value, true
	}
	a.begin(d, r.Offset).broken = true
	return nil, false
}

// Broken returns the offset of a head that lacks a part and has not been replaced, if any.
func (a *Assembler) Broken() (offset int64, ok bool) {
	for _, v := range a.unfinished {
		if v.broken {
			return v.from, true
		}
	}
	return 0, false
}

// ResumeAt returns the offset from which a reader that is at next must read again
// to hold what the assembler does.
func (a *Assembler) ResumeAt(next int64) int64 {
	for _, v := range a.unfinished {
		next = min(next, v.from)
	}
	return next
}
