package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/confluent"
)

// register returns the id of a file in a subject.
func register(client *confluent.Client, subject string, file protoreflect.FileDescriptor) (int, error) {
	schema, err := schemaOf(client, file, map[string]int{})
	if err != nil {
		return 0, err
	}
	return client.Register(subject, schema)
}

// schemaOf registers what a file imports, noting the versions by path. Generated
// code has no .proto text, so a file goes as its descriptor in base64.
func schemaOf(client *confluent.Client, file protoreflect.FileDescriptor, versions map[string]int) (sr.Schema, error) {
	descriptor, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return sr.Schema{}, fmt.Errorf("%w: the descriptor of %s: %w", codec.ErrUnavailable, file.Path(), err)
	}
	schema := sr.Schema{Type: sr.TypeProtobuf, Schema: base64.StdEncoding.EncodeToString(descriptor)}
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		path := imported.Path()
		if isBuiltIn(path) {
			continue
		}
		if _, done := versions[path]; !done {
			if versions[path], err = versionOf(client, imported, versions); err != nil {
				return schema, err
			}
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: path, Subject: path, Version: versions[path]})
	}
	return schema, nil
}

func versionOf(client *confluent.Client, file protoreflect.FileDescriptor, versions map[string]int) (int, error) {
	schema, err := schemaOf(client, file, versions)
	if err == nil {
		_, err = client.Register(file.Path(), schema)
	}
	if err != nil {
		return 0, err
	}
	found, err := client.LookUp(file.Path(), schema)
	return found.Version, err
}

// isBuiltIn reports whether a registry knows a file without being told.
func isBuiltIn(path string) bool {
	return strings.HasPrefix(path, "google/protobuf/") || strings.HasPrefix(path, "google/type/") || strings.HasPrefix(path, "confluent/")
}

// indexOf returns the place of a message among those of its file, outermost first.
func indexOf(d protoreflect.Descriptor) []int {
	if _, top := d.(protoreflect.FileDescriptor); top {
		return nil
	}
	return append(indexOf(d.Parent()), d.Index())
}

// An outline is the messages of a file that records were written with. It is
// empty if the registry gives the file only as text.
type outline []*descriptorpb.DescriptorProto

func outlineOf(schema sr.Schema) (outline, error) {
	if strings.Contains(schema.Schema, "{") {
		return nil, nil
	}
	var file descriptorpb.FileDescriptorProto
	descriptor, err := base64.StdEncoding.DecodeString(schema.Schema)
	if err == nil {
		err = proto.Unmarshal(descriptor, &file)
	}
	if err != nil {
		return nil, fmt.Errorf("it is neither a .proto file with a message nor a descriptor: %w", err)
	}
	return file.GetMessageType(), nil
}

const maxNesting = 100

// expect takes the index off a payload, and checks that it leads to a message of
// that name. Nearly any message can be parsed as any other, with wrong values.
func (o outline) expect(name protoreflect.Name, payload []byte) ([]byte, error) {
	index, payload, err := new(sr.ConfluentHeader).DecodeIndex(payload, maxNesting)
	if err != nil {
		return nil, errors.New("the record has no valid message index after its schema's id; check its producer")
	}
	if len(o) == 0 {
		return payload, nil
	}
	var found string
	for _, i := range index {
		if i < 0 || i >= len(o) {
			return nil, errors.New("the record's message index leads to no message of its schema; check its producer")
		}
		found, o = o[i].GetName(), o[i].GetNestedType()
	}
	if found != string(name) {
		return nil, fmt.Errorf("the record holds the message %s, not %s; give each type a topic, or wrap them in a oneof", found, name)
	}
	return payload, nil
}
