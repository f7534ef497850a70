package file

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

var errNotUTF8 = errors.New("the text is not UTF-8; save the file as UTF-8, or set file.Options.Windows1252")

// openText undoes a file's compression and encoding. Everything above it,
// positions included, deals in UTF-8 with no byte-order mark.
func openText(file io.Reader, o Options) (io.Reader, error) {
	r := bufio.NewReader(file)
	head, err := peekHead(r)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, gzipError(err)
		}
		r = bufio.NewReader(gzipReader{unzipped})
		if head, err = peekHead(r); err != nil {
			return nil, err
		}
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	switch {
	case starts("\xef\xbb\xbf"):
		_, err := r.Discard(3)
		return r, err
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return nil, errors.New("the file is in UTF-32; save it as UTF-8")
	case starts("\xff\xfe"), starts("\xfe\xff"), len(head) == 4 && head[0] != 0 && head[1] == 0 && head[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(r), nil
	case starts("PK\x03\x04"), starts("\xd0\xcf\x11\xe0"):
		return nil, errors.New("the file is a workbook or a zip archive; export or extract it as text")
	case starts("\x28\xb5\x2f\xfd"), starts("\xfd7zX"):
		return nil, errors.New("the file is compressed, and not with gzip; decompress it")
	case o.Windows1252:
		return &legacyReader{ascii: bufio.NewReaderSize(r, bufferBytes)}, nil
	}
	return r, nil
}

// A legacyReader reads Windows-1252, unless the text proves to be UTF-8 from its
// first byte beyond ASCII. Every byte means something in Windows-1252, so a UTF-8
// file among the others would be garbled with no error.
type legacyReader struct {
	ascii *bufio.Reader
	rest  io.Reader
}

func (r *legacyReader) Read(p []byte) (int, error) {
	if r.rest != nil {
		return r.rest.Read(p)
	}
	ahead, err := r.ascii.Peek(bufferBytes)
	if len(ahead) == 0 {
		return 0, err
	}
	n := slices.IndexFunc(ahead, func(c byte) bool { return c >= utf8.RuneSelf })
	if n < 0 {
		n = len(ahead)
	}
	if n > 0 {
		return r.ascii.Read(p[:min(n, len(p))])
	}
	end := len(ahead)
	if err == nil { // there is more, so the last character may be cut
		for end--; end > len(ahead)-utf8.UTFMax && !utf8.RuneStart(ahead[end]); {
			end--
		}
	}
	if r.rest = r.ascii; !utf8.Valid(ahead[:end]) {
		r.rest = charmap.Windows1252.NewDecoder().Reader(r.ascii)
	}
	return r.rest.Read(p)
}

func peekHead(r *bufio.Reader) ([]byte, error) {
	head, err := r.Peek(4)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

// gzipReader adds the remedy to the errors of a damaged archive.
type gzipReader struct{ io.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the gzip data is damaged or incomplete (%w); replace the file with a whole copy", err)
}
