package scenario

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// Run runs the scenario on Millrace.
func (s Scenario) Run(backend millrace.Backend) (trace Trace) {
	var test harness
	defer func() {
		if r := recover(); r != nil {
			trace = Trace{Error: fmt.Sprint(r)}
		}
	}()
	defer test.end()

	b := build(s)
	// With one byte to spend, the lsm backend keeps nothing decoded between records.
	d := millracetest.New(&test, b.topology, millracetest.Config{Backend: backend, MemoryBytes: 1})
	trace.Taps = map[string][]Record{}
	sources := s.Sources(len(s.Nodes) - 1)
	for step, in := range s.Inputs {
		switch in.To {
		case WallClock:
			d.Sleep(millis(in.Time))
		case EndOfInput:
			d.Finish()
		}
		for _, source := range sources {
			switch input := millracetest.InputOf(d, b.topic(source)); {
			case !in.Reaches(source):
			case in.Value == nil:
				input.Delete(in.Key, time.UnixMilli(in.Time))
			default:
				input.Put(in.Key, *in.Value, time.UnixMilli(in.Time))
			}
		}
		for name, take := range b.taps {
			for _, r := range take(d) {
				r.Step = step
				trace.Taps[name] = append(trace.Taps[name], r)
			}
		}
	}
	return trace
}

// A harness stands in for the test that a driver expects, and panics to fail.
type harness struct{ cleanups []func() }

func (*harness) Helper()                           {}
func (h *harness) Cleanup(f func())                { h.cleanups = append(h.cleanups, f) }
func (*harness) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (h *harness) end() {
	for _, f := range h.cleanups {
		f()
	}
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
