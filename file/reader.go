package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/runenv"
)

const maxBatchBytes = 4 << 20

type reader[T any] struct {
	path    string
	scanner *scanner
	decoder decoder[T]

	source  *source[T]
	run     *runenv.Env // nil outside one
	replay  *replay     // nil until it is first parked
	resumed bool        // it was opened at a position
	over    bool        // it has ended or failed
}

// Read returns a bad row, or a last line that may yet grow, on its own. The
// runtime resumes inside a batch by counting rows, which no checksum covers, so
// the rows that users are likely to edit must have a position on either side.
func (r *reader[T]) Read(ctx context.Context, rows []connector.Row[T]) (int, error) {
	if err := r.scanner.finishLine(ctx); err != nil {
		return 0, r.fail(err)
	}
	limit := r.scanner.offset + maxBatchBytes
	for n := range rows {
		rec, err := r.decoder.peek(r.scanner)
		if err != nil {
			if n > 0 && !errors.Is(err, io.EOF) {
				return n, nil // the scanner repeats the error to the next Read
			}
			return n, r.fail(err)
		}
		row := &rows[n]
		*row = connector.Row[T]{Offset: r.scanner.line, Raw: string(rec.text), Err: rec.err}
		if row.Err == nil {
			row.Err = r.scanner.checkEncoding(row.Raw, r.decoder.decode(row.Raw, &row.Value))
		}
		alone := row.Err != nil || rec.open
		if alone && n > 0 {
			return n, nil
		}
		r.scanner.consume(rec)
		if alone || r.scanner.offset > limit {
			return n + 1, nil
		}
	}
	return len(rows), nil
}

func (r *reader[T]) fail(err error) error {
	if r.over = true; errors.Is(err, io.EOF) {
		return io.EOF
	}
	return fmt.Errorf("%s, line %d: %w", r.path, r.scanner.line, err)
}

func (r *reader[T]) Position() string { return r.scanner.position().String() }

func (r *reader[T]) Close() error {
	if r.scanner.file == nil {
		return os.ErrClosed
	}
	if r.over || r.run == nil || !r.resumed && r.scanner.offset <= bufferBytes { // Most such are opened only once more.
		return errors.Join(r.scanner.close(), r.replay.release())
	}
	if r.replay == nil {
		r.replay = newReplay(r.scanner, r.source.options, r.run.TempDir)
	}
	r.replay.restart(nil, 0)
	err := r.scanner.close()
	r.source.parked.put(r)
	return err
}
