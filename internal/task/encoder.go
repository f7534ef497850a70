package task

import (
	"cmp"
	"fmt"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// An Encoder takes the records of a topic as bytes, which it must copy. A nil key
// is none, and a nil value a tombstone.
type Encoder interface {
	Put(key, value []byte, m *Meta) error

	// Refuse deals with a record that could not be encoded or put.
	Refuse(cause error, m *Meta, encode func() (key, value string))
}

// Encoding returns the function that encodes a record and puts it, for one goroutine.
// It panics if a codec does.
func (c TopicCodecs) Encoding(to Encoder) func(k, v types.Ptr, m *Meta) error {
	to = c.writing(to)
	keys, values := make([]byte, 0, 64), make([]byte, 0, 64)
	return func(k, v types.Ptr, m *Meta) (err error) {
		var key, value []byte
		if c.Key != nil && m.Flags&NoKey == 0 {
			if key, err = c.Key.Append(keys[:0], k); err != nil {
				return fmt.Errorf("its key cannot be encoded: %w", err)
			}
			key = notNull(key)
			keys = key
		}
		if !m.Deleted {
			if value, err = c.Value.Append(values[:0], v); err != nil {
				return fmt.Errorf("its value cannot be encoded: %w", err)
			}
			value = notNull(value)
			values = value
		}
		return to.Put(key, value, m)
	}
}

// EncodeTo returns the Consumer that encodes records for an Encoder.
func EncodeTo(to Encoder, shape Shape, codecs TopicCodecs) Consumer {
	return encodeEach(to, shape, codecs.Encoding(to))
}

// A RoutingEncoder is an Encoder of any number of topics.
type RoutingEncoder interface {
	Encoder

	// Select says which topic the next Put is for. An error fails that record.
	Select(topic string) error
}

// RouteTo is [EncodeTo] for an output that chooses each record's topic.
func RouteTo(to RoutingEncoder, output string, route func(k, v types.Ptr, m *Meta) (string, error), shape Shape, codecs TopicCodecs) Consumer {
	encodings := map[string]func(k, v types.Ptr, m *Meta) error{} // for the topics that Select has accepted
	return encodeEach(to, shape, func(k, v types.Ptr, m *Meta) error {
		topic, err := route(k, v, m)
		if err == nil {
			err = to.Select(topic)
		}
		if err != nil {
			return err
		}
		if encodings[topic] == nil {
			encodings[topic] = codecs.WritingTo(output, topic).Encoding(to)
		}
		return encodings[topic](k, v, m)
	})
}

func encodeEach(to Encoder, shape Shape, encode func(k, v types.Ptr, m *Meta) error) Consumer {
	var touched byte
	each := EachRecord(func(k, v types.Ptr, m *Meta) {
		var err error
		if panicked := state.Try(func() { err = encode(k, v, m) }); err != nil || panicked != nil {
			to.Refuse(cmp.Or(err, panicked), m, func() (string, string) { return Encode(shape.Key.Type, k), Encode(shape.Value, v) })
		}
	})
	return func(b *Batch, rows types.Selection) {
		touched += shape.Key.Touch(b.Keys, rows) // Those from a store have long left the cache.
		each(b, rows)
	}
}

// notNull keeps a codec that gives nil for no bytes from dropping a key or making a tombstone.
func notNull(field []byte) []byte {
	if field == nil {
		return []byte{}
	}
	return field
}
