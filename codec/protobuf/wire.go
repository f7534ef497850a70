package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// wireTypes are those of a message's fields. The library takes a field that comes
// with another for an unknown one, and leaves the known one zero.
type wireTypes map[protowire.Number]*wireField

type wireField struct {
	protoreflect.FieldDescriptor
	typ    protowire.Type
	list   bool // so it may be packed
	nested wireTypes
}

func wireTypesOf(m protoreflect.MessageDescriptor, known map[protoreflect.FullName]wireTypes) wireTypes {
	if types, ok := known[m.FullName()]; ok {
		return types
	}
	types := wireTypes{}
	known[m.FullName()] = types
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		field := &wireField{FieldDescriptor: f, typ: wireTypeOf(f.Kind()), list: f.IsList()}
		if f.Kind() == protoreflect.MessageKind {
			field.nested = wireTypesOf(f.Message(), known)
		}
		types[f.Number()] = field
	}
	return types
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	}
	return protowire.VarintType
}

// check goes through a message that the library has accepted, which bounds its depth.
func (types wireTypes) check(data []byte) error {
	for len(data) > 0 {
		number, typ, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		switch f := types[number]; {
		case f == nil:
		case typ != f.typ && (!f.list || typ != protowire.BytesType):
			return fmt.Errorf("field %d was not written as the %v %s; generate the message from the producer's .proto file", number, f.Kind(), f.Name())
		case f.nested != nil:
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			if err := f.nested.check(inner); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}
