package apitest_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// ticking returns a driver whose processor writes a record at each punctuation,
// and cancels it at the record "stop" or the time 5000.
func ticking(t *testing.T, in topic, clock millrace.Clock, interval int) *driver {
	w := newWorkbench()
	var tick millrace.Punctuation
	tick = millrace.Punctuate(w.Processor, clock, ms(interval), func(c millrace.Context, now time.Time) error {
		if w.output.Emit(c, "tick", fmt.Sprint(now.UnixMilli(), "/", c.Origin())); now.Equal(at(5000)) {
			tick.Cancel(c)
		}
		return nil
	})
	w.on(in, func(c millrace.Context, _, v string) string {
		if v == "stop" {
			tick.Cancel(c)
		}
		return ""
	})
	return &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{Now: at(1050)})}
}

func TestPunctuationByEventTime(t *testing.T) {
	for _, in := range []topic{unmarked, ordered("in")} {
		d := ticking(t, in, millrace.EventTime, 10)
		d.send("in", "k=@3 k=@9 k=@10 k=@37 k=@39 k=@2 k=@40 k=@99999999 k=@41")
		d.expect(t, "tick=3/none@3 tick=10/none@10 tick=37/none@37 tick=40/none@40")
		d.Restart()
		d.send("in", "k=@41 k=@5000 k=@6000")
		d.Finish()
		d.expect(t, "tick=41/none@41 tick=5000/none@5000")
	}
}

func TestPunctuationFollowsTheWatermarkAndCatchesUpAtTheEnd(t *testing.T) {
	d := ticking(t, delayed("in", 20), millrace.EventTime, 10)
	d.send("in", "k=@3 k=@9 k=@10")
	d.expect(t, "tick=-17/none@-17 tick=-10/none@-10")
	d.Finish()
	d.expect(t, "tick=10/none@10")
}

func TestPunctuationByWallClock(t *testing.T) {
	d := ticking(t, ordered("in"), millrace.WallClock, 100)
	for _, millis := range []int{99, 251, 49, 1} {
		d.Sleep(ms(millis))
	}
	d.expect(t, "tick=1400/none@1400 tick=1450/none@1450")
	d.send("in", "k=@2000")
	d.Sleep(ms(100))
	d.expect(t, "tick=1550/none@2000")
	d.send("in", "k=stop@2000")
	d.Sleep(time.Hour)
	d.expect(t, "")
}

func TestPunctuationEmitsThePartitionsOwnKeys(t *testing.T) {
	w := newWorkbench()
	last := millrace.UseStore(w.Processor, millrace.Store[string, string]{Name: "last"})
	millrace.Punctuate(w.Processor, millrace.WallClock, time.Second, func(c millrace.Context, _ time.Time) error {
		for k, v := range last.All(c) {
			w.output.Emit(c.WithTime(at(1)), k, v)
			last.Delete(c, k)
		}
		return nil
	})
	w.on(unmarked, func(c millrace.Context, k, v string) string {
		last.Put(c, k, v)
		return ""
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "a=1@1 b=2@1 c=3@1 d=4@1 e=5@1 a=6@1")
		d.Sleep(time.Second)
		d.Sleep(time.Second)
		d.expect(t, "a=6@1 b=2@1 c=3@1 d=4@1 e=5@1")
	})
}

// timing returns a topology in which the value +t sets a timer and -t deletes one.
// Each timer writes its time, and then calls again.
func timing(clock millrace.Clock, again func(millrace.Context, millrace.Timers[string], time.Time) error) workbench {
	w := newWorkbench()
	timers := millrace.UseTimers(w.Processor, "timers", clock)
	timers.OnFire(func(c millrace.Context, k string, due time.Time) error {
		if w.output.Emit(c, k, fmt.Sprint(due.UnixMilli())); again == nil {
			return nil
		}
		return again(c, timers, due)
	})
	w.on(ordered("in"), func(c millrace.Context, _, v string) string {
		if millis, _ := strconv.ParseInt(v, 10, 64); millis > 0 {
			timers.Set(c, at(millis))
		} else if millis < 0 {
			timers.Delete(c, at(-millis))
		}
		return ""
	})
	return w
}

func TestEventTimers(t *testing.T) {
	everywhere(t, timing(millrace.EventTime, nil).topology, func(t *testing.T, d *driver) {
		d.send("in", "b=+20@1 a=+20@1 a=+20@2 c=+10@3 c=+15@4 c=-15@5 a=-10@6 a=+99@7 z=@10")
		d.expect(t, "")
		if got := millracetest.Timers[string](d.Driver, "timers"); len(got) != 3 || len(got["a"]) != 2 || !got["a"][1].Equal(at(99)) {
			t.Errorf("the timers are %v", got)
		}
		d.send("in", "z=@21")
		d.expect(t, "c=10@10 a=20@20 b=20@20")
		d.send("in", "a=+5@30")
		d.expect(t, "a=5@21")
		d.Commit()
		d.restarts = false
		d.send("in", "a=-99@31 b=+50@31")
		d.Crash()
		d.Finish()
		d.expect(t, "a=99@99")
		d.Restart()
		d.expect(t, "")
	})
}

func TestWallClockTimers(t *testing.T) {
	everywhereWith(t, timing(millrace.WallClock, nil).topology, millracetest.Config{Now: at(1000)}, func(t *testing.T, d *driver) {
		d.send("in", "b=+1100@1 a=+1100@1 a=+1100@1 a=+1050@1 a=-1050@1 a=+900@1 c=+1200@1 c=+9000@1")
		d.expect(t, "a=900@900")
		d.Sleep(ms(99))
		d.expect(t, "")
		d.Sleep(ms(1))
		d.expect(t, "a=1100@1100 b=1100@1100")
		d.send("in", "z=@3000")
		d.Sleep(time.Second)
		d.expect(t, "c=1200@3000")
		d.Finish()
		d.expect(t, "c=9000@9000")
	})
}

func TestTimersThatSetTimersStopAtTheEnd(t *testing.T) {
	w := timing(millrace.EventTime, func(c millrace.Context, timers millrace.Timers[string], due time.Time) error {
		timers.Set(c, due)
		timers.Set(c, due.Add(ms(10)))
		if c.Ended() != due.Equal(at(40)) {
			return errors.New("only the last timer should know of the end")
		}
		return nil
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=+10@1 k=@35")
		d.expect(t, "k=10@10 k=20@20 k=30@30")
		d.Finish()
		d.expect(t, "k=40@40")
		if left := millracetest.Timers[string](d.Driver, "timers"); len(left) > 0 {
			t.Errorf("timers are left: %v", left)
		}
	})
}

func TestATimerThatDeletesItselfKeepsItsKey(t *testing.T) {
	w := newWorkbench()
	timers := millrace.UseTimers(w.Processor, "timers", millrace.EventTime)
	timers.OnFire(func(c millrace.Context, k string, due time.Time) error {
		timers.Delete(c, due)
		w.output.Emit(c, k, k)
		return nil
	})
	w.on(ordered("in"), func(c millrace.Context, _, _ string) string {
		timers.Set(c, c.Time())
		return ""
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "a=@1 b=@2 c=@3")
		d.Finish()
		d.expect(t, "a=a@1 b=b@2 c=c@3")
	})
}

func TestTimersOfSeveralNamesFireInOneOrder(t *testing.T) {
	w, timers := newWorkbench(), map[string]millrace.Timers[string]{}
	for _, name := range []string{"y", "x"} {
		timers[name] = millrace.UseTimers(w.Processor, name, millrace.EventTime)
		timers[name].OnFire(func(c millrace.Context, k string, _ time.Time) error {
			w.output.Emit(c, k, name)
			return nil
		})
	}
	w.on(delayed("in", 100), func(c millrace.Context, _, v string) string {
		timers[v].Set(c, c.Time())
		return ""
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=x@2 k=y@3 k=y@2 k=x@1")
		d.Finish()
		d.expect(t, "k=x@1 k=y@2 k=x@2 k=y@3")
	})
}

func TestTimerOutputIsNeverLate(t *testing.T) {
	for _, clock := range []millrace.Clock{millrace.EventTime, millrace.WallClock} {
		w, counts := timing(clock, nil), millrace.Topic[millrace.Windowed[string], int64]{Name: "counts"}
		moved := millrace.Rekey(w.output.Stream(), func(_, _ string) string { return "all" })
		windows, _ := millrace.CountWindows(moved, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, int64]{Name: "windows"})
		windows.Write(counts)
		everywhere(t, w.topology, func(t *testing.T, d *driver) {
			d.send("in", "a=+9@1 b=+9@1 z=@55 c=+3@56")
			d.Finish()
			expect(t, d, counts, "all[0,10)=2@9 all[50,60)=1@59")
		})
	}
}

func TestTimersOutgrowMemory(t *testing.T) {
	const n = 3000
	w := newWorkbench()
	timers := millrace.UseTimers(w.Processor, "timers", millrace.EventTime)
	timers.OnFire(func(c millrace.Context, k string, _ time.Time) error {
		w.output.Emit(c, k, "")
		return nil
	})
	w.on(ordered("in"), func(c millrace.Context, _, v string) string {
		for i := range int64(n * len(v)) {
			timers.Set(c, at(1+i*7%n))
		}
		return ""
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=x@0 k=x@0 k=@1000 k=@1001")
		d.Finish()
		fired := millracetest.Records(d.Driver, out)
		for i, r := range fired {
			if r.Time.UnixMilli() != int64(i+1) {
				t.Fatalf("timer %d fired for %d", i+1, r.Time.UnixMilli())
			}
		}
		if len(fired) != n {
			t.Errorf("%d timers fired, want %d", len(fired), n)
		}
	})
}

func TestFailuresOfTimersAndPunctuation(t *testing.T) {
	w := timing(millrace.EventTime, func(millrace.Context, millrace.Timers[string], time.Time) error { return errors.New("no good") })
	keyless := millrace.UseTimers(w.Processor, "keyless", millrace.WallClock)
	keyless.OnFire(func(millrace.Context, string, time.Time) error { return nil })
	millrace.Punctuate(w.Processor, millrace.WallClock, time.Second, func(c millrace.Context, now time.Time) error {
		keyless.Set(c, now)
		return nil
	})
	d := &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{})}
	expectFailure(t, d, "k=+5@1 k=@6", `the timer "timers" of key k: no good`)
	if err := d.Try(func() { d.Sleep(time.Second) }); err == nil || !strings.Contains(err.Error(), `the punctuation every 1s: panic: "keyless" belongs to the key`) {
		t.Errorf("got %v, want the punctuation's failure", err)
	}

	w.topology.SkipFailures()
	d = &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{})}
	d.send("in", "k=+5@1 k=@6 k=@7")
	d.expect(t, "k=5@5")
}
