package dump

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The savepoint has every kind of store, with string keys and times early in 2020.
func TestEveryKindOfStore(t *testing.T) {
	log, m, err := job.OpenSavepoint(t.Context(), checkpoint.Dir("../../testdata/formats/v1/savepoint"))
	if err != nil {
		t.Fatal(err)
	}
	var decoded []string
	for _, store := range m.Stores {
		var last Row
		err := Rows(t.Context(), log, m, store, func(r Row) error {
			var key string
			when := r.Timestamp.Year() == 2020 || r.Start.Year() == 2020 || store.Name == "batches" || store.Name == "value"
			if last = r; r.RawKey == nil && (json.Unmarshal(r.Key, &key) != nil || !when || r.Value == nil != r.Deleted || !r.End.IsZero() && r.End.Before(r.Start)) {
				t.Errorf("%s has the row %s", store.Name, toJSON(r))
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
		if last.Key != nil {
			decoded = append(decoded, store.Name)
		}
	}
	slices.Sort(decoded)
	if got, want := strings.Join(decoded, " "), "batches hopping lefts lefts-fk-join-rights panes rights sessions sliced sliding tumbling updates updating value"; got != want {
		t.Errorf("the stores that were decoded are %s, want %s", got, want)
	}
}

func TestKeysAndValuesComeBackWithoutTheirTypes(t *testing.T) {
	type key struct {
		name  string
		N     int
		Inner struct {
			At   time.Time
			Pair [2]int8
		}
	}
	type value struct {
		When   *time.Time
		Big    uint64
		Ratios map[int]float64
	}
	k := key{name: "a\x00<b>", N: -5}
	k.Inner.At, k.Inner.Pair = time.Unix(1, 5), [2]int8{-1, 2}
	values := codec.CBOR[value]()
	d := must(decodersOf(schema.Of("s", reflect.TypeFor[key](), reflect.TypeFor[value](), coding.Erase[value](values))))

	got, rest, err := d.decodeKey(append(must(types.KeyOf(types.Of[key]())).Append(nil, types.Ptr(&k)), 7))
	if want := `{"name":"a\u0000<b>","N":-5,"Inner":{"At":"1970-01-01T00:00:01.000000005Z","Pair":[-1,2]}}`; string(got) != want || len(rest) != 1 || err != nil {
		t.Errorf("the key is %s, %v, %v", got, rest, err)
	}
	got = d.decodeValue(must(values.Append(nil, value{new(time.Unix(-1, 0)), math.MaxUint64, map[int]float64{1: math.NaN()}})))
	if want := `{"Big":18446744073709551615,"Ratios":{"1":"NaN"},"When":"1969-12-31T23:59:59Z"}`; string(got) != want {
		t.Errorf("the value is %s", got)
	}
	numbers := must(codec.State[int]())
	if got := valueDecoder(schema.OfCodec(coding.Erase[int](numbers), reflect.TypeFor[int]()))(must(numbers.Append(nil, -9))); string(got) != "-9" {
		t.Errorf("the number is %s", got)
	}
	if got := valueDecoder(schema.Layout{Format: "custom mine"})([]byte("1")); got != nil {
		t.Errorf("a value in the program's own codec is %s", got)
	}
}
