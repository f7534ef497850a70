package state

import "github.com/millrace-streams/millrace/internal/types"

// keysAhead is how many keys that are coming due are loaded together.
const keysAhead = 256

var firstRows = func() (rows [keysAhead]int32) {
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}()

// A keyBatch gathers copies of up to [keysAhead] keys, for a store to load.
type keyBatch struct {
	key  *types.Key
	keys types.Column
	len  int32
}

func (b *keyBatch) add(k types.Ptr) {
	if b.keys.Base == nil {
		b.keys = b.key.NewColumn(keysAhead)
	}
	b.key.Copy(b.keys.At(b.len), k)
	b.len++
}

func (b *keyBatch) rows() types.Selection { return firstRows[:b.len:b.len] }

func (b *keyBatch) reset() {
	b.key.Release(b.keys, 0, b.len)
	b.len = 0
}
