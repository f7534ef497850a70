package typeinfo

import (
	"testing"
	"time"
)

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
		"a number":                   {MayShare[int64, order](), false},
		"a value without pointers":   {MayShare[[]item, item](), false},
		"a time":                     {MayShare[[]time.Time, struct{ At time.Time }](), false},
		"a map of other things":      {MayShare[map[string]int, order](), false},
		"another kind of map":        {MayShare[map[string]int, map[string]bool](), false},
		"the same map":               {MayShare[struct{ M map[string]int }, map[string]int](), true},
		"a slice under another name": {MayShare[[]string, order](), true},
		"a pointer into an element":  {MayShare[*int64, order](), true},
		"whole values":               {MayShare[[]order, order](), true},
		"an interface":               {MayShare[[]any, order](), true},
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
	clone := PartialCloner[value]()(original)
	if clone.Counts["a"]++; original.Counts["a"] != 1 || clone.Extra != "kept" {
		t.Errorf("the original is %v, and its copy %v", original, clone)
	}
}
