package millrace

import (
	"errors"

	"github.com/millrace-streams/millrace/codec"
)

// KeyFrom returns the KeyCodec of a topic whose keys are computed from the keys
// that its records come with, which own decodes. A tombstone has a key but no
// value, so this works for deletes, where [Topic.Key] cannot:
//
//	KeyCodec: millrace.KeyFrom(codec.JSON[UserKey](), func(k UserKey) string { return k.User })
//
// Such a topic can be read, and not written.
func KeyFrom[Own any, K comparable](own codec.Codec[Own], key func(Own) K) codec.Codec[K] {
	c := keyFrom[Own, K]{own, key}
	if registered, ok := own.(recordDecoder[Own]); ok {
		return keyFromRegistry[Own, K]{c, registered}
	}
	return c
}

type keyFrom[Own any, K comparable] struct {
	own codec.Codec[Own]
	key func(Own) K
}

var errKeyFromWritten = errors.New("a KeyCodec from KeyFrom can only be read; write to a Topic that has another")

func (c keyFrom[Own, K]) Append(dst []byte, _ K) ([]byte, error) { return dst, errKeyFromWritten }

func (c keyFrom[Own, K]) Decode(data []byte) (K, error) { return c.compute(c.own.Decode(data)) }

func (c keyFrom[Own, K]) compute(own Own, err error) (key K, _ error) {
	if err != nil {
		return key, err
	}
	return c.key(own), nil
}

func (c keyFrom[Own, K]) Check() error {
	if c.own == nil || c.key == nil {
		return errors.New("an argument of KeyFrom is nil; pass a codec and a function")
	}
	return codec.Check(c.own)
}

func (keyFrom[Own, K]) computesKeys() {}

// A recordDecoder is a codec that finds a key's schema by its topic and headers.
type recordDecoder[T any] interface {
	DecodeRecord(data []byte, subject, schemaID string) (T, error)
}

type keyFromRegistry[Own any, K comparable] struct {
	keyFrom[Own, K]
	registered recordDecoder[Own]
}

func (c keyFromRegistry[Own, K]) DecodeRecord(data []byte, subject, schemaID string) (K, error) {
	return c.compute(c.registered.DecodeRecord(data, subject, schemaID))
}

// keyFromRecord reports whether the topic's KeyCodec is from [KeyFrom].
func (t Topic[K, V]) keyFromRecord() bool {
	_, ok := t.KeyCodec.(interface{ computesKeys() })
	return ok
}
