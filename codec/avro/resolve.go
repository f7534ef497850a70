package avro

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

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
}

func dropLength(record []byte, start int) []byte {
	_, size := binary.Varint(record[start:])
	return slices.Delete(record, start, start+size)
}

func withLength(payload []byte) []byte {
	return append(binary.AppendVarint(nil, int64(len(payload))), payload...)
}

func resolve(client *confluent.Client, written sr.Schema, reader *avro.Schema) (reading, error) {
	p := parser{client: client, seen: map[sr.SchemaReference]bool{}}
	writer, err := p.parse(written)
	if err != nil {
		return reading{}, err
	}
	resolved, err := avro.Resolve(writer, reader)
	if err == nil {
		err = sameUnits(writer.Root().ExpandReferences(), reader.Root().ExpandReferences(), "the value")
	}
	if err != nil {
		return reading{}, fmt.Errorf("it cannot be read as this codec's: %w; give a new field a default and a renamed one an alias, or set Options.Schema to the producer's", err)
	}
	return reading{resolved, writer.Root().Type == "bytes"}, nil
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

// sameUnits compares the logical types of what resolution pairs. Avro's rules
// look only at the type beneath, and would take microseconds for milliseconds.
func sameUnits(writer, reader *avro.SchemaNode, place string) error {
	if len(writer.Branches) > 0 || len(reader.Branches) > 0 {
		for _, w := range branches(writer) {
			candidates := branches(reader)
			i := slices.IndexFunc(candidates, func(r avro.SchemaNode) bool { return r.Type == w.Type && sameName(&w, &r) })
			if i < 0 && w.Type == "int" {
				i = slices.IndexFunc(candidates, func(r avro.SchemaNode) bool { return r.Type == "long" })
			}
			if i < 0 {
				continue
			}
			if err := sameUnits(&w, &candidates[i], place); err != nil {
				return err
			}
		}
		return nil
	}
	switch {
	case writer.LogicalType != "" && reader.LogicalType != "" && writer.LogicalType != reader.LogicalType:
		return fmt.Errorf("%s was written as %s and would be read as %s", place, writer.LogicalType, reader.LogicalType)
	case writer.Items != nil && reader.Items != nil:
		return sameUnits(writer.Items, reader.Items, place)
	case writer.Values != nil && reader.Values != nil:
		return sameUnits(writer.Values, reader.Values, place)
	}
	for _, r := range reader.Fields {
		i := slices.IndexFunc(writer.Fields, func(w avro.SchemaField) bool { return w.Name == r.Name })
		if i < 0 {
			i = slices.IndexFunc(writer.Fields, func(w avro.SchemaField) bool { return slices.Contains(r.Aliases, w.Name) })
		}
		if i < 0 {
			continue
		}
		if err := sameUnits(&writer.Fields[i].Type, &r.Type, "field "+r.Name); err != nil {
			return err
		}
	}
	return nil
}

func branches(node *avro.SchemaNode) []avro.SchemaNode {
	if len(node.Branches) > 0 {
		return node.Branches
	}
	return []avro.SchemaNode{*node}
}

func sameName(writer, reader *avro.SchemaNode) bool {
	matches := func(name string) bool { return unqualified(name) == unqualified(writer.Name) }
	return matches(reader.Name) || slices.ContainsFunc(reader.Aliases, matches)
}

func unqualified(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
