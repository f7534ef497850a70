package millrace_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/millracetest"
)

// expectSet takes what has been written to a topic, in any order.
func (d *driver) expectSet(t *testing.T, from topic, want []string) {
	t.Helper()
	var got []string
	for _, r := range millracetest.Records(d.Driver, from) {
		got = append(got, fmt.Sprintf("%s=%s@%d", r.Key, r.Value.Or("∅"), r.Time.UnixMilli()))
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("%s has\n\t%v\nwant\n\t%v", from.Name, got, want)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, want one with %q", err, text)
	}
}
