package local_test

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace"
)

// named returns another job with the same topology, input and location.
func (j *roamer) named(application string) *roamer {
	other := &roamer{t: j.t, shelf: j.shelf, cfg: j.cfg}
	other.cfg.Application, other.cfg.StateDir = application, ""
	return other
}

func TestApplicationsShareALocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unnamed := newRoamer(t, millrace.Memory)
		unnamed.must(unnamed.advance(nil))
		jobs := []*roamer{unnamed, unnamed.named("billing"), unnamed.named("audit")}
		var running sync.WaitGroup
		for _, j := range jobs {
			running.Go(func() {
				if err := j.advance(nil); err != nil {
					t.Errorf("%q: %v", j.cfg.Application, err)
				}
			})
		}
		running.Wait()
		for _, j := range jobs {
			j.finish(nil)
		}
	})
}

func TestAStateDirectoryKnowsItsApplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, location := range []string{"", jobURL} {
			j := newRoamer(t, millrace.Memory)
			j.cfg.StateDir, j.cfg.Checkpoints = t.TempDir(), location
			j.must(j.advance(nil))
			j.cfg.Application = "billing" // A job may be given a name.
			j.must(j.advance(nil))
			for _, j.cfg.Application = range []string{"audit", ""} {
				expectError(t, j.advance(nil), `application "billing"`, "set Application")
			}
			if location != "" {
				expectError(t, j.named("").advance(nil), `application "billing"`, "a place of its own")
				j.named("audit").finish(nil)
				j.cfg.StateDir = ""
			}
			j.cfg.Application = "billing"
			j.finish(nil)
		}
	})
}

func TestAJobWithNoNameDoesNotSlipIntoAnothersLocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := newRoamer(t, millrace.Memory)
		other.must(other.advance(nil))
		j := other.named("")
		j.cfg.StateDir, j.cfg.Checkpoints = t.TempDir(), jobURL+"2"
		j.must(j.advance(nil))
		j.cfg.Checkpoints = jobURL
		expectError(t, j.advance(nil), "holds the checkpoints of job", j.cfg.StateDir)
		j.cfg.Checkpoints = jobURL + "2"
		j.finish(nil)
	})
}
