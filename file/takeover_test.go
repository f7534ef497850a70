package file

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// copying returns a job that follows the CSV files of one directory into another.
func copying[T any](t *testing.T, checkpoints, from, to string) *local.App {
	topology, in, out := millrace.NewTopology(), millrace.Topic[struct{}, T]{Name: "in"}, millrace.Topic[struct{}, T]{Name: "out"}
	millrace.Read(topology, in).Write(out)
	app, err := local.New(topology, local.Config{StateDir: t.TempDir(), Checkpoints: checkpoints, CheckpointEvery: time.Hour},
		local.From(in, CSV[T](filepath.Join(from, "*.csv"), Options{Follow: true})), local.To(out, CSVSink[T](to)))
	check(t, err)
	return app
}

func TestARunWithTheWrongFilesLeavesTheJobAlone(t *testing.T) {
	checkpoints, from, to := t.TempDir(), t.TempDir(), t.TempDir()
	rows := put(t, filepath.Join(from, "a.csv"), "name,n\n"+strings.Repeat("ann,1\n", 2*maxTitleLines))
	healthy, result := copying[item](t, checkpoints, from, to), make(chan error, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { result <- healthy.Run(ctx) }()
	for len(result) == 0 && healthy.Stats().Read == 0 {
		time.Sleep(5 * time.Millisecond)
	}

	wrong, cancel := context.WithTimeout(t.Context(), 30*time.Second) // in case one does take over
	defer cancel()
	wantError(t, copying[item](t, checkpoints, filepath.Join(from, "missing"), to).Run(wrong), "missing")
	wantError(t, copying[item](t, checkpoints, from, filepath.Join(rows, "out")).Run(wrong), `output "out"`)
	wantError(t, copying[struct{ Amount int }](t, checkpoints, from, to).Run(wrong), "Amount")

	stop()
	check(t, <-result)
	equal(t, healthy.Stats().Checkpoints, 1)
}
