package sketch

import (
	"encoding"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/types"
)

type storable interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func storableAt(f aggregator.Function, acc types.Ptr) storable {
	return f.Acc.Reflect(acc).Addr().Interface().(storable)
}

// resultOf shares some values among accumulators, takes each through its stored form, and merges them.
func resultOf[R, T any](t *testing.T, f aggregator.Function, values []T, parts int) (result R) {
	whole := f.Acc.New()
	for part := range slices.Chunk(values, len(values)/parts+1) {
		acc, restored := f.Acc.New(), f.Acc.New()
		for i := range part {
			f.Add(acc, types.Ptr(&part[i]), nil)
		}
		data, err := storableAt(f, acc).MarshalBinary()
		if err == nil {
			err = storableAt(f, restored).UnmarshalBinary(data)
		}
		if err != nil {
			t.Fatal(err)
		}
		f.Merge(whole, restored)
	}
	copied := f.Acc.Box(whole)
	f.Clone(copied)
	var other T
	f.Add(whole, types.Ptr(&other), nil)
	if present, err := f.Finish(types.Ptr(&result), copied); !present || err != nil {
		t.Fatalf("there is no result: %v", err)
	}
	return result
}

func TestDistinctCountsHaveTheStatedError(t *testing.T) {
	f, r := distinct(types.Int64), rand.New(rand.NewPCG(1, 2))
	var squares, large float64
	for _, n := range append([]int{1, 2, 100, 1000, 5000, 7000, 8000, 9000, 12000, 20000, 300000}, slices.Repeat([]int{30000, 60000}, 10)...) {
		values, first := make([]int64, n+n/4), r.Int64()
		for i := range values {
			values[i] = first + int64(i%n)
		}
		got := resultOf[int64](t, f, values, 1)
		off := math.Abs(float64(got)-float64(n)) / float64(n)
		if n <= 5000 && off > max(0.001, 1/float64(n)) || off > 0.03 {
			t.Errorf("%d values are taken for %d", n, got)
		}
		if n > 20000 {
			squares, large = squares+off*off, large+1
			continue
		}
		r.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		if again := resultOf[int64](t, f, values, 7); again != got {
			t.Errorf("%d values are taken for %d, and in another order for %d", n, got, again)
		}
	}
	// So few samples measure it to within about a sixth.
	if standard := math.Sqrt(squares / large); standard > 0.0081*1.3 {
		t.Errorf("the standard error is %.2f%%", 100*standard)
	}
}

func TestQuantilesHaveTheStatedError(t *testing.T) {
	qs, r := []float64{0, 0.001, 0.25, 0.5, 0.9, 0.99, 0.999, 1}, rand.New(rand.NewPCG(3, 4))
	f := quantiles(types.Of[float64](), qs)
	for name, draw := range map[string]func() float64{
		"uniform": r.Float64, "either sign": r.NormFloat64, "constant": func() float64 { return 42 },
		"long tail": func() float64 { return math.Exp(30 * r.NormFloat64()) }, "many zeros": func() float64 { return float64(r.IntN(3) - 1) },
	} {
		for _, n := range []int{1, 2, 11, 20000} {
			values := make([]float64, n)
			for i := range values {
				values[i] = draw()
			}
			got := resultOf[[]float64](t, f, values, 5)
			if slices.Sort(values); !slices.Equal(got, resultOf[[]float64](t, f, values, 1)) {
				t.Errorf("%s: the order of %d values makes a difference", name, n)
			}
			for i, q := range qs {
				near := func(rank float64) bool {
					return math.Abs(got[i]-values[int(rank)]) <= math.Abs(values[int(rank)])*relativeError*(1+1e-9)*math.Ceil(q*(1-q))
				}
				if rank := q * float64(n-1); !near(math.Floor(rank)) && !near(math.Ceil(rank)) {
					t.Errorf("%s: quantile %v of %d values is %v, want %v", name, q, n, got[i], values[int(rank)])
				}
			}
		}
	}
}

// The bytes are from another process, so a hash that varied would count their values again.
func TestVersion1IsStillRead(t *testing.T) {
	text, number := "ann", 250.0
	for _, c := range []struct {
		f            aggregator.Function
		value        types.Ptr
		result       *types.Type
		stored, want string
	}{
		{distinct(types.Of[string]()), types.Ptr(&text), types.Int64, "01020e000100000001010235a8000000000000000000000000", "1"},
		{quantile(types.Of[float64](), 0.5), types.Ptr(&number), types.Of[float64](), "01406f400000000000406f4000000000003ff00000000000000901a804", "250"},
	} {
		fresh, acc, result := c.f.Acc.New(), c.f.Acc.New(), c.result.New()
		c.f.Add(fresh, c.value, nil)
		data, _ := storableAt(c.f, fresh).MarshalBinary()
		if hex.EncodeToString(data) != c.stored {
			t.Errorf("%s is stored as %x", c.f.Name, data)
		}
		if err := storableAt(c.f, acc).UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		c.f.Add(acc, c.value, nil)
		if _, _ = c.f.Finish(result, acc); fmt.Sprint(c.result.Any(result)) != c.want {
			t.Errorf("%s gives %v", c.f.Name, c.result.Any(result))
		}
		for n := 2; n < len(data); n++ {
			if storableAt(c.f, c.f.Acc.New()).UnmarshalBinary(data[:n]) == nil {
				t.Errorf("%s is read from %d of its %d bytes", c.f.Name, n, len(data))
			}
		}
		data[0]++
		if err := storableAt(c.f, acc).UnmarshalBinary(data); err == nil || !strings.Contains(err.Error(), "format 2, and this release reads 1") {
			t.Errorf("a newer %s gives %v", c.f.Name, err)
		}
	}
}
