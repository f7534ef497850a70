package changelog

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A Reader applies the records of one partition to a store's rows.
type Reader struct {
	Assembler
	Format     Format
	key, value []byte
}

// Apply gives the row of a record to each target, and returns its size. That is zero
// for a transaction's marker, and for a record that is only part of a row.
func (rd *Reader) Apply(r *kgo.Record, targets ...state.Backend) (size int, err error) {
	if r.Attrs.IsControl() {
		return 0, nil
	}
	value, whole := rd.Take(r)
	if !whole {
		return 0, nil
	}
	rd.key, rd.value, err = rd.Format.Decode(r, value, rd.key[:0], rd.value[:0])
	for i := 0; i < len(targets) && err == nil; i++ {
		if value == nil {
			err = targets[i].Delete(rd.key)
		} else {
			err = targets[i].Set(rd.key, rd.value)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("changelog %s/%d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	return len(rd.key) + len(rd.value), nil
}

// End refuses a row that is still incomplete at the end of the partition.
func (rd *Reader) End(tp admin.TopicPartition) error {
	if offset, broken := rd.Broken(); broken {
		return fmt.Errorf("changelog %v, offset %d: a large row lacks some of its parts; nothing but the application may write to a changelog, or delete from it: %s", tp, offset, admin.StartOver)
	}
	*rd = Reader{Format: rd.Format}
	return nil
}
