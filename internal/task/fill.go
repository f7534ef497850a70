package task

import (
	"time"

	"github.com/millrace-streams/millrace/internal/types"
)

// AddInput is [Buffer.Add] for a record that has yet to be prepared. It has no key if
// k is nil, and no time if that is zero. One whose time is refused is added all the
// same, so that it can be rejected.
func (b *Buffer) AddInput(k, v types.Ptr, at time.Time, offset int64, headers Headers) (err error) {
	m := Meta{Time: NoTime, Offset: offset, Headers: headers}
	if !at.IsZero() {
		m.Time, err = Millis(at)
	}
	if k != nil {
		b.Add(k, v, &m)
		return err
	}
	k, _, added := b.Record(b.Add(b.Key.Zero(), v, &m))
	b.DropKey(k, added)
	return err
}
