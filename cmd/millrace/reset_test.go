package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/settings"
)

func TestResetSparesTheOtherApplicationsOfALocation(t *testing.T) {
	dir := t.TempDir()
	shared := filepath.Join(dir, "shared")
	// read runs a job of five records, and returns how many it had left to read.
	read := func(application string) int64 {
		path := filepath.Join(dir, application+".properties")
		must(t, os.WriteFile(path, []byte("application.id="+application+"\nstate.dir="+filepath.ToSlash(filepath.Join(dir, application))+
			"\nstate.checkpoints.dir="+filepath.ToSlash(shared)), 0o600))
		s, err := settings.Load(path)
		must(t, err)
		topology, orders := millrace.NewTopology(), millrace.Topic[string, string]{Name: "orders"}
		millrace.ReadTable(topology, orders, millrace.VersionedStore[string, string]{Name: "orders"})
		rows := []record{at(1, "a", ""), at(2, "b", ""), at(3, "c", ""), at(4, "d", ""), at(5, "e", "")}
		app, err := local.New(topology, s.Local(), local.FromRecords(orders, local.SliceSource(rows)))
		must(t, err)
		must(t, app.Run(t.Context()))
		return app.Stats().Read
	}
	if billing, audit := read("billing"), read("audit"); billing != 5 || audit != 5 {
		t.Fatalf("the jobs read %d and %d records, want 5 each", billing, audit)
	}
	expect(t, 0, []string{"checkpoints", shared}, "audit", "billing")
	reset := []string{"reset", "--state-dir", filepath.Join(dir, "billing"), "--checkpoints", shared, "--confirm"}
	expect(t, exitUsage, append(reset, "--application", "audit"), `belongs to application "billing"`)
	expect(t, 0, reset, "Deleted:")
	if billing, audit := read("billing"), read("audit"); billing != 5 || audit != 0 {
		t.Errorf("after the reset of one, the jobs read %d and %d records, want 5 and 0", billing, audit)
	}
}
