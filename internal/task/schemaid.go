package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// The headers in which Confluent's serializers may put the ids of a record's schemas.
const (
	keySchemaHeader   = "__key_schema_id"
	valueSchemaHeader = "__value_schema_id"
)

// reading returns the codecs for one reader of a topic, which keeps the headers
// of the record in hand in *headers.
func (c TopicCodecs) reading(topic string, headers *Headers) TopicCodecs {
	if registry := coding.Registry(c.Key); registry != nil {
		c.Key = &boundCodec{c.Key, registry, topic + "-key", keySchemaHeader, headers}
	}
	if registry := coding.Registry(c.Value); registry != nil {
		c.Value = &boundCodec{c.Value, registry, topic + "-value", valueSchemaHeader, headers}
	}
	return c
}

// A boundCodec gives a registry's codec what it needs beside the bytes to find their
// schema: the subject that its topic has by custom, and the id in its header, if any.
type boundCodec struct {
	types.Codec
	registry        coding.RecordDecoder
	subject, header string
	headers         *Headers
}

func (c *boundCodec) Decode(data []byte, v types.Ptr) error {
	var id string
	for _, h := range c.headers.List() {
		if h.Name == c.header {
			id = h.Value
		}
	}
	return c.registry.DecodeRecord(data, c.subject, id, v)
}

// WritingTo returns the codecs for the records of an output that go to a topic. Those of
// a registry then write in that topic's subjects.
func (c TopicCodecs) WritingTo(output, topic string) TopicCodecs {
	c.Key, c.Value = coding.InSubject(c.Key, output+"-key", topic+"-key"), coding.InSubject(c.Value, output+"-value", topic+"-value")
	return c
}

// writing returns the Encoder for a topic with these codecs. Those of a registry
// put the id before the payload, and a header left from the input would override it.
func (c TopicCodecs) writing(to Encoder) Encoder {
	key, value := coding.Registry(c.Key) != nil, coding.Registry(c.Value) != nil
	if !key && !value {
		return to
	}
	return &schemaHeaderFilter{Encoder: to, key: key, value: value}
}

type schemaHeaderFilter struct {
	Encoder
	key, value bool
	meta       Meta
}

func (f *schemaHeaderFilter) stale(h Header) bool {
	return f.key && h.Name == keySchemaHeader || f.value && h.Name == valueSchemaHeader
}

func (f *schemaHeaderFilter) Put(key, value []byte, m *Meta) error {
	if list := m.Headers.List(); slices.ContainsFunc(list, f.stale) {
		f.meta = *m
		f.meta.Headers = HeadersOf(slices.DeleteFunc(slices.Clone(list), f.stale))
		m = &f.meta
	}
	return f.Encoder.Put(key, value, m)
}
