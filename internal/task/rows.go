package task

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

// TableRows is a [Decoder] of a table's topic, for a runtime that has to compare
// the table's store with the topic. Keys and values are as the store has them.
type TableRows struct {
	d     *Decoder
	codec types.Codec

	key, value []byte
}

// NewTableRows takes the codec of the store's values.
func NewTableRows(d *Decoder, values types.Codec) *TableRows { return &TableRows{d: d, codec: values} }

// Decode visits a batch without processing it, so its Decoder must be one that
// has no other use. A record that has no row comes with the cause.
func (t *TableRows) Decode(batch []Encoded, visit func(index int, key, value []byte, cause error) error) error {
	t.d.Load(batch)
	failures := t.d.failures
	for i := range batch {
		var key, value []byte
		var cause error
		if len(failures) > 0 && failures[0].index == i {
			cause, failures = failures[0].cause, failures[1:]
		} else {
			key, value, cause = t.encode(t.d.records.Record(int32(i)))
		}
		if err := visit(i, key, value, cause); err != nil {
			return err
		}
	}
	return nil
}

// HaveOtherKeys reports whether a row of a batch comes with another key than the
// topic computes. Its Decoder must be as for Decode.
func (t *TableRows) HaveOtherKeys(batch []Encoded) bool {
	t.d.Load(batch)
	return slices.ContainsFunc(t.d.records.Meta, func(m Meta) bool { return m.Flags&otherKey != 0 })
}

// RefuseTombstones has the Decoder go on as if it had read such a row.
func (t *TableRows) RefuseTombstones() { t.d.otherKeys = true }

func (t *TableRows) encode(k, v types.Ptr, m *Meta) (key, value []byte, err error) {
	if t.key = t.d.Shape.Key.Append(t.key[:0], k); m.Deleted {
		return t.key, nil, nil
	}
	if m.Time == NoTime {
		m.Time = t.d.op.Now
	}
	t.value, err = t.codec.Append(binary.AppendVarint(t.value[:0], m.Time), v)
	return t.key, t.value, err
}

// Delete processes a tombstone that the topic no longer has. It is work for [Task.Run].
func (t *TableRows) Delete(key []byte, time int64) {
	k := t.d.Shape.Key.New()
	if _, err := t.d.Shape.Key.Decode(key, k); err != nil {
		Abort(fmt.Errorf("the table of topic %q has a malformed key: %w", t.d.Topic, err))
	}
	t.d.out.Emit(k, nil, &Meta{Time: time, Watermark: t.d.watermark})
	t.d.out.Flush()
}
