package rank

import (
	"bytes"
	"cmp"
	"sort"
	"sync"

	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A List keeps the best values of a window in an accumulator that is a slice, best first.
// Among values whose fields are equal, the one with the lower encoding is better.
type List struct {
	N     int
	Order Order
	Value *types.Type
	Codec types.Codec

	// Insert puts v in a slice at an index, and cuts the slice to n values.
	Insert func(slice types.Ptr, at int, v types.Ptr, n int)
}

// Folds returns the functions of a window's aggregation, which all tasks may share. Each
// changes its accumulator in place, and copies it to the result.
func (l List) Folds(slice *types.Type) (add, merge udf.Func3) {
	pool := sync.Pool{New: func() any { return &comparer{l, newEncoder(l.Order), newEncoder(l.Order)} }}
	addAll := func(result, acc types.Ptr, values types.Column, n int) {
		c, _ := pool.Get().(*comparer)
		for i := range int32(n) {
			c.add(acc, values.At(i))
		}
		pool.Put(c)
		slice.Copy(result, acc)
	}
	add = func(result, _, acc, v types.Ptr) { addAll(result, acc, types.Column{Base: v}, 1) }
	merge = func(result, _, a, b types.Ptr) {
		values, n := l.Value.Elements(b)
		addAll(result, a, values, n)
	}
	return add, merge
}

type comparer struct {
	List
	own, other *encoder
}

func (c *comparer) add(slice, v types.Ptr) {
	c.own.encode(v)
	values, n := c.Value.Elements(slice)
	beats := func(i int) bool { return c.beats(v, values.At(int32(i))) }
	if n < c.N || beats(c.N-1) {
		c.Insert(slice, sort.Search(n, beats), v, c.N)
	}
}

// beats reports whether v, which own has encoded, is better than another value.
func (c *comparer) beats(v, other types.Ptr) bool {
	c.other.encode(other)
	if order := bytes.Compare(c.own.bytes, c.other.bytes); order != 0 {
		return order > 0
	}
	first, errA := c.Codec.Append(c.other.bytes[:0], v)
	both, errB := c.Codec.Append(first, other)
	if err := cmp.Or(errA, errB); err != nil {
		panic(err)
	}
	c.other.bytes = both
	return bytes.Compare(both[:len(first)], both[len(first):]) < 0
}
