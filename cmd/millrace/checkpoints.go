package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// A checkpointRow is one row of the command's output.
type checkpointRow struct {
	Task     string    `json:"task,omitempty"` // the folder: of an application, of a task on Kafka, or both
	ID       int64     `json:"id"`
	Time     time.Time `json:"time,omitzero"`
	Backend  string    `json:"backend,omitempty"`
	Bytes    int64     `json:"bytes"`
	Finished bool      `json:"finished,omitempty"`
	Error    string    `json:"error,omitempty"`
}

func (c *cli) checkpointsCommand() *cobra.Command {
	var verify bool
	cmd := &cobra.Command{
		Use: "checkpoints [DIRECTORY]", Short: "List the checkpoints in a state or checkpoint directory", Args: cobra.MaximumNArgs(1),
		RunE: c.runs(func(ctx context.Context, args []string) error {
			v, err := c.values()
			if err != nil {
				return err
			}
			location := cmp.Or(append(args, v.Checkpoints, v.StateDir)...)
			if location == "" {
				return exit(exitUsage, "name a directory, or give --settings that have state.dir")
			}
			storage, err := directory(location)
			if err != nil {
				return err
			}
			found, err := findCheckpoints(ctx, storage.Locate(""), verify)
			if err != nil {
				return err
			}
			return c.showCheckpoints(location, found, verify)
		}),
	}
	cmd.Flags().BoolVar(&verify, "verify", false, "read every file, and check it against its checksum")
	return cmd
}

// findCheckpoints reads the log in a directory, and those of the applications and tasks in it.
func findCheckpoints(ctx context.Context, dir string, verify bool) (found []checkpointRow, _ error) {
	if inner := filepath.Join(dir, "checkpoints"); isDir(inner) {
		dir = inner
	}
	folders := []string{""}
	for _, outer := range subdirectories(dir) {
		folders = append(folders, outer)
		for _, inner := range subdirectories(filepath.Join(dir, outer)) {
			folders = append(folders, outer+"/"+inner)
		}
	}
	for _, task := range folders {
		entries, err := checkpoint.Open(checkpoint.Dir(filepath.Join(dir, task))).Entries(ctx, verify)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			k := checkpointRow{Task: task, ID: e.ID}
			if m := e.Manifest; m != nil {
				k.Time, k.Backend, k.Finished = m.Time, m.Backend, m.Finished
				k.Bytes, _ = m.Size(m)
			}
			if e.Err != nil {
				k.Error = e.Err.Error()
			}
			found = append(found, k)
		}
	}
	return found, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func subdirectories(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // reading dir itself as a log reports the error
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names
}

func (c *cli) showCheckpoints(location string, found []checkpointRow, verified bool) error {
	if len(found) == 0 {
		return exit(exitNotFound, "there are no checkpoints in %s; name the job's StateDir, or its Checkpoints if it has set them", location)
	}
	if c.json {
		if err := jsonLines(c.out, found); err != nil {
			return err
		}
	} else {
		t := c.out.table("TASK", "ID", "TIME", "BACKEND", "SIZE", "FINISHED", "STATE")
		state := "not verified"
		if verified {
			state = "whole"
		}
		for _, k := range found {
			t.row(cmp.Or(k.Task, "all"), k.ID, formatTime(k.Time), k.Backend, formatBytes(k.Bytes), k.Finished, cmp.Or(k.Error, state))
		}
		t.end()
	}
	if slices.ContainsFunc(found, func(k checkpointRow) bool { return k.Error != "" }) {
		return exit(exitUnhealthy, "a checkpoint cannot be restored")
	}
	return nil
}
