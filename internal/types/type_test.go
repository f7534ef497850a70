package types

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
)

type labeled struct {
	flag  bool
	label string
	n     int64
}

func TestStructIsLaidOutAsGoWould(t *testing.T) {
	typ, v := Struct(Of[bool](), Of[string](), Int64), labeled{true, "a", 7}
	if *As[string](typ.Field(Ptr(&v), 1)) != "a" || *As[int64](typ.Field(Ptr(&v), 2)) != 7 || typ.Size != Of[labeled]().Size || typ.Flat {
		t.Fatalf("%v has another layout than %T", typ, v)
	}
	box := typ.Box(Ptr(&v))
	if typ.Clear(Ptr(&v)); v != (labeled{}) || *As[labeled](box) != (labeled{true, "a", 7}) {
		t.Errorf("the cleared value is %v, and its earlier copy %v", v, *As[labeled](box))
	}
	if typ.Box(nil) != nil {
		t.Error("an absent value has a box")
	}
}

func TestGatherFromFields(t *testing.T) {
	rows := ColumnOf([]labeled{{label: "a", n: 1}, {label: "b", n: 2}, {label: "c", n: 3}})
	labels, numbers := make([]string, 3), make([]int64, 3)
	Of[string]().Gather(ColumnOf(labels), Of[labeled]().FieldOf(rows, 1), Selection{0, 2})
	Int64.Gather(ColumnOf(numbers), Of[labeled]().FieldOf(rows.From(1), 2), Selection{0, 1})
	if !slices.Equal(labels, []string{"a", "c", ""}) || !slices.Equal(numbers, []int64{2, 3, 0}) {
		t.Errorf("got %q and %v", labels, numbers)
	}
}

func TestColumnGrowsAndReleases(t *testing.T) {
	const n = 100
	typ := Of[string]()
	c := typ.NewColumn(n)
	for i := range int32(n) {
		*As[string](c.At(i)) = "value " + strconv.Itoa(int(i))
	}
	c = typ.Grow(c, n, 2*n)
	typ.Release(c, 1, 3)
	typ.Release(c, 10, 90)
	runtime.GC()
	for i := range int32(2 * n) {
		want := "value " + strconv.Itoa(int(i))
		if i >= 1 && i < 3 || i >= 10 && i < 90 || i >= n {
			want = ""
		}
		if got := *As[string](c.At(i)); got != want {
			t.Errorf("value %d is %q, want %q", i, got, want)
		}
	}
}
