package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// results are one job's files in an output directory, which other jobs may
// have written to as well.
type results struct {
	dir  string
	jobs []string // the prefixes of their names: the job's id, and any it goes on from
}

// readBack visits the rows that all the job's runs have committed to a topic.
func readBack[T any](ctx context.Context, r results, topic string, visit func(T)) error {
	dir := filepath.Join(r.dir, topic)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if job, _, _ := strings.Cut(name, "-"); slices.Contains(r.jobs, job) && strings.HasSuffix(name, ".csv") {
			for row, err := range local.Values(ctx, file.CSV[T](filepath.Join(dir, name))) {
				if err != nil {
					return err
				}
				visit(row)
			}
		}
	}
	return nil
}
