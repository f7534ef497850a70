package millrace

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
)

// A step is an operator that is being added to a topology.
type step struct {
	*graph.Node
	settings
	graph *graph.Graph

	// clocked says that it saves a clock that follows the watermark, as a versioned store does.
	clocked bool
}

func newStep[O option](g *graph.Graph, kind string, options []O) *step {
	if g == nil {
		panic("millrace: " + kind + " was given a zero Stream or Table")
	}
	s := &step{Node: &graph.Node{Kind: kind, Site: callSite()}, graph: g}
	for _, o := range options {
		o.apply(&s.settings)
	}
	s.Name = s.name
	return s
}

// helper returns a step that the engine adds on behalf of s.
func (s *step) helper(kind string) *step {
	return &step{Node: &graph.Node{Kind: kind, Site: s.Site, Owner: s.Node}, graph: s.graph}
}

// add puts the step in the topology, once its inputs are connected.
func (s *step) add() {
	if s.lateness != 0 && !s.takesLateness {
		s.buildError("only windows and joins of two streams take AllowedLateness; leave it out")
	}
	s.graph.Add(s.Node)
}

func (s *step) buildError(format string, args ...any) { s.graph.AddError(s.Node, format, args...) }

// need reports a missing function.
func (s *step) need(present bool, what string) {
	if !present {
		s.buildError("%s is nil; pass a function", what)
	}
}

// millis returns a duration that must be at least least, in milliseconds.
func (s *step) millis(what string, d, least time.Duration) int64 {
	switch {
	case d < least:
		s.buildError("%s is %v; make it at least %v", what, d, least)
	case d%time.Millisecond != 0:
		s.buildError("%s is %v, but event time counts whole milliseconds; round it", what, d)
	}
	return max(d, least).Milliseconds()
}

func (s *step) checkName(what, name string) {
	if err := graph.CheckName(what, name); err != nil {
		s.buildError("%w", err)
	}
}

var packagePath = reflect.TypeFor[Topology]().PkgPath()

// callSite returns the file and line of the nearest caller outside this package.
func callSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, packagePath+".") {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}
