package cell

import (
	"testing"
	"time"
)

func TestUTCDayAgreesWithPackageTime(t *testing.T) {
	const model = "1968-02-29T23:59:50Z"
	var day utcDay
	for i := range len(model) {
		for _, c := range "0123456789:-TZ /" {
			for _, cell := range []string{model, model[:i] + string(c) + model[i+1:]} {
				want, err := time.Parse(time.RFC3339, cell)
				if got, ok := day.parse(cell); ok != (err == nil) || got != want {
					t.Errorf("%s: got %v, %v; want %v, %v", cell, got, ok, want, err)
				}
			}
		}
	}
}
