package task

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// TableRows is a [Decoder] of a table's topic, for a runtime that has to compare
// the table's store with the topic. Keys and values are as the store has them.
type TableRows interface {
	// Decode visits a batch without processing it, so its Decoder must be one that
	// has no other use. A record that has no row comes with the cause.
	Decode(batch []Encoded, visit func(index int, key, value []byte, cause error) error) error

	// Delete processes a tombstone that the topic no longer has. It is work for [Task.Run].
	Delete(key []byte, time int64)

	// HaveOtherKeys reports whether a row of a batch comes with another key than the
	// topic computes. Its Decoder must be as for Decode.
	HaveOtherKeys(batch []Encoded) bool

	// RefuseTombstones has the Decoder go on as if it had read such a row.
	RefuseTombstones()
}

type tableRows[K comparable, V any] struct {
	d     *decoder[K, V]
	order typeinfo.Order[K]
	codec codec.Codec[V]

	key, value []byte
}

// NewTableRows takes a Decoder of these types, and the codec of the store's values.
func NewTableRows[K comparable, V any](d Decoder, values codec.Codec[V]) TableRows {
	order, _ := typeinfo.OrderOf[K]() // The store has checked its keys.
	return &tableRows[K, V]{d: d.(*decoder[K, V]), order: order, codec: values}
}

func (t *tableRows[K, V]) Decode(batch []Encoded, visit func(int, []byte, []byte, error) error) error {
	t.d.Load(batch)
	failures := t.d.failures
	for i := range batch {
		var key, value []byte
		var cause error
		if len(failures) > 0 && failures[0].index == i {
			cause, failures = failures[0].cause, failures[1:]
		} else {
			key, value, cause = t.encode(&t.d.records[i])
		}
		if err := visit(i, key, value, cause); err != nil {
			return err
		}
	}
	return nil
}

func (t *tableRows[K, V]) HaveOtherKeys(batch []Encoded) bool {
	t.d.Load(batch)
	for i := range t.d.records {
		if t.d.records[i].Flags&otherKey != 0 {
			return true
		}
	}
	return false
}

func (t *tableRows[K, V]) RefuseTombstones() { t.d.otherKeys = true }

func (t *tableRows[K, V]) encode(r *Record[K, V]) (key, value []byte, err error) {
	if t.key = t.order.Append(t.key[:0], r.Key); r.Deleted {
		return t.key, nil, nil
	}
	if r.Time == NoTime {
		r.Time = t.d.op.Now
	}
	t.value, err = t.codec.Append(binary.AppendVarint(t.value[:0], r.Time), r.Value)
	return t.key, t.value, err
}

func (t *tableRows[K, V]) Delete(key []byte, time int64) {
	k, _, err := t.order.Decode(key)
	if err != nil {
		Abort(fmt.Errorf("the table of topic %q has a malformed key: %w", t.d.Topic, err))
	}
	t.d.out.EmitAll([]Record[K, V]{{Key: k, Meta: Meta{Time: time, Watermark: t.d.watermark, Deleted: true}}})
}
