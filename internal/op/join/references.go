package join

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// references are the keys that some records or rows refer to. They are computed
// together, so that a store can load them before they are used.
type references struct {
	key  *types.Key
	of   KeyFunc
	size int // the most that it holds

	keys    types.Column
	present types.Selection // of keys
	results []reference
}

// A reference is a key, or nil if there is none or computing it has failed.
type reference struct {
	key types.Ptr
	err error
}

func newReferences(key *types.Key, of KeyFunc) *references {
	const size = 256
	return &references{key: key, of: of, size: size, keys: key.NewColumn(size), results: make([]reference, size)}
}

// compute sets result n to the reference of rows[n].
func (r *references) compute(b *task.Batch, rows types.Selection) {
	r.present = r.present[:0]
	clear(r.results[:len(rows)])
	// One Try serves all the rows up to the next failure.
	for n := 0; n < len(rows); n++ {
		if err := state.Try(func() {
			for ; n < len(rows); n++ {
				k, v, m := b.Record(rows[n])
				if to := r.keys.At(int32(n)); !m.Deleted && r.of(to, k, v) {
					r.key.MustNormalize(to)
					r.results[n].key, r.present = to, append(r.present, int32(n))
				}
			}
		}); err != nil {
			r.results[n].err = err
		}
	}
}
