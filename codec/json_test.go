package codec

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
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

var stricter = regexp.MustCompile(`is missing|appears twice|not UTF-8|surrogate|elements, not|none of the type's fields`)

// agrees compares the codec with encoding/json on random values of T and on
// their encodings with one byte changed. The codec may refuse such a one where
// encoding/json would invent a value, and read a spelling that it does not know.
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
			valid := json.Valid(data)
			clear(data)
			_, _ = c.Decode(want) // Reuses any pooled buffer that the result points into.
			agreed := reflect.DeepEqual(ours, theirs)
			switch {
			case i == 0:
				agreed = agreed && err == nil
			case err != nil:
				agreed = theirErr != nil || stricter.MatchString(err.Error())
			case theirErr != nil:
				agreed = valid
			}
			if !agreed {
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

func TestJSONOptionsAreTheRemedies(t *testing.T) {
	york, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	want := time.Date(2024, 11, 3, 6, 30, 0, 0, time.UTC)
	for _, row := range []struct {
		text, option string
		before       JSONOptions
		after        JSONOptions
	}{
		{`"2024-11-03 06:30"`, "Zone", JSONOptions{}, JSONOptions{Zone: time.UTC}},
		{`"2024-11-03 01:30"`, "RepeatedHour", JSONOptions{Zone: york}, JSONOptions{Zone: york, RepeatedHour: Later}},
		{`"3/11/2024 06:30Z"`, "TimeLayout", JSONOptions{}, JSONOptions{TimeLayout: "2/1/2006 15:04Z07:00"}},
	} {
		if _, err := JSONWith[time.Time](row.before).Decode([]byte(row.text)); err == nil || !strings.Contains(err.Error(), "codec.JSONOptions."+row.option) {
			t.Errorf("%s: got the error %v", row.text, err)
		}
		if got, err := JSONWith[time.Time](row.after).Decode([]byte(row.text)); !got.Equal(want) {
			t.Errorf("%s: got %v, %v", row.text, got, err)
		}
	}
	if Check(JSONWith[time.Time](JSONOptions{Decimal: ';'})) == nil {
		t.Error("a semicolon passed for a decimal mark")
	}
}
