package codec

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

func TestJSONAgreesWithTheStandardLibrary(t *testing.T) {
	type tagged struct {
		*Extra
		List  *[]int             `json:",omitempty"`
		At    time.Time          `json:",omitzero"`
		Links map[string]*tagged `json:"links,omitempty"`
		Twice **string
		Cells map[uint8]Optional[Extra]
		One   [1]*tagged
	}
	type quoted struct {
		N int `json:",string"`
	}
	agrees[record](t)
	agrees[tagged](t)
	agrees[quoted](t)
	agrees[map[label][]float64](t)
}

// agrees compares the codec with encoding/json on random values of T and on
// their encodings with one byte changed.
func agrees[T any](t *testing.T) {
	t.Helper()
	c := JSON[T]()
	if err := Check(c); err != nil {
		t.Fatal(err)
	}
	const alphabet = "{}[]\",:\\0123456789-+.eEnu aN\x00\xff"
	for seed := range uint64(100) {
		v := random[T](seed, false)
		want, err := json.Marshal(&v)
		if got := mustAppend(t, c, v); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d: %v\ngot  %s\nwant %s", seed, err, got, want)
		}
		r := rand.New(rand.NewPCG(seed, 3))
		for i := range 30 {
			data, at := bytes.Clone(want), r.IntN(len(want))
			if i > 0 {
				data[at] = alphabet[r.IntN(len(alphabet))]
			}
			near := string(data[max(0, at-30):min(len(data), at+30)])
			var theirs T
			theirErr := json.Unmarshal(data, &theirs)
			ours, err := c.Decode(data)
			clear(data)
			_, _ = c.Decode(want) // Reuses any pooled buffer that the result points into.
			if (err == nil) != (theirErr == nil) || err == nil && !reflect.DeepEqual(ours, theirs) {
				t.Errorf("seed %d: results differ near %q; errors %v and %v", seed, near, err, theirErr)
			}
		}
	}
}

func TestFailedAppendLeavesTheBuffer(t *testing.T) {
	got, err := JSON[[]float64]().Append([]byte("head"), []float64{1, math.NaN()})
	if err == nil || string(got) != "head" {
		t.Errorf("got %q, %v", got, err)
	}
}
