package file

import (
	"context"
	"os"
	"sync"

	"github.com/millrace-streams/millrace/internal/runenv"
)

// A run with many files closes them part-way, and opens them again later. Reading
// a file from its start each time would cost the square of its size, so a closed
// reader is parked: all but its descriptor and buffer are kept.
type parked[T any] struct {
	mu      sync.Mutex
	run     *runenv.Env
	readers map[string]*reader[T] // by path
}

// maxParked bounds the parked readers that have not come far, and so save little.
const maxParked = 8192

// enter readies p for a run, which ends with ctx.
func (p *parked[T]) enter(ctx context.Context, run *runenv.Env) {
	if p.run == run {
		return
	}
	p.run, p.readers = run, map[string]*reader[T]{}
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.run == run {
			p.run, p.readers = nil, nil
		}
	})
}

// take returns the reader that this run has parked at a position, or nil.
func (p *parked[T]) take(ctx context.Context, path, position string) *reader[T] {
	run := runenv.EnvOf(ctx)
	if run == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enter(ctx, run)
	r := p.readers[path]
	if delete(p.readers, path); r == nil || r.Position() != position {
		return nil
	}
	return r
}

// put parks a reader that has been closed, if that is worthwhile.
func (p *parked[T]) put(r *reader[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run != nil && p.run == r.run && (len(p.readers) < maxParked || r.scanner.offset > bufferBytes) {
		p.readers[r.path] = r
	}
}

// unpark opens the file again. It reports false if that has changed, and so must be verified.
func (r *reader[T]) unpark() (bool, error) {
	file, err := os.Open(r.path)
	if err != nil {
		return false, err
	}
	s := r.scanner
	if info, err := file.Stat(); err != nil || !os.SameFile(info, s.info) || !unchanged(info, s.info) {
		return false, file.Close()
	}
	r.replay.restart(file, s.offset)
	s.file, s.text, s.err, s.buf, s.step = file, r.replay, nil, newBuffer(), firstStep
	return true, nil
}
