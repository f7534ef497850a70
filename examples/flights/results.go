package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// results are one job's files in an output directory, which other jobs may
// have written to as well.
type results struct {
	dir string
	job string // the prefix of their names, known once the job has run
}

// sink returns the sink of one topic's results.
func sink[T any](r *results, topic string) local.Sink[T] {
	return resultSink[T]{file.CSVSink[T](filepath.Join(r.dir, topic)), r}
}

type resultSink[T any] struct {
	local.Sink[T]
	results *results
}

// Discard starts every run, so it is where the job's id can be learned.
func (s resultSink[T]) Discard(ctx context.Context, job string) error {
	s.results.job = job
	return s.Sink.Discard(ctx, job)
}

// readBack visits the rows that all the job's runs have committed to a topic.
func readBack[T any](ctx context.Context, r *results, topic string, visit func(T)) error {
	dir := filepath.Join(r.dir, topic)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, r.job+"-") && strings.HasSuffix(name, ".csv") {
			if err := readFile(ctx, filepath.Join(dir, name), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func readFile[T any](ctx context.Context, path string, visit func(T)) (err error) {
	reader, err := file.CSV[T](path).Open(ctx, filepath.Base(path), "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	rows := make([]local.Row[T], 256)
	for err == nil {
		var n int
		n, err = reader.Read(ctx, rows)
		for _, row := range rows[:n] {
			if row.Err != nil {
				return fmt.Errorf("%s, line %d: %w", path, row.Offset, row.Err)
			}
			visit(row.Value)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
