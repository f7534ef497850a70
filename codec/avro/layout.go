package avro

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/millrace-streams/millrace/internal/schema"
)

// The Layout methods tell a snapshot which fields a store's values have.

func (c *bare) Layout() schema.Layout { return layoutOf(c.Format(), c.typ.Go, c.schema) }

func (c *framed) Layout() schema.Layout { return layoutOf(c.Format(), c.typ.Go, c.schema) }

func layoutOf(format string, t reflect.Type, s *avro.Schema) schema.Layout {
	aliases := map[string][]string{}
	findAliases(s.Root().ExpandReferences(), "", aliases)
	return schema.Describe(schema.Custom+format, t, schema.Rules{
		Field: func(f reflect.StructField) (string, bool) {
			tag := strings.Split(f.Tag.Get("avro"), ",")
			if pointee(f.Type).Kind() == reflect.Struct && tag[0] == "" && (f.Anonymous || slices.Contains(tag, "inline")) {
				return "", true
			}
			return cmp.Or(tag[0], f.Name), f.IsExported() && tag[0] != "-"
		},
		Opaque: isLeaf,
		// A pointer is a union, which has no step in a schema's paths.
		Aliases: func(path string) []string { return aliases[strings.ReplaceAll(path, "*", "")] },
	})
}

func findAliases(node *avro.SchemaNode, path string, found map[string][]string) {
	if inner := cmp.Or(node.Items, node.Values); inner != nil {
		findAliases(inner, path+"[]", found)
	}
	for i := range node.Branches {
		findAliases(&node.Branches[i], path, found)
	}
	for _, f := range node.Fields {
		found[path+"."+f.Name] = f.Aliases
		findAliases(&f.Type, path+"."+f.Name, found)
	}
}
