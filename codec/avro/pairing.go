package avro

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/millrace-streams/millrace/internal/cell"
)

// A pairing walks a writer's schema, a reader's and the Go type together, as
// resolution will, and notes what the reader's has to become.
type pairing struct {
	writer, reader tree
	seen           map[recordPair]bool

	leaves   map[*avro.SchemaNode]leaf   // what each of the reader's is to be
	nullable map[*avro.SchemaNode]bool   // the reader's nodes that need a null branch
	notNull  map[*avro.SchemaNode]string // the places of the writer's nulls that Go cannot hold
}

type recordPair struct {
	writer, reader *avro.SchemaNode
	typ            reflect.Type
}

// A place is where a value goes.
type place struct {
	name     string
	typ      reflect.Type
	given    bool // the reader's schema is the user's
	tagged   bool // the field's tag gives a logical type
	omitZero bool // zero is written as null
}

func newPairing(writer, reader tree) *pairing {
	return &pairing{
		writer: writer, reader: reader, seen: map[recordPair]bool{},
		leaves: map[*avro.SchemaNode]leaf{}, nullable: map[*avro.SchemaNode]bool{}, notNull: map[*avro.SchemaNode]string{},
	}
}

func (p *pairing) pair(writer, reader *avro.SchemaNode, at place) error {
	for _, w := range branches(writer) {
		if isNull(w) {
			p.pairNull(w, reader, at)
		} else if r := p.match(p.writer.definition(w), reader); r != nil {
			if err := p.pairValue(p.writer.definition(w), r, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// pairNull makes a null that Go cannot hold the fault of the records that have
// one, and not of every record of the schema.
func (p *pairing) pairNull(null, reader *avro.SchemaNode, at place) {
	if !slices.ContainsFunc(branches(reader), isNull) {
		p.nullable[reader] = true
	}
	switch at.typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		if reader != p.reader.root || !p.nullable[reader] {
			return
		}
	default:
		if at.omitZero || isNull(reader) {
			return
		}
	}
	p.notNull[null] = at.name
}

// match returns the branch of reader that a value goes to, or nil.
func (p *pairing) match(w, reader *avro.SchemaNode) *avro.SchemaNode {
	candidates := valueBranches(reader)
	if len(candidates) == 1 {
		return candidates[0]
	}
	for _, typ := range append([]string{w.Type}, promotions[w.Type]...) {
		for _, candidate := range candidates {
			if r := p.reader.definition(candidate); r.Type == typ && (!isNamed(r) || sameName(w, r)) {
				return candidate
			}
		}
	}
	return nil
}

var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

func (p *pairing) pairValue(w, reader *avro.SchemaNode, at place) error {
	r := p.reader.definition(reader)
	at.typ = pointee(at.typ)
	switch {
	case isRecord(w) && isRecord(r):
		return p.pairRecord(w, r, at)
	case w.Items != nil && r.Items != nil:
		return p.pair(w.Items, r.Items, at.element())
	case w.Values != nil && r.Values != nil:
		return p.pair(w.Values, r.Values, at.element())
	case len(children(w)) > 0 || len(children(r)) > 0:
		return nil // resolution refuses it
	}
	read, err := readAs(leafOf(w), leafOf(r), at)
	if err != nil {
		return fmt.Errorf("%s %w", at.name, err)
	}
	if read == declared(r) || read == leafOf(r) && meaningOf(at.typ, read) == "" {
		reader, read = r, declared(r)
	}
	if other, ok := p.leaves[reader]; ok && other != read {
		return fmt.Errorf("%s was written as both %v and %v; give the two places different types", at.name, other, read)
	}
	p.leaves[reader] = read
	return nil
}

// element returns the place of what is in a slice or map.
func (at place) element() place {
	if kind := at.typ.Kind(); kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map {
		at.typ = at.typ.Elem()
	}
	at.omitZero = false
	return at
}

func (p *pairing) pairRecord(w, r *avro.SchemaNode, at place) error {
	pair := recordPair{w, r, at.typ}
	if p.seen[pair] {
		return nil
	}
	p.seen[pair] = true
	wanted, found := 0, 0
	for i, field := range r.Fields {
		inner, ok := at.field(field.Name)
		if !ok {
			continue
		}
		wanted++
		from, err := sourceOf(field, w, r)
		if from != nil {
			found++
			err = p.pair(&from.Type, &r.Fields[i].Type, inner)
		}
		if err != nil {
			return err
		}
	}
	if r == p.reader.root && wanted > 0 && found == 0 && len(w.Fields) > 0 {
		return fmt.Errorf("it has none of the fields of %v; name them in avro tags, or add a field that every record has", at.typ)
	}
	return nil
}

// sourceOf returns the field of w that a field of r is read from, or nil. One that
// is only spelled otherwise is an error, since a default would hide its values.
func sourceOf(field avro.SchemaField, w, r *avro.SchemaNode) (*avro.SchemaField, error) {
	for _, name := range append([]string{field.Name}, field.Aliases...) {
		if i := indexOf(w, name); i >= 0 {
			return &w.Fields[i], nil
		}
	}
	for _, f := range w.Fields {
		if cell.FoldName(f.Name) == cell.FoldName(field.Name) && indexOf(r, f.Name) < 0 {
			return nil, fmt.Errorf("field %s was written as %s; give it that name or alias", field.Name, f.Name)
		}
	}
	return nil, nil
}

func indexOf(record *avro.SchemaNode, field string) int {
	return slices.IndexFunc(record.Fields, func(f avro.SchemaField) bool { return f.Name == field })
}

// field returns the place of a record's field, unless the struct leaves it out.
func (at place) field(name string) (place, bool) {
	at.name = "field " + name
	if at.typ.Kind() != reflect.Struct {
		return at.element(), true
	}
	for _, f := range fieldsOf(at.typ, nil) {
		if f.name == name {
			at.typ, at.omitZero = f.Type, slices.Contains(f.options, "omitzero")
			at.tagged = slices.ContainsFunc(f.options, func(option string) bool {
				return option == "date" || strings.HasPrefix(option, "time") || strings.HasPrefix(option, "decimal")
			})
			return at, true
		}
	}
	return at, false
}

// apply changes the reader's tree, and reports whether there was need to.
func (p *pairing) apply() bool {
	changed := map[*avro.SchemaNode]bool{}
	for node, read := range p.leaves {
		if read != declared(p.reader.definition(node)) {
			*node, changed[node] = read.node(fmt.Sprintf("%s_%d", cmp.Or(read.name, "fixed"), len(changed))), true
		}
	}
	// A default that no longer fits is not needed, since the writer has the field.
	visit(p.reader.root, func(node *avro.SchemaNode) {
		for i := range node.Fields {
			f := &node.Fields[i]
			visit(&f.Type, func(inner *avro.SchemaNode) {
				if changed[inner] && f.Default != nil {
					f.Default, f.HasDefault = nil, false
				}
			})
		}
	})
	for node := range p.nullable {
		var all []avro.SchemaNode
		for _, branch := range branches(node) {
			all = append(all, *branch)
		}
		*node = avro.SchemaNode{Type: "union", Branches: append(all, avro.SchemaNode{Type: "null"})}
	}
	return len(changed)+len(p.nullable) > 0
}
