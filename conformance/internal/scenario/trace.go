package scenario

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/millrace-streams/millrace"
)

// A Trace is what a run of a scenario emitted, or why it stopped.
type Trace struct {
	// Taps has the output of every node under [Tap], and the records that it
	// found late under [LateTap].
	Taps  map[string][]Record `json:"taps,omitempty"`
	Error string              `json:"error,omitempty"`
}

// Tap names the output of a node.
func Tap(node int) string { return strconv.Itoa(node) }

// LateTap names the late records of one input of a node.
func LateTap(node, input int) string { return fmt.Sprintf("%d.late%d", node, input) }

// A Record is an output, with the step that caused it. A window's key is
// key:start:end, where the end is the last millisecond of a sliding window or a
// session, and one past the last of any other.
type Record struct {
	Step  int
	Key   string
	Value millrace.Optional[int64]
	Time  int64
}

func (r Record) String() string { return fmt.Sprintf("%s=%v@%d", r.Key, r.Value, r.Time) }

// MarshalText writes the fields with spaces between, and null for no value.
func (r Record) MarshalText() ([]byte, error) {
	value, err := r.Value.MarshalJSON()
	return fmt.Appendf(nil, "%d %s %s %d", r.Step, r.Key, value, r.Time), err
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Record) UnmarshalText(text []byte) error {
	var value []byte
	if _, err := fmt.Sscan(string(text), &r.Step, &r.Key, &value, &r.Time); err != nil {
		return fmt.Errorf("record %q: %w", text, err)
	}
	return r.Value.UnmarshalJSON(value)
}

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
