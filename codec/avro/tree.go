package avro

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// A tree is a copy of a schema's nodes, in which names can be followed. Unlike
// an expanded one, it is complete for a recursive schema too.
type tree struct {
	root        *avro.SchemaNode
	definitions map[*avro.SchemaNode]*avro.SchemaNode // of the nodes that are only a name
}

func treeOf(schema *avro.Schema) tree {
	t := tree{schema.Root(), map[*avro.SchemaNode]*avro.SchemaNode{}}
	named := map[string]*avro.SchemaNode{}
	visit(t.root, func(node *avro.SchemaNode) {
		if isNamed(node) {
			named[fullName(node.Namespace, node.Name)] = node
		}
		for i := range node.Fields {
			liftLogicalType(&node.Fields[i])
		}
	})
	t.link(t.root, "", named)
	return t
}

func (t tree) link(node *avro.SchemaNode, namespace string, named map[string]*avro.SchemaNode) {
	if isNamed(node) {
		namespace = node.Namespace
	} else {
		t.definitions[node] = cmp.Or(named[fullName(namespace, node.Type)], named[node.Type])
	}
	for _, child := range children(node) {
		t.link(child, namespace, named)
	}
}

// definition returns the node that a name stands for, and any other as it is.
func (t tree) definition(node *avro.SchemaNode) *avro.SchemaNode {
	return cmp.Or(t.definitions[node], node)
}

// liftLogicalType moves a logical type that stands beside a field's type into
// it, as the library does in decoding.
func liftLogicalType(f *avro.SchemaField) {
	logical, ok := f.Props["logicalType"].(string)
	if !ok {
		return
	}
	if nodes := valueBranches(&f.Type); len(nodes) > 0 && nodes[0].LogicalType == "" {
		precision, _ := f.Props["precision"].(int64)
		scale, _ := f.Props["scale"].(int64)
		nodes[0].LogicalType, nodes[0].Precision, nodes[0].Scale = logical, int(precision), int(scale)
		delete(f.Props, "logicalType")
	}
}

func isNamed(node *avro.SchemaNode) bool {
	return isRecord(node) || node.Type == "enum" || node.Type == "fixed"
}

func isRecord(node *avro.SchemaNode) bool { return node.Type == "record" || node.Type == "error" }

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func sameName(writer, reader *avro.SchemaNode) bool {
	matches := func(name string) bool { return unqualified(name) == unqualified(writer.Name) }
	return matches(reader.Name) || slices.ContainsFunc(reader.Aliases, matches)
}

func unqualified(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// branches returns those of a union, or else the node alone.
func branches(node *avro.SchemaNode) []*avro.SchemaNode {
	if node.Type == "union" {
		return children(node)
	}
	return []*avro.SchemaNode{node}
}

func valueBranches(node *avro.SchemaNode) []*avro.SchemaNode {
	return slices.DeleteFunc(branches(node), isNull)
}

func isNull(node *avro.SchemaNode) bool { return node.Type == "null" }

func children(node *avro.SchemaNode) (all []*avro.SchemaNode) {
	for _, inner := range []*avro.SchemaNode{node.Items, node.Values} {
		if inner != nil {
			all = append(all, inner)
		}
	}
	for i := range node.Fields {
		all = append(all, &node.Fields[i].Type)
	}
	for i := range node.Branches {
		all = append(all, &node.Branches[i])
	}
	return all
}

// visit calls f for a node and all that are inside it.
func visit(node *avro.SchemaNode, f func(*avro.SchemaNode)) {
	f(node)
	for _, child := range children(node) {
		visit(child, f)
	}
}
