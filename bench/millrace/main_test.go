//go:build bench

package main

import (
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

func TestWorkloadsAgreeWithTheirModels(t *testing.T) {
	for name, w := range workloads() {
		t.Run(name, func(t *testing.T) {
			job := trial.Job{Records: 20_000, Keys: 2000, Tasks: 3, Dir: t.TempDir(), Files: t.TempDir()}
			if strings.HasPrefix(name, "q") || name == "tumbling" {
				job.Records += trial.WindowRecords
			}
			if name == "files" {
				if err := trial.WriteBids(job); err != nil {
					t.Fatal(err)
				}
			}
			want := w.Model(job)
			got, err := w.Run(t.Context(), job)
			if err != nil || got.Read != want.Read || got.Digest != want.Digest || want.Rows == 0 {
				t.Errorf("got %+v (%v), want %+v", got, err, want)
			}
		})
	}
}
