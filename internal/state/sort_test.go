package state

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func checkSort[K cmp.Ordered](t *testing.T, keys []K) {
	t.Helper()
	tab := newTable[K, struct{}](cmp.Compare[K])
	for _, k := range keys {
		if i, h := tab.find(k); i < 0 {
			tab.insert(k, h, struct{}{})
		}
	}
	var got []K
	for _, i := range tab.inOrder() {
		got = append(got, tab.entries[i].key)
	}
	if want := slices.Compact(slices.Sorted(slices.Values(keys))); !slices.Equal(got, want) {
		t.Errorf("sorted %d keys as\n%v\nwant\n%v", len(want), got, want)
	}
}

func TestTablesSortKeysInTheirNaturalOrder(t *testing.T) {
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
