package scenario

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// Never is the step at which equal outputs differ.
const Never = math.MaxInt

// FirstDifference returns the step at which two outputs part.
func FirstDifference(a, b []Record) int {
	for i := range max(len(a), len(b)) {
		switch {
		case i == len(a):
			return b[i].Step
		case i == len(b):
			return a[i].Step
		case a[i] != b[i]:
			return min(a[i].Step, b[i].Step)
		}
	}
	return Never
}

// ByContent orders records by all but their steps.
func ByContent(a, b Record) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Time, b.Time), cmp.Compare(a.Value.Value, b.Value.Value))
}

// Describe lists a peer's output and Millrace's, which part at a step.
func Describe(what string, step int, peer string, theirs, ours []Record) string {
	list := func(records []Record) string {
		var b strings.Builder
		for i, r := range records {
			if i == 0 || r.Step != records[i-1].Step {
				fmt.Fprintf(&b, " [%d]", r.Step)
			}
			fmt.Fprint(&b, " ", r)
		}
		return b.String()
	}
	return fmt.Sprintf("there is a difference in %s at step %d\n  %-14s%s\n  %-14s%s", what, step, peer+":", list(theirs), "Millrace:", list(ours))
}
