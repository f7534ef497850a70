package table

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// CatchUp returns the time for an operator whose clock is the highest timestamp
// that it has seen, and which holds the watermark for the records that it keeps.
// If something downstream waits for that watermark, the clock keeps up with the
// input's too, or one task whose keys had gone quiet would stall them all.
func CatchUp(o *task.Op, clock *int64, watermark int64) int64 {
	if watermark == state.End {
		return state.End
	}
	if o.Timely {
		*clock = max(*clock, watermark)
	}
	return *clock
}
