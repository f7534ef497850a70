package task

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"unsafe"
)

// Meta is all of a record but its key and value. [Buffer.Add] and [HeldCodec]
// copy its fields one by one.
type Meta struct {
	Time int64

	// Watermark is that of the record's own source partition when it was read,
	// or of the operator that made it. Lateness is judged by it, so that it does
	// not depend on how partitions happened to interleave.
	Watermark int64

	Offset int64
	Origin uint32 // 0 for a record that an operator made

	// Deleted marks a tombstone on its way from a source to a table, or a table's
	// change that has no new row. Streams carry none.
	Deleted bool

	Flags Flags

	row uint16 // its index in its source's batch, plus one

	Headers Headers
}

// noRow is the row of a record whose source has left it behind.
const noRow = 0

// Flags say what a record lacks.
type Flags uint8

// The flags. Their numbers are in repartition topics. No record in state has any.
const (
	// NoKey marks a record that has no key. It carries the zero key instead.
	NoKey Flags = 1 << iota

	// Untimed marks a tombstone, on its way to its table, that has no event time of
	// its own. Its Time is only a lower bound, and may be [NoTime].
	Untimed

	// otherKey marks a prepared row that came with another key than the computed one.
	otherKey
)

// An Origin is a source partition.
type Origin struct {
	Topic, Partition string

	// Locate describes the place of an offset. It may be nil.
	Locate func(offset int64) string
}

// OriginID returns the number that stands for a source partition in records.
// It is a hash so that buffered records keep it when partitions come and go.
func OriginID(topic, partition string) uint32 {
	return max(1, crc32.ChecksumIEEE([]byte(topic+"\x00"+partition)))
}

// FindOrigin returns the id that a source partition has in origins, or is to get
// there. That is its [OriginID], unless another partition has taken that, as is
// likely among 100,000 files.
func FindOrigin(origins map[uint32]Origin, topic, partition string) uint32 {
	for id := OriginID(topic, partition); ; id = max(1, id+1) {
		if o, taken := origins[id]; !taken || o.Topic == topic && o.Partition == partition {
			return id
		}
	}
}

// Origin describes the source partition that has an id.
func (t *Task) Origin(id uint32) (Origin, bool) {
	if o, ok := t.Origins[id]; ok || id == 0 || t.Discovered == nil {
		return o, ok
	}
	return t.Discovered(id)
}

// Headers is an immutable list of names and values. It is one word, so that
// records without any pay next to nothing.
type Headers struct{ list *[]Header }

// A Header is one entry of [Headers]. One that is Null has no value, not even an empty one.
type Header struct {
	Name, Value string
	Null        bool
}

// Bytes returns the value, which is nil only if it is null.
func (h Header) Bytes() []byte {
	if h.Null {
		return nil
	}
	return []byte(h.Value)
}

// append writes a null value as the length -1.
func (h Header) append(dst []byte) []byte {
	dst = append(binary.AppendVarint(dst, int64(len(h.Name))), h.Name...)
	if h.Null {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(h.Value))), h.Value...)
}

// HeadersOf returns the Headers of a list, which must not be changed afterwards.
func HeadersOf(list []Header) Headers {
	if len(list) == 0 {
		return Headers{}
	}
	kept := list // Only this copy escapes, so no headers cost no allocation.
	return Headers{&kept}
}

// List returns the entries, which must not be changed.
func (h Headers) List() []Header {
	if h.list == nil {
		return nil
	}
	return *h.list
}

// With returns h with one more entry.
func (h Headers) With(name, value string) Headers { return h.Add(Header{Name: name, Value: value}) }

// Add is [Headers.With] for any entry.
func (h Headers) Add(entry Header) Headers {
	list := append(slices.Clip(h.List()), entry)
	return Headers{&list}
}

func (h Headers) weigh() (bytes int) {
	for _, entry := range h.List() {
		bytes += int(unsafe.Sizeof(entry)) + len(entry.Name) + len(entry.Value)
	}
	return bytes
}

type fields struct {
	rest  []byte
	short bool
}

func (f *fields) number() int64 {
	v, n := binary.Varint(f.rest)
	if n <= 0 {
		f.short = true
		return 0
	}
	f.rest = f.rest[n:]
	return v
}

func (f *fields) headers(count int64) Headers {
	var list []Header
	for ; count > 0 && !f.short; count-- {
		h := Header{Name: f.text(f.number())}
		if size := f.number(); size == -1 {
			h.Null = true
		} else {
			h.Value = f.text(size)
		}
		list = append(list, h)
	}
	return HeadersOf(list)
}

func (f *fields) text(n int64) string {
	if n < 0 || n > int64(len(f.rest)) {
		f.short = true
		return ""
	}
	s := string(f.rest[:n])
	f.rest = f.rest[n:]
	return s
}
