package scenario

import (
	"fmt"
	"strconv"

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
