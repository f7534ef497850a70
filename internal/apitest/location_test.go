package apitest_test

import (
	"os"
	"testing"

	"github.com/millrace-streams/millrace/local"
)

// Version 1 of the manifest names no application.
func TestTheFirstApplicationToComeKeepsALocationOfVersion1(t *testing.T) {
	t.Parallel()
	location := t.TempDir()
	if err := os.CopyFS(location, os.DirFS(formatsDir+"/v1/memory")); err != nil {
		t.Fatal(err)
	}
	for _, run := range []struct {
		application string
		read        int64
	}{{"billing", archiveHalf}, {"audit", 2 * archiveHalf}, {"billing", 0}} {
		cfg := local.Config{Application: run.application, StateDir: t.TempDir(), Checkpoints: location}
		if stats := runArchive(t, cfg, false, map[string]string{}).Stats(); stats.Read != run.read || !stats.Finished {
			t.Errorf("%s: got %+v, want it to read %d rows and finish", run.application, stats, run.read)
		}
	}
}
