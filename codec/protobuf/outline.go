package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// An outline is the messages of a file that records were written with. Nearly
// any message can be parsed as any other, with wrong values.
type outline []outlined

type outlined struct {
	misfit   error // why the codec cannot read this message
	mapEntry bool
	nested   outline
}

func outlineOf(schema sr.Schema, own protoreflect.MessageDescriptor) (outline, error) {
	if strings.Contains(schema.Schema, "{") {
		pkg, messages := parseSource(schema.Schema)
		return newComparison(pkg, messages).outline(messages, own), nil
	}
	var file descriptorpb.FileDescriptorProto
	descriptor, err := base64.StdEncoding.DecodeString(schema.Schema)
	if err == nil {
		err = proto.Unmarshal(descriptor, &file)
	}
	if err != nil {
		return nil, fmt.Errorf("it is neither a .proto file with a message nor a descriptor: %w", err)
	}
	return newComparison(file.GetPackage(), file.GetMessageType()).outline(file.GetMessageType(), own), nil
}

const maxNesting = 100

// expect takes the index off a payload, and checks that it leads to a message
// that the codec can read.
func (o outline) expect(payload []byte) ([]byte, error) {
	index, payload, err := new(sr.ConfluentHeader).DecodeIndex(payload, maxNesting)
	if err != nil {
		return nil, errors.New("the record has no valid message index after its schema's id; check its producer")
	}
	// Producers differ on whether the entries of maps count among nested messages.
	if err = o.follow(index, true); err != nil && o.follow(index, false) != nil {
		return nil, err
	}
	return payload, nil
}

func (o outline) follow(index []int, countEntries bool) (misfit error) {
	for _, i := range index {
		for at := 0; !countEntries && at <= i && at < len(o); at++ {
			if o[at].mapEntry {
				i++
			}
		}
		if i < 0 || i >= len(o) {
			return errors.New("the record's message index leads to no message of its schema; check its producer")
		}
		misfit, o = o[i].misfit, o[i].nested
	}
	return misfit
}

type messageProto = descriptorpb.DescriptorProto

// A comparison finds where a file's messages differ from the program's in a way
// that parsing would not notice.
type comparison struct {
	byName map[string]*messageProto // full names, each with a leading dot
	names  map[*messageProto]string
}

func newComparison(pkg string, messages []*messageProto) comparison {
	c := comparison{map[string]*messageProto{}, map[*messageProto]string{}}
	c.add(strings.TrimSuffix("."+pkg, "."), messages)
	return c
}

func (c comparison) add(scope string, messages []*messageProto) {
	for _, m := range messages {
		name := scope + "." + m.GetName()
		c.byName[name], c.names[m] = m, name
		c.add(name, m.GetNestedType())
	}
}

// find returns the message that a type's name means inside another, or nil if it
// is not one of the file's.
func (c comparison) find(name string, in *messageProto) *messageProto {
	if strings.HasPrefix(name, ".") {
		return c.byName[name]
	}
	for scope := c.names[in]; ; scope = scope[:strings.LastIndexByte(scope, '.')] {
		if m := c.byName[scope+"."+name]; m != nil || scope == "" {
			return m
		}
	}
}

func (c comparison) outline(messages []*messageProto, own protoreflect.MessageDescriptor) (o outline) {
	for _, m := range messages {
		misfit := fmt.Errorf("the record holds the message %s, not %s; give each type a topic, or wrap them in a oneof", m.GetName(), own.Name())
		if m.GetName() == string(own.Name()) {
			misfit = c.compare(m, own, map[*messageProto]bool{})
		}
		o = append(o, outlined{misfit, m.GetOptions().GetMapEntry(), c.outline(m.GetNestedType(), own)})
	}
	return o
}

func (c comparison) compare(written *messageProto, own protoreflect.MessageDescriptor, seen map[*messageProto]bool) error {
	const remedy = "generate the message from the producer's .proto file"
	seen[written] = true
	for _, w := range written.GetField() {
		number := protoreflect.FieldNumber(w.GetNumber())
		if f := own.Fields().ByName(protoreflect.Name(w.GetName())); f != nil && f.Number() != number && !retains(written, f) {
			return fmt.Errorf("field %s of %s was written as number %d, and is %d here; %s", f.Name(), own.Name(), number, f.Number(), remedy)
		}
		f := own.Fields().ByNumber(number)
		if f == nil {
			continue
		}
		if kind := protoreflect.Kind(w.GetType()); w.Type != nil && !readable(kind, f.Kind()) {
			return fmt.Errorf("field %s of %s was written as %v, and is %v here; %s", f.Name(), own.Name(), kind, f.Kind(), remedy)
		}
		if inner := c.find(w.GetTypeName(), written); inner != nil && f.Message() != nil && !seen[inner] {
			if err := c.compare(inner, f.Message(), seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// retains reports whether a message has a field's number under a name that the
// program does not know, as when amount has become old_amount beside a new amount.
func retains(written *messageProto, f protoreflect.FieldDescriptor) bool {
	return slices.ContainsFunc(written.GetField(), func(w *descriptorpb.FieldDescriptorProto) bool {
		return w.GetNumber() == int32(f.Number()) && f.ContainingMessage().Fields().ByName(protoreflect.Name(w.GetName())) == nil
	})
}

// widenings are the other kinds that keep every value of a kind.
var widenings = map[protoreflect.Kind][]protoreflect.Kind{
	protoreflect.BoolKind:    {protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.EnumKind},
	protoreflect.EnumKind:    {protoreflect.Int32Kind, protoreflect.Int64Kind},
	protoreflect.Int32Kind:   {protoreflect.Int64Kind, protoreflect.EnumKind},
	protoreflect.Uint32Kind:  {protoreflect.Int64Kind, protoreflect.Uint64Kind},
	protoreflect.Sint32Kind:  {protoreflect.Sint64Kind},
	protoreflect.StringKind:  {protoreflect.BytesKind},
	protoreflect.BytesKind:   {protoreflect.StringKind, protoreflect.MessageKind},
	protoreflect.MessageKind: {protoreflect.BytesKind, protoreflect.GroupKind},
}

func readable(written, own protoreflect.Kind) bool {
	return written == own || slices.Contains(widenings[written], own)
}
