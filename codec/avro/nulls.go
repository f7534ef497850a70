package avro

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/avro"
)

// A nullScanner goes through a payload for a null that the Go type cannot hold.
// The library decodes one as zero, and has no hook in a union.
type nullScanner struct {
	kind  wireKind
	size  int            // of a fixedSize
	parts []*nullScanner // fields, branches, or the parts of an item
	null  error          // what it is to find this value
}

type wireKind uint8

const (
	fixedSize wireKind = iota
	varint
	sized
	sequence
	union
	blocks
)

var (
	wireSizes = map[string]int{"boolean": 1, "float": 4, "double": 8}
	wireKinds = map[string]wireKind{
		"int": varint, "long": varint, "enum": varint, "string": sized, "bytes": sized,
		"record": sequence, "error": sequence, "union": union, "array": blocks, "map": blocks,
	}
)

// newNullScanner returns nil if there is nothing to look for.
func newNullScanner(writer tree, places map[*avro.SchemaNode]string) *nullScanner {
	if len(places) == 0 {
		return nil
	}
	made := map[*avro.SchemaNode]*nullScanner{}
	var compile func(*avro.SchemaNode) *nullScanner
	compile = func(node *avro.SchemaNode) *nullScanner {
		if node = writer.definition(node); made[node] != nil {
			return made[node]
		}
		s := &nullScanner{kind: wireKinds[node.Type], size: node.Size + wireSizes[node.Type]}
		made[node] = s
		if place, ok := places[node]; ok {
			s.null = fmt.Errorf("%s is null; make it a pointer", place)
		}
		if node.Type == "map" {
			s.parts = append(s.parts, &nullScanner{kind: sized})
		}
		for _, child := range children(node) {
			s.parts = append(s.parts, compile(child))
		}
		return s
	}
	return compile(writer.root)
}

var errDamaged = errors.New("the payload does not fit its schema; check its producer")

// scan returns what follows the value. The library has accepted the payload, which
// bounds its depth and its counts, apart from blocks that it skipped by their size.
func (s *nullScanner) scan(data []byte) ([]byte, error) {
	switch s.kind {
	case fixedSize:
		if s.null != nil {
			return nil, s.null
		}
		return skip(data, int64(s.size))
	case sequence:
		return s.scanParts(data)
	case blocks:
		return s.scanBlocks(data)
	}
	n, data, err := readVarint(data)
	switch {
	case err != nil || s.kind == varint:
		return data, err
	case s.kind == sized:
		return skip(data, n)
	case n < 0 || n >= int64(len(s.parts)):
		return nil, errDamaged
	}
	return s.parts[n].scan(data)
}

func (s *nullScanner) scanParts(data []byte) (_ []byte, err error) {
	for _, part := range s.parts {
		if data, err = part.scan(data); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (s *nullScanner) scanBlocks(data []byte) (_ []byte, err error) {
	for {
		var count int64
		if count, data, err = readVarint(data); count == 0 {
			return data, err
		}
		if count < 0 { // the block's size follows
			count = -count
			_, data, err = readVarint(data)
		}
		for before := -1; err == nil && count > 0 && len(data) != before; count-- {
			before = len(data) // if an item takes no bytes, so do the rest
			data, err = s.scanParts(data)
		}
		if err != nil {
			return nil, err
		}
	}
}

func readVarint(data []byte) (n int64, rest []byte, err error) {
	n, size := binary.Varint(data)
	if size <= 0 {
		return 0, nil, errDamaged
	}
	return n, data[size:], nil
}

func skip(data []byte, n int64) ([]byte, error) {
	if n < 0 || n > int64(len(data)) {
		return nil, errDamaged
	}
	return data[n:], nil
}
