package protobuf

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
)

// tokens matches comments, strings, words and single marks.
var tokens = regexp.MustCompile(`//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.]+|\S`)

// parseSource finds the package, messages and fields in the text of a .proto file,
// which is all that some registries serve. The registry has checked its syntax.
func parseSource(text string) (pkg string, messages []*messageProto) {
	file := new(messageProto)
	open := []*messageProto{file} // for each brace, the message that gets the fields inside
	var statement []string
	for _, token := range tokens.FindAllString(text, -1) {
		in := open[len(open)-1]
		switch {
		case strings.HasPrefix(token, "//"), strings.HasPrefix(token, "/*"):
			continue
		case token == "{":
			open = append(open, openBlock(in, statement))
		case token == "}" && len(open) > 1:
			open = open[:len(open)-1]
		case token == ";" && in == file && len(statement) == 2 && statement[0] == "package":
			pkg = statement[1]
		case token == ";", token == "[":
			addField(in, statement)
		default:
			statement = append(statement, token)
			continue
		}
		statement = statement[:0]
	}
	return pkg, file.GetNestedType()
}

// openBlock returns the message that the block after a statement fills.
func openBlock(in *messageProto, statement []string) *messageProto {
	m, last := new(messageProto), len(statement)-1
	switch {
	case last >= 1 && statement[last-1] == "oneof":
		return in
	case last >= 1 && statement[last-1] == "message":
		m.Name = new(statement[last])
	case last >= 3 && statement[last-3] == "group":
		m.Name = new(statement[last-2])
	default:
		return m // an enum, a service, an extension or an option's value
	}
	in.NestedType = append(in.NestedType, m)
	return m
}

// addField adds a statement of the form "type name = number", and passes over others.
func addField(in *messageProto, statement []string) {
	last := len(statement) - 1
	if last < 3 || statement[last-1] != "=" || statement[0] == "option" {
		return
	}
	number, err := strconv.ParseInt(statement[last], 0, 32)
	if err != nil {
		return
	}
	field := &descriptorpb.FieldDescriptorProto{Name: new(statement[last-2]), Number: new(int32(number))}
	in.Field = append(in.Field, field)
	switch typ := statement[last-3]; {
	case typ == ">":
		field.Type = descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum()
		in.NestedType = append(in.NestedType, &messageProto{Name: new("entry of " + field.GetName()), Options: &descriptorpb.MessageOptions{MapEntry: new(true)}})
	case slices.Contains(scalars, typ):
		field.Type = descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(typ)]).Enum()
	default:
		field.TypeName = &typ
	}
}

var scalars = strings.Fields("double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes")
