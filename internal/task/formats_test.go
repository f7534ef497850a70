package task

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// The numbers in this file are as version 1 of the manifest has them. Every later
// release must go on from them, so they never change.

func TestAdaptiveWatermarkOfVersion1(t *testing.T) {
	// Up to the time 10,000, 15 records came in order and 5 were 16 to 19 ms behind.
	saved := []int64{1, 10_000, 240, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 80}
	for _, c := range []struct {
		onTime float64
		want   int64
	}{
		{0.5, 10_000},
		{0.9, 10_000 - 19},
		{0.95, 10_000 - 19},  // 21 records are enough for one in 20
		{0.96, 10_000 - 500}, // but not for one in 25
	} {
		rule := Adaptive(c.onTime, 500)()
		if err := rule.Restore(saved); err != nil {
			t.Fatal(err)
		}
		if got, err := rule.Observe(nil, nil, &Meta{Time: 9_990}); got != c.want || err != nil {
			t.Errorf("to keep %v on time, the watermark is %d, %v; want %d", c.onTime, got, err, c.want)
		}
	}
}

func TestCustomWatermarkOfVersion1(t *testing.T) {
	text := types.Of[string]()
	c, err := coding.State(text)
	if err != nil {
		t.Fatal(err)
	}
	for want, saved := range map[string][]int64{
		"":            {2, 0},
		"one word":    {2, 8, 8029466375765324388},
		"état\x00 12": {2, 9, -4347816003342688207, 3602879701896396800},
	} {
		var seen []string
		rule := Custom(state.BoxCodec{Type: text, Codec: c}, func(s, _, _ types.Ptr, at time.Time) (time.Time, bool) {
			seen, *(*string)(s) = append(seen, *(*string)(s)), "stale"
			return at, true
		})()
		m := &Meta{Time: 1}
		_, before := rule.Observe(nil, nil, m)
		restored := rule.Restore(saved)
		_, after := rule.Observe(nil, nil, m)
		if err := errors.Join(before, restored, after); err != nil || !slices.Equal(seen, []string{"", want}) {
			t.Errorf("with %v restored between two records, they saw %q, %v; want %q second", saved, seen, err, want)
		}
	}
}
