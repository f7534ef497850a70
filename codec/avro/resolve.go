package avro

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec/internal/confluent"
)

// A reading converts the payloads of one schema to the codec's own.
type reading struct {
	schema *avro.Schema

	// raw is for a schema that is just "bytes". In a registry's framing, those go
	// without their length.
	raw bool

	nulls *nullScanner // nil if the Go type can hold every null
}

func dropLength(record []byte, start int) []byte {
	_, size := binary.Varint(record[start:])
	return slices.Delete(record, start, start+size)
}

func withLength(payload []byte) []byte {
	return append(binary.AppendVarint(nil, int64(len(payload))), payload...)
}

// A target is what a codec reads records as.
type target struct {
	schema *avro.Schema
	typ    reflect.Type
	given  bool // the schema is the user's, and not derived
}

// resolve returns the reading of a schema from the registry.
func (t target) resolve(client *confluent.Client, written sr.Schema) (reading, error) {
	p := parser{client: client, seen: map[sr.SchemaReference]bool{}}
	writer, err := p.parse(written)
	if err != nil {
		return reading{}, err
	}
	r, err := t.adapt(writer)
	if err != nil {
		return r, err
	}
	if r.schema, err = avro.Resolve(writer, r.schema); err != nil {
		return r, fmt.Errorf("it cannot be read as this codec's: %w; give a new field a default and a renamed one an alias, or set Options.Schema to the producer's", err)
	}
	return r, nil
}

// adapt returns the target's schema, changed to give each value of a writer its
// meaning. Avro's rules look only at the types beneath the logical ones, so they
// would take microseconds for milliseconds.
func (t target) adapt(writer *avro.Schema) (reading, error) {
	p := newPairing(treeOf(writer), treeOf(t.schema))
	if err := p.pair(p.writer.root, p.reader.root, place{name: "the value", typ: t.typ, given: t.given}); err != nil {
		return reading{}, err
	}
	r := reading{schema: t.schema, raw: p.writer.root.Type == "bytes", nulls: newNullScanner(p.writer, p.notNull)}
	var err error
	if p.apply() {
		r.schema, err = p.reader.root.Schema()
	}
	return r, err
}

const maxReferences = 1000

// A parser parses a schema after those that it refers to.
type parser struct {
	client *confluent.Client
	seen   map[sr.SchemaReference]bool
	types  avro.SchemaCache
}

func (p *parser) parse(schema sr.Schema) (*avro.Schema, error) {
	for _, ref := range schema.References {
		if ref.Name = ""; p.seen[ref] {
			continue
		}
		if p.seen[ref] = true; len(p.seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than the limit of %d schemas", maxReferences)
		}
		referred, err := p.client.Version(ref.Subject, ref.Version)
		if err == nil {
			_, err = p.parse(referred.Schema)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.types.Parse(schema.Schema)
}
