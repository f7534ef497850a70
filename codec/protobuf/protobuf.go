// Package protobuf is the codec for Protocol Buffers, with a Schema Registry or
// without one.
//
// Importing it also lets stores and accumulators hold messages, at any depth of
// their values, with no codec or Clone of their own and no use of the registry.
package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/confluent"
	"github.com/millrace-streams/millrace/codec/registry"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/message"
	"github.com/millrace-streams/millrace/internal/types"
)

func init() {
	// An accumulator may not have its required fields yet.
	message.Append = func(dst []byte, m any) ([]byte, error) {
		return proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(dst, m.(proto.Message))
	}
	message.Decode = func(data []byte, into any) error {
		return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, into.(proto.Message))
	}
	message.Clone = func(m any) any { return proto.Clone(m.(proto.Message)) }
}

// Options set up a codec. With the zero Options, a record is the bare message.
type Options struct {
	// Registry makes each record start with the id of its .proto file and the
	// place of its message there.
	Registry *registry.Client

	// Subject is where the Registry keeps the file of written records. The default is
	// that of the topic, such as "orders-value". It may also name a context. The
	// files that it imports are kept under their paths.
	Subject string
}

// New returns a codec for M, a pointer to a generated message. Fields that M
// does not know are kept, and written again. A nil M is written as an empty one.
// [codec.Check] reports a mistake in o.
func New[M proto.Message](o Options) codec.Codec[M] {
	t := types.Of[M]()
	return coding.NewTyped[M](t, newCodec(t, o))
}

func newCodec(t *types.Type, o Options) types.Codec {
	client := confluent.Of(o.Registry)
	err := confluent.Check(client, o.Subject)
	if t.Go.Kind() != reflect.Pointer || !message.Is(t.Go.Elem()) {
		err = errors.New("the type is not a pointer to a generated message; use one such as *orderpb.Order")
	}
	if err != nil {
		return confluent.Refuse(fmt.Errorf("protobuf: the codec of %v: %w", t, err))
	}
	model := t.Any(t.Zero()).(proto.Message).ProtoReflect()
	own := model.Descriptor()
	plain := bare{t, model.Type(), wireTypesOf(own, map[protoreflect.FullName]wireTypes{})}
	if client == nil {
		return plain
	}
	return &framed{
		bare: plain,
		reader: &confluent.Reader[outline]{Client: client, Subject: o.Subject, Kind: sr.TypeProtobuf, Prepare: func(written sr.Schema) (outline, error) {
			return outlineOf(written, own)
		}},
		writer: &confluent.Writer{Subject: o.Subject, Index: indexOf(own), FindID: func(subject string) (int, error) {
			return register(client, subject, own.ParentFile())
		}},
	}
}

type bare struct {
	typ     *types.Type // a pointer
	message protoreflect.MessageType
	wire    wireTypes
}

func (c bare) Format() string { return "Protobuf " + string(c.message.Descriptor().Name()) }

func (c bare) Append(dst []byte, v types.Ptr) ([]byte, error) {
	m := reflect.NewAt(c.typ.Go.Elem(), *types.As[types.Ptr](v)).Interface().(proto.Message)
	// Equal messages must encode alike, as keys and for EmitOnChange.
	out, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
	if err != nil {
		return dst, c.failed("encoding", err)
	}
	return out, nil
}

func (c bare) Decode(data []byte, v types.Ptr) (err error) {
	m := c.message.New().Interface()
	if err = proto.Unmarshal(data, m); err == nil {
		err = c.wire.check(data)
	}
	if err != nil {
		if len(data) > 0 && data[0] == 0 {
			err = fmt.Errorf("%w; a record that starts with a zero byte needs a codec with a Registry", err)
		}
		return c.failed("decoding", err)
	}
	*types.As[types.Ptr](v) = reflect.ValueOf(m).UnsafePointer()
	return nil
}

type framed struct {
	bare   bare
	reader *confluent.Reader[outline]
	writer *confluent.Writer
}

// InSubject is for [coding.InSubject].
func (c *framed) InSubject(usual, subject string) types.Codec {
	return &framed{c.bare, c.reader, c.writer.InSubject(usual, subject)}
}

func (c *framed) Format() string { return c.bare.Format() + " with a registry" }

func (c *framed) Append(dst []byte, v types.Ptr) ([]byte, error) {
	out, err := c.writer.AppendHeader(dst)
	if err != nil {
		return dst, c.bare.failed("encoding", err)
	}
	if out, err = c.bare.Append(out, v); err != nil {
		return dst, err
	}
	return out, nil
}

func (c *framed) Decode(data []byte, v types.Ptr) error { return c.DecodeRecord(data, "", "", v) }

// DecodeRecord is Decode for a record of a topic. See [confluent.Reader.Open].
func (c *framed) DecodeRecord(data []byte, subject, header string, v types.Ptr) error {
	file, payload, err := c.reader.Open(data, subject, header)
	switch {
	case err != nil:
	case header == "":
		payload, err = file.expect(payload)
	default:
		// The message's index follows the id, and none stands for the first.
		_, err = file.expect([]byte(cmp.Or(confluent.AfterID(header), "\x00")))
	}
	if err != nil {
		return c.bare.failed("decoding", err)
	}
	return c.bare.Decode(payload, v)
}

func (c bare) failed(doing string, err error) error {
	return fmt.Errorf("protobuf: %s %v: %w", doing, c.typ, err)
}
