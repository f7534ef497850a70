package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// A decoder divides one file into records and decodes them.
type decoder[T any] interface {
	// peek returns the next record without consuming it, or io.EOF.
	peek(s *scanner) (record, error)

	// decode fills a zero value from the text of the record last peeked.
	decode(text string, value *T) error

	// byLines reports whether a record goes on to the end of a line.
	byLines() bool
}

// source is the part of a file source that every format shares.
type source[T any] struct {
	pattern string
	options Options
	err     error // why the type or the options are unusable

	// headed says that even a file with no rows has some text.
	headed bool

	// start consumes whatever precedes a file's first row.
	start func(*scanner) (decoder[T], error)

	parked parked[T]
}

// Bounded implements [runenv.Bounded].
func (*source[T]) Bounded() {}

func (s *source[T]) Partitions(context.Context) ([]string, error) {
	if s.err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.pattern, s.err)
	}
	dir, literal := fixedDir(s.pattern)
	paths := []string{s.pattern}
	if !literal {
		var err error
		if paths, err = glob(dir, s.pattern); err != nil {
			return nil, fmt.Errorf(`reading %s: %w; see filepath.Match for the syntax`, s.pattern, err)
		}
	}
	var names []string
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w; check the path%s", err, relativeTo(path))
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
		return nil, fmt.Errorf("no file matches %s; check the pattern%s", s.pattern, relativeTo(s.pattern))
	}
	// Among several, as in the parts of an export, an empty file is usual.
	if s.headed && !slices.ContainsFunc(names, s.hasText) {
		return nil, fmt.Errorf("%s is empty, without even a header; check the export that wrote it", s.pattern)
	}
	return names, nil
}

// hasText leaves it to Open to report a file that cannot be read.
func (s *source[T]) hasText(partition string) bool {
	text, err := openScanner(s.path(partition), s.options)
	if err != nil {
		return true
	}
	_, err = text.nextToken(0)
	return !errors.Is(errors.Join(err, text.close()), io.EOF)
}

func (s *source[T]) path(partition string) string {
	return filepath.Join(baseDir(s.pattern), filepath.FromSlash(partition))
}

func (s *source[T]) Locate(partition string, offset int64) string {
	return fmt.Sprintf("%s, line %d", s.path(partition), offset)
}

func (s *source[T]) Open(ctx context.Context, partition, position string) (connector.Reader[T], error) {
	path := s.path(partition)
	r, err := s.open(ctx, path, position)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (s *source[T]) open(ctx context.Context, path, position string) (_ *reader[T], err error) {
	if s.err != nil {
		return nil, s.err
	}
	if r := s.parked.take(ctx, path, position); r != nil {
		if ok, err := r.unpark(); ok || err != nil {
			return r, err
		}
	}
	r := &reader[T]{path: path, source: s, run: runenv.EnvOf(ctx), resumed: position != ""}
	if r.scanner, err = openScanner(path, s.options); err != nil {
		return nil, err
	}
	r.decoder, err = s.start(r.scanner)
	switch {
	case position == "":
	case err == nil && r.scanner.isBefore(position):
		err = r.scanner.resume(ctx, position, r.decoder.byLines())
	default:
		// A changed header is reported as changed input.
		err = cmp.Or(s.verify(ctx, path, position, err == nil && r.decoder.byLines()), err)
	}
	if err != nil {
		return nil, errors.Join(err, r.scanner.close())
	}
	return r, nil
}

func (s *scanner) isBefore(position string) bool {
	p, err := parsePosition(position)
	return err == nil && s.offset < p.offset
}

// verify checks a position that the reader itself cannot, being past it or having failed.
func (s *source[T]) verify(ctx context.Context, path, position string, byLines bool) error {
	text, err := openScanner(path, s.options)
	if err != nil {
		return err
	}
	return errors.Join(text.resume(ctx, position, byLines), text.close())
}
