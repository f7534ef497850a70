package state

import (
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Schema says how a store's rows are named and encoded.
type Schema[K comparable, V any] struct {
	Name  string
	Order typeinfo.Order[K]
	Codec codec.Codec[V]
}

// A space is the rows of a backend that start with one prefix.
type space struct {
	set       *Set
	useCounts *useCounts
	name      string
	prefix    []byte
}

// within returns the part of sp whose keys go on with k.
func within[K comparable](sp space, order typeinfo.Order[K], k K) space {
	sp.prefix = order.Append(slices.Clip(sp.prefix), k)
	return sp
}

// keyOf returns the backend's key for k, which is valid until the next call.
func keyOf[K comparable](sp *space, order *typeinfo.Order[K], k K) []byte {
	sp.set.key = order.Append(append(sp.set.key[:0], sp.prefix...), k)
	return sp.set.key
}

func (sp *space) check(err error) {
	if err != nil {
		panic(Fault{fmt.Errorf("store %q: %w", sp.name, err)})
	}
}

// guard, when deferred, makes a Fault of a codec's panic. Otherwise a processor
// that was using the store would put it down to its record, and go on without
// the rows that were being written.
func (sp *space) guard() {
	switch r := recover().(type) {
	case nil:
	case Fault:
		panic(r)
	default:
		sp.check(fmt.Errorf("panic: %v\n\n%s", r, debug.Stack()))
	}
}

// put writes a row whose value is head followed by v.
func put[K comparable, V any](sp *space, schema *Schema[K, V], k K, head []byte, v V) {
	defer sp.guard()
	set := sp.set
	var err error
	if set.value, err = schema.Codec.Append(append(set.value[:0], head...), v); err != nil {
		sp.check(fmt.Errorf("cannot encode the value of key %v: %w; mend the value or give the store another Codec", k, err))
	}
	key := keyOf(sp, &schema.Order, k)
	if set.journal != nil {
		journalSet(sp, k, key, set.value)
	}
	sp.check(set.backend.Set(key, set.value))
	sp.wrote()
}

func (sp *space) delete(key []byte) {
	if sp.set.journal != nil {
		sp.check(sp.set.journal.Delete(key))
	}
	sp.check(sp.set.backend.Delete(key))
	sp.wrote()
}

func (sp *space) wrote() {
	sp.set.writes++
	sp.useCounts.writes++
}

func decodeKey[K comparable](sp *space, order *typeinfo.Order[K], data []byte) (K, []byte) {
	k, rest, err := order.Decode(data)
	sp.checkSaved("key", err)
	return k, rest
}

func decodeValue[V any](sp *space, c codec.Codec[V], data []byte) V {
	defer sp.guard()
	v, err := c.Decode(data)
	sp.checkSaved("value", err)
	return v
}

func (sp *space) checkSaved(part string, err error) {
	if err != nil {
		sp.check(fmt.Errorf("cannot decode a saved %s: %w; if the store's type has changed, change it back or start with new state", part, err))
	}
}

// A Bound is one end of a [Range]. The zero Bound is no limit.
type Bound[K comparable] struct {
	Key      K
	Set      bool
	Excluded bool
}

// At returns the Bound that includes k.
func At[K comparable](k K) Bound[K] { return Bound[K]{Key: k, Set: true} }

// Past returns the Bound that excludes k.
func Past[K comparable](k K) Bound[K] { return Bound[K]{Key: k, Set: true, Excluded: true} }

// A Range is the keys from Low to High, in ascending order unless Reverse.
type Range[K comparable] struct {
	Low, High Bound[K]
	Reverse   bool
}

// ends returns the bounds in the order that a scan meets them.
func (r *Range[K]) ends() (start, stop *Bound[K]) {
	if r.Reverse {
		return &r.High, &r.Low
	}
	return &r.Low, &r.High
}

// walk visits a Range by seeking each row from the one before, so the loop's
// body is free to change the store.
func walk[K comparable, R any](r Range[K], compare func(a, b K) int, seek func(from Bound[K], reverse bool) (K, R, bool)) iter.Seq2[K, R] {
	return func(yield func(K, R) bool) {
		start, stop := r.ends()
		for from := *start; ; {
			k, row, ok := seek(from, r.Reverse)
			if ok && stop.Set {
				c := compare(k, stop.Key)
				ok = c != 0 && (c > 0) == r.Reverse || c == 0 && !stop.Excluded
			}
			if !ok || !yield(k, row) {
				return
			}
			from = Past(k)
		}
	}
}

// scan reads a Range from the Disk. It passes visit each row's key and value,
// without the bytes of the key that follow K.
func scan[K comparable](sp *space, order *typeinfo.Order[K], r Range[K], visit func(k K, value []byte) bool) {
	from, to := sp.prefix, Successor(sp.prefix)
	if r.Low.Set {
		if from = order.Append(slices.Clip(sp.prefix), r.Low.Key); r.Low.Excluded {
			from = Successor(from)
		}
	}
	if r.High.Set {
		if to = order.Append(slices.Clip(sp.prefix), r.High.Key); !r.High.Excluded {
			to = Successor(to)
		}
	}
	if slices.Compare(from, to) >= 0 {
		return
	}
	sp.useCounts.misses++
	sp.check(sp.set.disk.Scan(from, to, r.Reverse, func(key, value []byte) bool {
		k, _ := decodeKey(sp, order, key[len(sp.prefix):])
		return visit(k, value)
	}))
}

// from returns the Range that starts at b and has no other end.
func from[K comparable](b Bound[K], reverse bool) Range[K] {
	if reverse {
		return Range[K]{High: b, Reverse: true}
	}
	return Range[K]{Low: b}
}

// seekKey returns the first K on the Disk from b on.
func seekKey[K comparable](sp *space, order *typeinfo.Order[K], b Bound[K], reverse bool) (key K, ok bool) {
	scan(sp, order, from(b, reverse), func(k K, _ []byte) bool {
		key, ok = k, true
		return false
	})
	return key, ok
}

// Successor returns the least key above all that start with prefix. There is
// one, because a store's ID ends in a byte below 0x80.
func Successor(prefix []byte) []byte {
	n := len(prefix)
	for prefix[n-1] == 0xff {
		n--
	}
	next := slices.Clone(prefix[:n])
	next[n-1]++
	return next
}
