package file

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/runenv"
)

const (
	// listEvery is the least time between looks at a quiet directory.
	listEvery = 25 * time.Millisecond

	// rotatedGrace is how long a writer gets to finish its line in a rotated file.
	rotatedGrace = 5 * time.Second

	// A row's offset is its line, with its file's serial number above it.
	lineBits = 40
)

// A follower is a source that reads files as they appear and grow. They make one
// partition, because a new one would start behind the watermark.
type follower[T any] struct {
	*source[T]
	paths sync.Map // of the files being followed, by serial number
}

// orFollower returns s as its options ask.
func (s *source[T]) orFollower() connector.Source[T] {
	if s.options.Follow {
		return &follower[T]{source: s}
	}
	return s
}

func (f *follower[T]) Partitions(context.Context) ([]string, error) {
	if f.err != nil {
		return nil, fmt.Errorf("following %s: %w", f.pattern, f.err)
	}
	return []string{"followed"}, nil
}

func (f *follower[T]) Locate(_ string, offset int64) string {
	place := "a former file of " + f.pattern
	if path, ok := f.paths.Load(offset >> lineBits); ok {
		place = path.(string)
	}
	return fmt.Sprintf("%s, line %d", place, offset&(1<<lineBits-1))
}

func (f *follower[T]) Open(ctx context.Context, _, position string) (connector.Reader[T], error) {
	pattern := f.pattern
	if info, err := os.Stat(pattern); err == nil && info.IsDir() {
		pattern = filepath.Join(pattern, "*")
	}
	r := &followReader[T]{follower: f, roster: roster{pattern: pattern, wholeFiles: f.options.WholeFiles, logger: runenv.Logger(ctx), paths: &f.paths}}
	if run := runenv.EnvOf(ctx); run != nil {
		r.tempDir = run.TempDir
	}
	r.dir, _ = fixedDir(pattern)
	if _, err := os.Stat(r.dir); err != nil {
		return nil, fmt.Errorf("following %s: %w; make the directory, or check the path%s", f.pattern, err, relativeTo(r.dir))
	}
	if err := r.restore(position); err != nil {
		return nil, fmt.Errorf("following %s: %w", f.pattern, err)
	}
	return r, nil
}
