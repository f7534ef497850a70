package types

import (
	"testing"
	"time"
)

func mayShare[A, V any]() bool { return MayShare(Of[A](), Of[V]()) }

func TestMayShare(t *testing.T) {
	type (
		tags  []string
		item  struct{ Price int64 }
		order struct {
			At    time.Time
			Tags  tags
			Items []item
		}
	)
	for name, test := range map[string]struct{ got, want bool }{
		"a number":                   {mayShare[int64, order](), false},
		"a value without pointers":   {mayShare[[]item, item](), false},
		"a time":                     {mayShare[[]time.Time, struct{ At time.Time }](), false},
		"a map of other things":      {mayShare[map[string]int, order](), false},
		"another kind of map":        {mayShare[map[string]int, map[string]bool](), false},
		"the same map":               {mayShare[struct{ M map[string]int }, map[string]int](), true},
		"a slice under another name": {mayShare[[]string, order](), true},
		"a pointer into an element":  {mayShare[*int64, order](), true},
		"whole values":               {mayShare[[]order, order](), true},
		"an interface":               {mayShare[[]any, order](), true},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
	}
}

func TestPartialClonerSharesOnlyWhatItCannotCopy(t *testing.T) {
	type value struct {
		Counts map[string]int
		Extra  any
	}
	original := value{map[string]int{"a": 1}, "kept"}
	clone := original
	Of[value]().PartialCloner()(Ptr(&clone))
	if clone.Counts["a"]++; original.Counts["a"] != 1 || clone.Extra != "kept" {
		t.Errorf("the original is %v, and its copy %v", original, clone)
	}
}
