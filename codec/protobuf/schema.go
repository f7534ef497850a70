package protobuf

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/confluent"
)

// register returns the id of a file in a subject.
func register(client *confluent.Client, subject string, file protoreflect.FileDescriptor) (int, error) {
	schema, err := schemaOf(client, confluent.ContextOf(subject), file, map[string]int{})
	if err != nil {
		return 0, err
	}
	return client.Register(subject, schema)
}

// schemaOf registers what a file imports in a context, noting the versions by path.
// Generated code has no .proto text, so a file goes as its descriptor in base64.
func schemaOf(client *confluent.Client, context string, file protoreflect.FileDescriptor, versions map[string]int) (sr.Schema, error) {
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
			if versions[path], err = versionOf(client, context, imported, versions); err != nil {
				return schema, err
			}
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: path, Subject: context + path, Version: versions[path]})
	}
	return schema, nil
}

func versionOf(client *confluent.Client, context string, file protoreflect.FileDescriptor, versions map[string]int) (int, error) {
	schema, err := schemaOf(client, context, file, versions)
	if err == nil {
		_, err = client.Register(context+file.Path(), schema)
	}
	if err != nil {
		return 0, err
	}
	found, err := client.LookUp(context+file.Path(), schema)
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
