package task

import (
	"slices"

	"github.com/millrace-streams/millrace/codec"
)

// The headers in which Confluent's serializers may put the ids of a record's schemas.
const (
	keySchemaHeader   = "__key_schema_id"
	valueSchemaHeader = "__value_schema_id"
)

// A registryCodec needs more than a key's or value's bytes to find their schema:
// the subject that its topic has by custom, and the id in its header, if any.
type registryCodec[T any] interface {
	codec.Codec[T]
	DecodeRecord(data []byte, subject, schemaID string) (T, error)
}

// reading returns the codecs for one reader of a topic, which keeps the headers
// of the record in hand in *headers.
func (c TopicCodecs[K, V]) reading(topic string, headers *Headers) TopicCodecs[K, V] {
	if key, ok := c.Key.(registryCodec[K]); ok {
		c.Key = &boundCodec[K]{key, topic + "-key", keySchemaHeader, headers}
	}
	if value, ok := c.Value.(registryCodec[V]); ok {
		c.Value = &boundCodec[V]{value, topic + "-value", valueSchemaHeader, headers}
	}
	return c
}

type boundCodec[T any] struct {
	registryCodec[T]
	subject, header string
	headers         *Headers
}

func (c *boundCodec[T]) Decode(data []byte) (T, error) {
	var id string
	for _, h := range c.headers.List() {
		if h.Name == c.header {
			id = h.Value
		}
	}
	return c.DecodeRecord(data, c.subject, id)
}

// writing returns the Encoder for a topic with these codecs. Those of a registry
// put the id before the payload, and a header left from the input would override it.
func (c TopicCodecs[K, V]) writing(to Encoder) Encoder {
	_, key := c.Key.(registryCodec[K])
	_, value := c.Value.(registryCodec[V])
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
