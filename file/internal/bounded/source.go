// Package bounded reads files that are complete, each to its end.
package bounded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-streams/millrace/file/internal/fsutil"
	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// A Source reads the files that match a pattern, each as one partition.
type Source struct {
	Pattern string
	Format  scan.Format

	suspended readerCache
}

// Partitions names the files relative to the pattern's fixed directory.
func (s *Source) Partitions(context.Context) ([]string, error) {
	if s.Format.Err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.Pattern, s.Format.Err)
	}
	dir, literal := fsutil.BaseDir(s.Pattern), fsutil.IsPlain(s.Pattern)
	paths := []string{s.Pattern}
	if !literal {
		var err error
		if paths, err = fsutil.Glob(dir, s.Pattern); err != nil {
			return nil, fmt.Errorf(`reading %s: %w; see filepath.Match for the syntax`, s.Pattern, err)
		}
	}
	var names []string
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w; check the path%s", err, fsutil.RelativeTo(path))
		case info.IsDir() && literal:
			return nil, fmt.Errorf("%s is a directory; name the files in it with a pattern such as %s", path, filepath.Join(path, "*"))
		case info.IsDir():
			continue
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is a pipe or a device, which cannot be read again after a restart; save it to a file", path)
		}
		name, err := filepath.Rel(dir, path)
		if err != nil {
			return nil, err
		}
		names = append(names, filepath.ToSlash(name))
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no file matches %s; check the pattern%s", s.Pattern, fsutil.RelativeTo(s.Pattern))
	}
	// Among several, as in the parts of an export, an empty file is usual.
	if s.Format.HasHeader && !slices.ContainsFunc(names, s.hasText) {
		return nil, fmt.Errorf("%s is empty, without even a header; check the export that wrote it", s.Pattern)
	}
	return names, nil
}

// hasText leaves it to Open to report a file that cannot be read.
func (s *Source) hasText(partition string) bool {
	text, err := scan.Open(s.path(partition), s.Format.Encoding)
	if err != nil {
		return true
	}
	_, err = text.NextToken(0)
	return !errors.Is(errors.Join(err, text.Close()), io.EOF)
}

func (s *Source) path(partition string) string {
	return filepath.Join(fsutil.BaseDir(s.Pattern), filepath.FromSlash(partition))
}

// Locate implements [connector.Locator].
func (s *Source) Locate(partition string, offset int64) string {
	return fmt.Sprintf("%s, line %d", s.path(partition), offset)
}

// Open reads a file from a saved position, which it verifies, or from its start.
func (s *Source) Open(ctx context.Context, partition, position string) (*Reader, error) {
	path := s.path(partition)
	r, err := s.open(ctx, path, position)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (s *Source) open(ctx context.Context, path, position string) (_ *Reader, err error) {
	if s.Format.Err != nil {
		return nil, s.Format.Err
	}
	if r := s.suspended.take(ctx, path, position); r != nil {
		if ok, err := r.Scanner.Reopen(); ok || err != nil {
			return r, err
		}
	}
	r := &Reader{path: path, source: s, run: runenv.EnvOf(ctx), resumed: position != ""}
	if r.Scanner, err = scan.Open(path, s.Format.Encoding); err != nil {
		return nil, err
	}
	r.decoder, err = s.Format.Start(r.Scanner)
	switch {
	case position == "":
	case err == nil && r.Scanner.IsBefore(position):
		err = r.Scanner.Resume(ctx, position, r.decoder.ByLines())
	default:
		// A changed header is reported as changed input.
		err = cmp.Or(s.verify(ctx, path, position, err == nil && r.decoder.ByLines()), err)
	}
	if err != nil {
		return nil, errors.Join(err, r.Scanner.Close())
	}
	return r, nil
}

// verify checks a position that the reader itself cannot, being past it or having failed.
func (s *Source) verify(ctx context.Context, path, position string, byLines bool) error {
	text, err := scan.Open(path, s.Format.Encoding)
	if err != nil {
		return err
	}
	return errors.Join(text.Resume(ctx, position, byLines), text.Close())
}
