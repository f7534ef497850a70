package job

import (
	"runtime/debug"
	"testing"
)

func TestTheDefaultBudgetFollowsTheLeastLimit(t *testing.T) {
	if got, limit := (Settings{}).WithDefaults().MemoryBytes, systemMemory(); got < limit/3 || got > limit/2 {
		t.Errorf("the budget is %d bytes of %d", got, limit)
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(264 << 20))
	if got := (Settings{}).WithDefaults().MemoryBytes; got != 100<<20 {
		t.Errorf("the budget is %d bytes under a GOMEMLIMIT of 264 MiB", got)
	}
}
