package parquet

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/file/internal/arrivals"
	"github.com/millrace-streams/millrace/file/internal/hive"
	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/file/internal/store"
	"github.com/millrace-streams/millrace/file/parquet/internal/pages"
	"github.com/millrace-streams/millrace/file/parquet/internal/record"
	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// dataFiles leave out what Spark and Hadoop write beside their output, such as _SUCCESS.
type dataFiles struct{ store.Files }

func (d dataFiles) List(ctx context.Context) ([]store.Object, error) {
	files, err := d.Files.List(ctx)
	return slices.DeleteFunc(files, func(f store.Object) bool {
		name := path.Base(f.Name)
		return name[0] == '_' && path.Ext(name) != ".parquet" && name != filepath.Base(d.String())
	}), err
}

// A source reads the files that match a pattern, each as one partition.
type source struct {
	files store.Files
	row   reflect.Type
	cells cell.Options
	err   error // why the pattern, the row type or the options are unusable

	suspended scan.Cache
}

func (*source) Bounded() bool { return true }

func (s *source) Locate(partition string, offset int64) string {
	return fmt.Sprintf("%s, row %d", s.files.Path(partition), offset)
}

func (s *source) Partitions(ctx context.Context) ([]string, error) {
	if s.err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.files, s.err)
	}
	files, err := s.files.List(ctx)
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return nil, fmt.Errorf("no Parquet file matches %s; check the pattern", s.files)
	}
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.Name
	}
	return names, nil
}

func (s *source) Open(ctx context.Context, partition, position string) (scan.Reader, error) {
	r := &reader{path: s.files.Path(partition), source: s, run: runenv.EnvOf(ctx), group: -1}
	if earlier, ok := s.suspended.Take(ctx, r.path, position).(*reader); ok {
		if same, _ := earlier.file.Reopen(ctx); same { // Opening it anew will repeat any error.
			return earlier, nil
		}
	}
	err := s.err
	if err == nil {
		r.file, err = s.files.Open(ctx, partition)
	}
	if err == nil {
		if err = s.start(ctx, r, position); err != nil {
			err = errors.Join(err, r.file.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.path, err)
	}
	return r, nil
}

func (s *source) start(ctx context.Context, r *reader, text string) (err error) {
	saved, err := parsePosition(text)
	if err != nil {
		return err
	}
	switch r.meta, err = pages.Open(r.file, r.file.Size()); {
	case saved.row > 0 && (errors.Is(err, pages.ErrNoFooter) || err == nil && r.meta.Sum != saved.footer):
		return errChanged
	case errors.Is(err, pages.ErrNoFooter):
		return fmt.Errorf("%w: %w", arrivals.ErrIncomplete, err)
	case err != nil:
		return err
	}
	folders := hive.ValuesOf(strings.ReplaceAll(r.path, string(filepath.Separator), "/"))
	if r.rows, err = record.NewDecoder(r.meta.Root, s.row, folders, s.cells); err != nil {
		return err
	}
	return r.resume(ctx, saved)
}
