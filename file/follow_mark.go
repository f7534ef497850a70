package file

import (
	"bytes"
	"errors"
	"io"
	"os"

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
