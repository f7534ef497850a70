package file

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// A replay reads the text of a parked file from an offset.
//
// A compressed or converted file can be decoded only from its start. So each time
// that is needed, some of the text that follows is spilled to a temporary file for
// the next visits. That is a share of the offset, which keeps the total work linear.
type replay struct {
	options Options
	tempDir string
	plain   bool  // the text is the file's own bytes
	start   int64 // from this one

	file    *os.File
	offset  int64
	decoded io.Reader // at offset, or at the end of the spill if that is further

	spill    string // its path, once it exists
	from, to int64  // the text that it holds
}

const (
	spillAfter = 32 << 10
	minSpill   = 128 << 10
)

func newReplay(s *scanner, o Options, tempDir string) *replay {
	return &replay{options: o, tempDir: tempDir, plain: s.plain, start: s.textStart}
}

func (r *replay) restart(file *os.File, offset int64) {
	r.file, r.offset, r.decoded = file, offset, nil
}

func (r *replay) Read(p []byte) (n int, err error) {
	if !r.plain && r.decoded == nil && !r.spilled() {
		if err := r.decode(); err != nil {
			return 0, err
		}
	}
	switch {
	case r.plain:
		n, err = r.file.ReadAt(p, r.start+r.offset)
	case r.spilled():
		n, err = r.readSpill(p[:min(int64(len(p)), r.to-r.offset)])
	default:
		n, err = r.decoded.Read(p)
	}
	r.offset += int64(n)
	return n, err
}

func (r *replay) spilled() bool { return r.from <= r.offset && r.offset < r.to }

func (r *replay) readSpill(p []byte) (int, error) {
	spill, err := os.Open(r.spill)
	if err != nil {
		return 0, err
	}
	n, err := spill.ReadAt(p, r.offset-r.from)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the temporary file %s has been cut short; run again", r.spill)
	}
	return n, errors.Join(err, spill.Close())
}

// decode reads the file from its start up to offset, and spills what follows.
func (r *replay) decode() (err error) {
	if err := r.release(); err != nil {
		return err
	}
	if r.decoded, _, err = openText(io.NewSectionReader(r.file, 0, math.MaxInt64), r.options.Encoding); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, r.decoded, r.offset); err != nil || r.offset < spillAfter {
		return err
	}
	spill, err := createTemp(r.tempDir)
	if err != nil {
		return err
	}
	n, err := io.Copy(spill, io.LimitReader(r.decoded, max(minSpill, r.offset/4)))
	r.spill, r.from, r.to = spill.Name(), r.offset, r.offset+n
	return errors.Join(err, spill.Close())
}

// release deletes the spill. r may be nil.
func (r *replay) release() error {
	if r == nil || r.spill == "" {
		return nil
	}
	path := r.spill
	r.spill, r.from, r.to = "", 0, 0
	return ignoreMissing(os.Remove(path))
}

// createTemp makes a file in a run's temporary directory, or if dir is empty in the system's.
func createTemp(dir string) (*os.File, error) {
	if dir != "" {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return nil, err
		}
	}
	return os.CreateTemp(dir, "millrace-text-")
}
