package task

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// TopicCodecs are a topic's codecs. Key is nil if its records have no keys.
type TopicCodecs struct {
	Key, Value types.Codec

	// DefaultKey says that Key is the default, whose encoding has no side effects.
	DefaultKey bool
}

// NewTopicCodecs puts the default in place of a codec that is nil, and says what is wrong with either.
func NewTopicCodecs(topic string, key, value *types.Type, keyCodec, valueCodec types.Codec) (_ TopicCodecs, errs []error) {
	codec := func(part string, of *types.Type, c types.Codec) types.Codec {
		err := coding.Check(c)
		if c == nil {
			c, err = coding.Default(of)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the %s of topic %q: %w", part, topic, err))
		}
		return c
	}
	codecs := TopicCodecs{Key: codec("key", key, keyCodec), Value: codec("value", value, valueCodec), DefaultKey: keyCodec == nil}
	if codecs.DefaultKey && key.Go == types.Empty.Go {
		codecs.Key = nil
	}
	return codecs, errs
}

// A RecordDecoder decodes the records of a Kafka topic, for one goroutine. It panics if a codec does.
type RecordDecoder struct {
	TopicCodecs
	headers Headers // of the record in hand
}

// NewDecoder takes the topic's name on the brokers, from which a registry's subjects follow.
func (c TopicCodecs) NewDecoder(topic string) *RecordDecoder {
	d := new(RecordDecoder)
	d.TopicCodecs = c.reading(topic, &d.headers)
	return d
}

// DecodeKey leaves k as it is if the record or the topic has no key.
func (d *RecordDecoder) DecodeKey(e *Encoded, k types.Ptr) error {
	if e.Key == nil || d.Key == nil {
		return nil
	}
	d.headers = e.Headers
	if err := d.Key.Decode(e.Key, k); err != nil {
		return fmt.Errorf("its key cannot be decoded: %w", err)
	}
	return nil
}

// DecodeValue is for a record that has a value. If that stands for a delete, the error wraps codec.ErrTombstone.
func (d *RecordDecoder) DecodeValue(e *Encoded, v types.Ptr) error {
	d.headers = e.Headers
	if err := d.Value.Decode(e.Value, v); err != nil {
		return fmt.Errorf("its value cannot be decoded: %w", err)
	}
	return nil
}
