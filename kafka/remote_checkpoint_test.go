package kafka_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestApplicationsShareTheirCheckpointLocation(t *testing.T) {
	r := newRig(t)
	in, shared := r.topic("in", 1), t.TempDir()
	outs := map[string]topic{"billing": r.topic("bills", 1), "audit": r.topic("audits", 1)}
	run := func(name string, total int64) {
		cfg := r.config()
		cfg.Application, cfg.Checkpoints = r.Name(name), shared
		app := r.start(summing(in, outs[name]), cfg)
		r.awaitTable(outs[name], each(5, total))
		if app.stop(); app.Stats().Replayed > 0 {
			t.Errorf("%s did not find its checkpoint: %+v", name, app.Stats())
		}
	}
	for round := range int64(2) {
		r.send(in, ones(5, 5)...)
		run("billing", round+1)
		run("audit", round+1)
	}

	// The first release kept a task's checkpoints in the location itself.
	r.Must(os.Rename(filepath.Join(shared, r.Name("billing"), "sums-0"), filepath.Join(shared, "sums-0")))
	r.send(in, ones(5, 5)...)
	run("billing", 3)
}
