package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
			if err := readFile(ctx, filepath.Join(dir, name), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func readFile[T any](ctx context.Context, path string, visit func(T)) error {
	return eachRow(ctx, file.CSV[T](path), filepath.Base(path), func(row local.Row[T]) error {
		if row.Err != nil {
			return fmt.Errorf("%s, line %d: %w", path, row.Offset, row.Err)
		}
		visit(row.Value)
		return nil
	})
}

func eachRow[T any](ctx context.Context, source local.Source[T], partition string, visit func(local.Row[T]) error) (err error) {
	reader, err := source.Open(ctx, partition, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	rows := make([]local.Row[T], 256)
	for err == nil {
		var n int
		n, err = reader.Read(ctx, rows)
		for _, row := range rows[:n] {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
