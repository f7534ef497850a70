package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/connector"
)

// errNoMore stands in for io.EOF in a file that may yet grow, so that the
// decoders take no half-written row for a whole one.
var errNoMore = errors.New("the rest is not written yet")

type followReader[T any] struct {
	follower *follower[T]
	roster

	// The file in hand stays open, so that it is read to its end even if it is
	// deleted or moved away.
	current *trail
	file    *opened
	decoder decoder[T]
	buf     []byte

	next   int    // no trail before this one is unread
	header string // the last one read, for trails to share

	marks    []mark // before the rows of the last Read, and after each
	caughtUp bool
	pause    time.Duration
}

func (r *followReader[T]) Read(ctx context.Context, rows []connector.Row[T]) (int, error) {
	r.marks = nil
	for listed := false; ctx.Err() == nil; {
		// The oldest file comes first, so rows keep their order across a rotation.
		for ; r.next < len(r.trails) && ctx.Err() == nil; r.next++ {
			t := r.trails[r.next]
			if !t.unread {
				continue
			}
			n, err := r.readFile(ctx, t, rows)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", r.path(t.Name), err)
			}
			if n == 0 && !t.recheck {
				t.Size = 0
			}
			if r.note(r.next); n > 0 {
				r.caughtUp = false
				return n, nil
			}
			t.unread, listed = false, listed && !t.recheck
		}
		if listed && !r.caughtUp {
			r.caughtUp = true
			return 0, nil
		}
		if r.caughtUp {
			select {
			case <-ctx.Done():
			case <-time.After(max(listEvery, r.pause)):
			}
		}
		if err := r.list(ctx); err != nil {
			return 0, fmt.Errorf("following %s: %w", r.pattern, err)
		}
		listed = true
	}
	return 0, ctx.Err()
}

func (r *followReader[T]) list(ctx context.Context) error {
	start := time.Now()
	r.next = 0
	// Asking the open file works even if it has left the directory.
	if r.current != nil && !r.current.recheck && !isGzip(r.current.Name) {
		info, err := r.file.file.Stat()
		if err != nil {
			return err
		}
		if os.SameFile(info, r.current.info) && info.Size() > r.current.info.Size() {
			if ok, err := r.current.fits(r.file); ok || err != nil {
				r.current.unread = true
				r.current.found(info, info.Size())
				return err
			}
		}
	}
	err := r.update(ctx, start)
	r.pause = 10 * time.Since(start) // a large directory must not take a whole core
	if r.current != nil && !slices.Contains(r.trails, r.current) {
		return errors.Join(err, r.Close())
	}
	return err
}

// take makes t the file in hand, unless it has moved since it was listed.
func (r *followReader[T]) take(t *trail) (bool, error) {
	if t == r.current && (!isGzip(t.Name) || r.file.size == t.size) {
		if info, err := r.file.file.Stat(); err != nil || os.SameFile(info, t.info) {
			return err == nil, err
		}
	}
	if err := r.Close(); err != nil {
		return false, err
	}
	file, err := r.open(t.Name, t.info)
	if err != nil {
		return false, ignore(ignore(err, errMoved), errIncomplete)
	}
	if isGzip(t.Name) {
		t.size = file.size
	}
	r.current, r.file = t, file
	return true, nil
}

func (r *followReader[T]) readFile(ctx context.Context, t *trail, rows []connector.Row[T]) (int, error) {
	if ok, err := r.take(t); !ok {
		t.recheck = true
		return 0, err
	}
	from, err := r.start(t)
	if err != nil {
		// What looks wrong may be the result of a truncation.
		if ok, _ := t.fits(r.file); !ok {
			t.recheck = true
			return 0, nil
		}
		return 0, ignore(ignore(err, errNoMore), io.EOF)
	}
	s := r.scan(t, from)
	marks := []mark{t.mark}
	err = s.finishLine(ctx)
	for limit := s.offset + maxBatchBytes; err == nil && len(marks) <= len(rows) && s.offset < limit; {
		var rec record
		if rec, err = r.decoder.peek(s); err != nil {
			break
		}
		row := &rows[len(marks)-1]
		*row = connector.Row[T]{Offset: t.Serial<<lineBits | s.line, Raw: string(rec.text), Err: rec.err}
		if row.Err == nil {
			row.Err = s.checkEncoding(row.Raw, r.decoder.decode(row.Raw, &row.Value))
		}
		m := mark{First: marks[len(marks)-1].First, Last: sample{At: s.offset, Size: len(row.Raw)}, text: row.Raw}
		if m.First.Size == 0 {
			m.First = m.sealed().Last
		}
		s.consume(rec)
		m.Offset, m.Line, m.Cut = s.offset, s.line, s.cut
		marks = append(marks, m)
	}
	if err = ignore(ignore(err, errNoMore), io.EOF); err != nil {
		return 0, err
	}
	// Checking afterwards catches a truncation during the read as well as before it.
	last := marks[len(marks)-1].sealed()
	for _, m := range []mark{t.mark, last} {
		if ok, err := m.fits(r.file); !ok {
			t.recheck, r.decoder = true, nil
			return 0, err
		}
	}
	if t.mark = last; len(marks) > 1 {
		r.marks = marks
	}
	return len(marks) - 1, nil
}

func (r *followReader[T]) scan(t *trail, from mark) *scanner {
	if r.buf == nil {
		r.buf = make([]byte, 0, bufferBytes)
	}
	end := errNoMore
	if t.whole || r.follower.options.WholeFiles {
		end = io.EOF
	}
	// Reading no further than the listed size keeps the order of a rotation.
	text := io.MultiReader(io.NewSectionReader(r.file, from.Offset, max(t.size-from.Offset, 0)), failing{end})
	s := &scanner{text: text, eol: '\n', buf: r.buf[:0], offset: from.Offset, line: from.Line, cut: from.Cut}
	s.sum.Reset()
	return s
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// Bookmark implements [connector.Bookmarker]. Which file is read next depends on
// timing, so a restart cannot find its place by counting rows.
func (r *followReader[T]) Bookmark() func(rows int) string {
	saved, marks, current := r.snapshot(), r.marks, r.next
	return func(rows int) string {
		p := saved.position()
		if marks != nil {
			p.Files[current].mark = marks[rows].sealed()
		}
		return p.String()
	}
}

func (r *followReader[T]) Position() string { return r.snapshot().position().String() }

func (r *followReader[T]) Close() error {
	file := r.file
	if r.current, r.file, r.decoder = nil, nil, nil; file == nil {
		return nil
	}
	return file.close()
}
