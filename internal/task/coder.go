package task

import (
	"errors"
	"reflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// Codecs are those that a topology's topics and stores were given, by the type
// that they encode. They stand in where a shuffle has no default.
type Codecs map[reflect.Type]any

// Declare adds c, unless it is nil or its type has one.
func Declare[T any](codecs Codecs, c codec.Codec[T]) {
	if t := reflect.TypeFor[T](); c != nil && codecs[t] == nil {
		codecs[t] = c
	}
}

// CodecOf returns the codec for values that cross between processes. A type of
// the engine's that wraps a user's gives its own, through a ShuffleCodec method.
func CodecOf[V any](codecs Codecs) (codec.Codec[V], error) {
	if wrapper, ok := any((*V)(nil)).(interface {
		ShuffleCodec(Codecs) (codec.Codec[V], error)
	}); ok {
		return wrapper.ShuffleCodec(codecs)
	}
	c, err := codec.State[V]()
	if declared, ok := codecs[reflect.TypeFor[V]()].(codec.Codec[V]); ok && err != nil {
		c, err = schema.ForState(declared), nil
	}
	return c, err
}

// A Coder encodes the keys and values of one channel. It is safe for concurrent use.
type Coder interface {
	// Layout describes the keys and values, under a name.
	Layout(name string) schema.Store

	newChannel() channel
	append(dst []byte, l channel, i int) ([]byte, error)
	decode(l channel, m *Meta, data []byte) error
	text(l channel, i int) (key, value string)
}

type coder[K comparable, V any] struct {
	key   typeinfo.Order[K]
	value codec.Codec[V]
}

// Coder implements [Wire].
func (e *Edge[K, V]) Coder(codecs Codecs) (Coder, error) {
	key, keyErr := typeinfo.OrderOf[K]()
	value, valueErr := CodecOf[V](codecs)
	return &coder[K, V]{key, value}, errors.Join(keyErr, valueErr)
}

// Broadcasts implements [Wire].
func (e *Edge[K, V]) Broadcasts() bool { return e.Broadcast }

func (c *coder[K, V]) Layout(name string) schema.Store { return schema.Of[K](name, c.value) }

func (*coder[K, V]) newChannel() channel { return new(records[K, V]) }

func (c *coder[K, V]) append(dst []byte, l channel, i int) ([]byte, error) {
	r := &l.(*records[K, V]).list[i]
	if dst = c.key.Append(dst, r.Key); r.Deleted {
		return dst, nil
	}
	return c.value.Append(dst, r.Value)
}

func (c *coder[K, V]) decode(l channel, m *Meta, data []byte) (err error) {
	to := l.(*records[K, V])
	to.list = append(to.list, Record[K, V]{Meta: *m})
	r := &to.list[len(to.list)-1]
	if r.Key, data, err = c.key.Decode(data); err == nil && !m.Deleted {
		r.Value, err = c.value.Decode(data)
	}
	if err != nil {
		to.list = to.list[:len(to.list)-1]
	}
	return err
}

func (*coder[K, V]) text(l channel, i int) (key, value string) {
	r := &l.(*records[K, V]).list[i]
	return Encode(r.Key), Encode(r.Value)
}
