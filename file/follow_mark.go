package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A mark is a place in a followed file. Its first row and the row just before
// the place tell the file from others, under whatever name.
type mark struct {
	Offset int64  `json:"offset"`
	Line   int64  `json:"line"`
	Cut    bool   `json:"cut,omitzero"`
	First  sample `json:"first"`
	Last   sample `json:"last"`

	text string // of the last row, until its checksum is needed
}

// A sample is the checksum of some bytes of a file.
type sample struct {
	At   int64  `json:"at"`
	Size int    `json:"size"`
	Sum  uint64 `json:"xxh64"`
}

func (m mark) sealed() mark {
	if m.text != "" {
		m.Last.Sum, m.text = xxhash.Sum64String(m.text), ""
	}
	return m
}

// fits reports whether a file has the rows that the mark was made after.
func (m mark) fits(file *os.File) (bool, error) {
	if ok, err := m.First.fits(file); !ok {
		return false, err
	}
	return m.Last.fits(file)
}

func (s sample) fits(file *os.File) (bool, error) {
	if s.Size == 0 {
		return true, nil
	}
	now, err := sampleOf(file, s.At, s.Size)
	return err == nil && now == s, err
}

func sampleOf(file *os.File, at int64, size int) (sample, error) {
	data := make([]byte, size)
	n, err := file.ReadAt(data, at)
	return sample{At: at, Size: n, Sum: xxhash.Sum64(data[:n])}, ignore(err, io.EOF)
}

// textStart returns the offset after a file's byte-order mark. Offsets into a
// followed file are those of its bytes, so it must be plain UTF-8.
func textStart(file *os.File) (int64, error) {
	head := make([]byte, 4)
	n, err := file.ReadAt(head, 0)
	switch head = head[:n]; {
	case ignore(err, io.EOF) != nil:
		return 0, err
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		return 3, nil
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\xfd7zX")),
		bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return 0, errors.New("the file is compressed or in UTF-16, and only plain UTF-8 can be followed; convert it, or use a pattern that leaves it out")
	}
	return 0, nil
}

const followVersion = 1

// A followPosition is the marks of all the files that rows have been read from.
type followPosition struct {
	Version int     `json:"follow"`
	Serial  int64   `json:"serial"` // the highest given out
	Files   []entry `json:"files"`
}

// An entry is what is saved of one file.
type entry struct {
	Serial  int64  `json:"serial"`
	Name    string `json:"name"`
	Rotated bool   `json:"rotated,omitzero"`
	mark
}

func (r *roster) saved() followPosition {
	p := followPosition{Version: followVersion, Serial: r.serial, Files: make([]entry, len(r.trails))}
	for i, t := range r.trails {
		p.Files[i] = t.entry
	}
	return p
}

func (p followPosition) with(serial int64, m mark) followPosition {
	p.Files = slices.Clone(p.Files)
	p.Files[slices.IndexFunc(p.Files, func(e entry) bool { return e.Serial == serial })].mark = m
	return p
}

func (p followPosition) String() string {
	text, _ := json.Marshal(p) // numbers and strings never fail
	return string(text)
}

func (r *roster) restore(position string) error {
	if position == "" {
		return nil
	}
	var p followPosition
	switch err := json.Unmarshal([]byte(position), &p); {
	case p.Version > followVersion:
		return fmt.Errorf("the saved position has format version %d, and this program reads version %d; upgrade Millrace", p.Version, followVersion)
	case err != nil || p.Version < 1:
		return fmt.Errorf("the saved position %s is not that of followed files; use the source that saved it, or a new state directory", excerpt(position))
	}
	r.serial = p.Serial
	for _, e := range p.Files {
		r.trails = append(r.trails, &trail{entry: e})
	}
	return nil
}
