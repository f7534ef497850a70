package scenario

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
)

// timerScript has each record set or delete a timer, and some timers do so too. A
// timer emits the number of calls that its key has had, which shows their order.
func (b *builder) timerScript(p *processor, out output) script {
	calls := millrace.UseStore(p, millrace.Store[string, int64]{Name: b.name()})
	count := func(c millrace.Context, key string) int64 {
		n := calls.Get(c, key).Or(0) + 1
		calls.Put(c, key, n)
		return n
	}
	timers := millrace.UseTimers(p, b.name()+"-timers", millrace.EventTime)
	timers.OnFire(func(c millrace.Context, key string, at time.Time) error {
		out.Emit(c, fmt.Sprint(key, ":", at.UnixMilli()), count(c, key))
		switch at.UnixMilli() & 7 {
		case 0:
			timers.Set(c, at.Add(millis(3)))
		case 2:
			timers.Delete(c, at.Add(millis(1)))
		case 4:
			timers.Set(c, at.Add(millis(-1)))
		}
		return nil
	})
	size := b.Size
	return func(c millrace.Context, key string, v int64) {
		count(c, key)
		if at := c.Time().Add(millis(v / 4 % size)); v%4 == 0 {
			timers.Delete(c, at)
		} else {
			timers.Set(c, at)
		}
	}
}
