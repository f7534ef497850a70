package millracetest

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op"
)

// Timers returns the times of each key's pending timers of a name, earliest first.
func Timers[K comparable](d *Driver, name string) map[K][]time.Time {
	d.tb.Helper()
	timers := map[K][]time.Time{}
	inspect(d, name, func(t *op.Timers[K]) {
		t.Each(func(k K, at int64) { timers[k] = append(timers[k], utc(at)) })
	})
	return timers
}
