package task

import "github.com/millrace-streams/millrace/internal/state"

// Timing is how event time advances in a topic, but for what depends on its types.
type Timing struct {
	// Watermarked says that the topic declares a watermark.
	Watermarked bool

	// MaxDelay is how far the watermark trails the highest timestamp. It is
	// negative if the watermark is made another way, or not at all.
	MaxDelay int64

	// InOrder says that a timestamp that falls is worth a warning.
	InOrder bool

	// Ingress makes the wall clock both the records' time and the watermark.
	Ingress bool

	// IdleAfter is how long a partition is caught up before it is idle. Zero is never.
	IdleAfter int64

	// FollowClock moves the watermark at the wall clock's pace once the whole
	// [WatermarkGroup] has been caught up for IdleAfter.
	FollowClock bool
}

// clockTick is how often a watermark that follows the wall clock moves.
const clockTick = 100

// A partitionClock is the event time of one source partition.
type partitionClock struct {
	watermark int64
	highest   int64 // of the records' own times, or NoTime
	origin    uint32
	reader    *Op
	topic     uint32 // a hash of its name
	timing    *Timing
	progress  Progress

	caughtUp, idle, ended, following bool

	vacant bool // it is idle whenever it is caught up

	quietSince int64 // when it caught up or ended; state.End while it has a backlog
	followedAt int64 // when the wall clock last moved the watermark

	read     int64
	behind   int64    // records below the watermark
	lateness Lateness // by how much

	view    int           // its place in the task's View
	set     *partitionSet // if it stands for one, whose lowest partition view then is
	touched bool          // it is in a set, which has yet to take in its last use
}

// attach makes the partition an input of its task.
func (c *partitionClock) attach() {
	o, t := c.reader, c.reader.Task
	if t.member == nil {
		t.member = t.Group.join(t.Wake)
	}
	o.addInput(Input{From: &c.progress})
	o.partitions, t.partitionClocks = append(o.partitions, len(t.partitionClocks)), append(t.partitionClocks, c)
}

// CaughtUp says that the partition has no unread records, until the next Push,
// Reject or Behind. Only such a partition can become idle.
func (c *partitionClock) CaughtUp() { c.caughtUp = true }

// Behind says that the partition has unread records. A runtime must say so
// before each [Task.Run] for which it knows, even one that does not read them.
func (c *partitionClock) Behind() {
	c.caughtUp, c.quietSince, c.idle, c.progress.Idle = false, state.End, false, false
}

// Idle reports whether the tasks downstream are not waiting for the partition.
func (c *partitionClock) Idle() bool { return c.idle }

// End says that the partition has no more records, now or ever.
func (c *partitionClock) End() { c.ended = true }

// tickPartitions brings the source partitions up to the wall clock.
func (t *Task) tickPartitions() {
	if len(t.partitionClocks) == 0 {
		return
	}
	for _, c := range t.partitionClocks {
		if c.set != nil {
			c.set.sumUp()
		}
		if c.caughtUp || c.ended {
			c.quietSince = min(c.quietSince, t.Now)
		}
		timedOut := c.timing.IdleAfter > 0 && t.Now >= state.Add(c.quietSince, c.timing.IdleAfter)
		c.idle = (timedOut || c.vacant && c.caughtUp) && !c.ended && !c.timing.Ingress
	}
	t.member.report(t)
	for _, c := range t.partitionClocks {
		c.tick(t)
	}
}

func (c *partitionClock) tick(t *Task) {
	c.following = false
	switch {
	case c.ended:
		c.progress = Progress{Watermark: state.End, Reached: c.watermark}
		return
	case c.timing.Ingress:
		c.watermark = max(c.watermark, t.Now)
		c.reader.SetAlarm(t.Now + clockTick)
	case c.timing.IdleAfter == 0 || c.vacant:
	case !c.idle:
		c.reader.SetAlarm(state.Add(c.quietSince, c.timing.IdleAfter))
	case c.timing.FollowClock:
		c.follow(t)
	}
	if !t.Group.apart {
		c.progress = Progress{Watermark: c.watermark, Reached: c.watermark, Idle: c.idle}
		return
	}
	watermark := max(c.watermark, c.progress.Watermark)
	if c.idle {
		watermark = max(watermark, t.Group.idleWatermark(c.topic))
	}
	c.progress = Progress{Watermark: watermark, Reached: watermark}
}

// follow goes on from the topic's highest watermark by the time that has passed without
// input. Jumping to the wall clock instead would make the rest of an old input late.
func (c *partitionClock) follow(t *Task) {
	c.reader.SetAlarm(t.Now + clockTick)
	since, watermark := t.Group.allQuiet(c.topic, t.Now)
	if c.following = t.Now >= state.Add(since, c.timing.IdleAfter); c.following {
		c.watermark, c.followedAt = max(c.watermark, min(watermark, t.Horizon)), t.Now
	}
}

// noteBehind counts a record that came below the watermark.
func (c *partitionClock) noteBehind(m *Meta) {
	c.lateness.add(m.Watermark - m.Time)
	if c.behind++; c.behind == 1 && c.timing.InOrder {
		c.reader.Logger.Warn("a record is out of order in a topic that is declared InOrder, and may be late; sort the input, or declare a MaxDelay (further ones from this partition are only counted)",
			"record", c.reader.Place(m), "time", UTC(m.Time), "watermark", UTC(m.Watermark))
	}
}
