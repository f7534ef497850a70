// Package jsonschema is the codec for JSON in the framing of a Schema Registry.
// For JSON with no registry, see [codec.JSON].
package jsonschema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/confluent"
	"github.com/millrace-streams/millrace/codec/registry"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
)

// Options set up a codec. To read, it needs only the Registry.
type Options struct {
	Registry *registry.Client

	// Subject is where the schema of written records is kept. The default is that of
	// the topic, such as "orders-value".
	Subject string

	// Schema is the JSON Schema to register. By default records are written under
	// the Subject's newest schema as of the first of them.
	Schema string

	// JSON settles times and numbers whose spelling is in doubt.
	JSON codec.JSONOptions
}

// New returns a codec that maps values as [codec.JSON] does. It does not validate
// values against their schemas. [codec.Check] reports a mistake in o.
func New[T any](o Options) codec.Codec[T] {
	t := types.Of[T]()
	return coding.NewTyped[T](t, newCodec(t, o, coding.Erase(codec.JSONWith[T](o.JSON))))
}

func newCodec(t *types.Type, o Options, payload types.Codec) types.Codec {
	client := confluent.Of(o.Registry)
	c := &framed{
		typ:  t,
		json: payload,
		reader: &confluent.Reader[struct{}]{Client: client, Subject: o.Subject, Kind: sr.TypeJSON, Prepare: func(sr.Schema) (struct{}, error) {
			return struct{}{}, nil
		}},
		writer: &confluent.Writer{Subject: o.Subject, FindID: func(subject string) (int, error) { return findID(client, subject, o.Schema) }},
	}
	err := cmp.Or(confluent.Check(client, o.Subject), coding.Check(payload))
	switch {
	case client == nil:
		err = errors.New("it has no Registry; set one, or use codec.JSON")
	case o.Schema != "" && !json.Valid([]byte(o.Schema)):
		err = errors.New("the Schema is not JSON; correct it")
	}
	if err != nil {
		return confluent.Refuse(fmt.Errorf("jsonschema: the codec of %v: %w", c.typ, err))
	}
	return c
}

func findID(client *confluent.Client, subject, text string) (int, error) {
	if text != "" {
		return client.Register(subject, sr.Schema{Schema: text, Type: sr.TypeJSON})
	}
	latest, err := client.Version(subject, confluent.Latest)
	if err == nil && latest.Type != sr.TypeJSON {
		err = fmt.Errorf("%w: the subject %q holds schemas of type %v; write to another Subject", codec.ErrUnavailable, subject, latest.Type)
	}
	return latest.ID, err
}

type framed struct {
	typ    *types.Type
	json   types.Codec
	reader *confluent.Reader[struct{}]
	writer *confluent.Writer
}

func (*framed) Format() string { return "JSON with a registry" }

// Layout tells a snapshot which fields a store's values have.
func (c *framed) Layout() schema.Layout {
	layout := schema.OfCodec(c.json, c.typ.Go)
	layout.Format = schema.Custom + c.Format()
	return layout
}

// ForState returns the codec that reads what an earlier version of the type wrote.
func (c *framed) ForState() types.Codec {
	return &framed{c.typ, schema.ForState(c.json), c.reader, c.writer}
}

// InSubject is for [coding.InSubject].
func (c *framed) InSubject(usual, subject string) types.Codec {
	return &framed{c.typ, c.json, c.reader, c.writer.InSubject(usual, subject)}
}

func (c *framed) Append(dst []byte, v types.Ptr) ([]byte, error) {
	out, err := c.writer.AppendHeader(dst)
	if err != nil {
		return dst, fmt.Errorf("jsonschema: encoding %v: %w", c.typ, err)
	}
	if out, err = c.json.Append(out, v); err != nil {
		return dst, err
	}
	return out, nil
}

func (c *framed) Decode(data []byte, v types.Ptr) error { return c.DecodeRecord(data, "", "", v) }

// DecodeRecord is Decode for a record of a topic. See [confluent.Reader.Open].
func (c *framed) DecodeRecord(data []byte, subject, header string, v types.Ptr) error {
	_, payload, err := c.reader.Open(data, subject, header)
	if err != nil {
		return fmt.Errorf("jsonschema: decoding %v: %w", c.typ, err)
	}
	return c.json.Decode(payload, v)
}
