package avro

import (
	"cmp"
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/millrace-streams/millrace/internal/types"
)

// schemaOf parses a schema, or derives one if text is empty, and checks t against it.
func schemaOf(t reflect.Type, text string, holder deriver) (schema *avro.Schema, err error) {
	if err := checkType(t, map[reflect.Type]bool{}); err != nil {
		return nil, err
	}
	if text == "" {
		if schema, err = holder.derive(); err != nil {
			return nil, fmt.Errorf("no schema can be derived: %w; change the type, or set Options.Schema", err)
		}
		return schema, nil
	}
	if schema, err = avro.Parse(text); err != nil {
		return nil, fmt.Errorf("Options.Schema: %w; correct it", err)
	}
	return schema, checkFields(t, schema.Root().ExpandReferences())
}

// A deriver returns the schema of a struct whose one field has the codec's type,
// because the library derives only records.
type deriver func(...avro.SchemaOpt) (*avro.Schema, error)

func (d deriver) derive() (*avro.Schema, error) {
	holder, err := d(avro.WithName("millrace_holder"))
	if err != nil {
		return nil, err
	}
	node := holder.Root().Fields[0].Type
	if len(node.Branches) > 0 {
		node = node.Branches[1] // the type is a pointer, and a topic's null is a tombstone
	}
	return node.Schema()
}

// isLeaf reports whether the library carries a t whole, and not by its fields.
func isLeaf(t reflect.Type) bool {
	return t == reflect.TypeFor[big.Rat]() || t == reflect.TypeFor[avro.Duration]() ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// checkType finds what the library would leave out in silence, or misname.
func checkType(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || isLeaf(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkType(t.Elem(), seen)
	case reflect.Struct:
		if types.IsOptional(t) {
			return fmt.Errorf("it holds a %v; use a pointer for a union with null", t)
		}
		for f := range t.Fields() {
			if f.Tag.Get("avro") == "-" || f.Name == "_" || f.Type.Size() == 0 {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || pointee(f.Type).Kind() != reflect.Struct) {
				return fmt.Errorf("field %s of %v is unexported, so it would be lost; export it, or tag it `avro:\"-\"`", f.Name, t)
			}
			if err := checkType(f.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFields finds a field that t has and the schema lacks, which would never
// be written or read. The other way round, it is skipped in reading.
func checkFields(t reflect.Type, node *avro.SchemaNode) error {
	t = pointee(t)
	switch kind := t.Kind(); {
	case isLeaf(t):
	case len(node.Branches) > 0:
		if others := valueBranches(node); len(others) == 1 {
			return checkFields(t, others[0])
		}
	case node.Items != nil && (kind == reflect.Slice || kind == reflect.Array):
		return checkFields(t.Elem(), node.Items)
	case node.Values != nil && kind == reflect.Map:
		return checkFields(t.Elem(), node.Values)
	case node.Type == "record" && kind == reflect.Struct:
		return checkRecord(t, node)
	}
	return nil
}

func checkRecord(t reflect.Type, node *avro.SchemaNode) error {
	for _, f := range fieldsOf(t, nil) {
		i := indexOf(node, f.name)
		if i < 0 {
			return fmt.Errorf("the schema's record %s has no field %q, so field %s of %v would be lost; name it in an avro tag, or tag it `avro:\"-\"`",
				node.Name, f.name, f.Name, t)
		}
		if err := checkFields(f.Type, &node.Fields[i].Type); err != nil {
			return err
		}
	}
	return nil
}

// A goField is a field of a struct, with the name and options of its tag.
type goField struct {
	reflect.StructField
	name    string
	options []string
}

// fieldsOf returns the fields of t and of the structs inlined in it. Of two with
// one name, the first is the one that the library uses.
func fieldsOf(t reflect.Type, enclosing []reflect.Type) (fields []goField) {
	if slices.Contains(enclosing, t) {
		return nil
	}
	var inlined []goField
	for f := range t.Fields() {
		tag := strings.Split(f.Tag.Get("avro"), ",")
		switch inner := pointee(f.Type); {
		case tag[0] == "-":
		case inner.Kind() == reflect.Struct && tag[0] == "" && (f.Anonymous || slices.Contains(tag, "inline")):
			inlined = append(inlined, fieldsOf(inner, append(enclosing, t))...)
		case f.IsExported():
			fields = append(fields, goField{f, cmp.Or(tag[0], f.Name), tag[1:]})
		}
	}
	fields = append(fields, inlined...)
	untagged := func(f goField) bool { return !strings.HasPrefix(f.Tag.Get("avro"), f.name) }
	return append(slices.DeleteFunc(slices.Clone(fields), untagged), slices.DeleteFunc(fields, func(f goField) bool { return !untagged(f) })...)
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
