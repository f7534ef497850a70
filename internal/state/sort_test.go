package state

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/types"
)

func checkSort[K cmp.Ordered](t *testing.T, keys []K) {
	t.Helper()
	key, err := types.KeyOf(types.Of[K]())
	if err != nil {
		t.Fatal(err)
	}
	tab := NewTable(key, types.Empty)
	for _, k := range keys {
		if i, h := tab.Find(types.Ptr(&k)); i < 0 {
			tab.Insert(types.Ptr(&k), h)
		}
	}
	var got []K
	for _, i := range tab.inOrder(0) {
		got = append(got, *(*K)(tab.Key(i)))
	}
	if want := slices.Compact(slices.Sorted(slices.Values(keys))); !slices.Equal(got, want) {
		t.Errorf("sorted %d keys as\n%v\nwant\n%v", len(want), got, want)
	}
}

func TestTablesSortKeysInTheirNaturalOrder(t *testing.T) {
	const minRadix = 128 // where types.Key.Sort changes its method
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, minRadix - 1, minRadix, 8 * minRadix} {
		for _, prefix := range []string{"", "a long prefix that they share"} {
			signed, unsigned, texts := []int64{math.MinInt64, math.MaxInt64}, []uint64{}, []string{prefix}
			for range n {
				word := random.Uint64() >> random.IntN(64)
				signed, unsigned = append(signed, int64(word), -int64(word)), append(unsigned, word)
				// Few letters make ties in the first eight bytes, and zeros look like padding.
				var text strings.Builder
				for range random.IntN(14) {
					text.WriteByte("\x00\x00\x00a\xff"[random.IntN(5)])
				}
				texts = append(texts, prefix+text.String())
			}
			checkSort(t, signed)
			checkSort(t, unsigned)
			checkSort(t, texts)
		}
	}
}
