package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-streams/millrace"
)

// A server holds objects in memory.
type server struct {
	mu      sync.Mutex
	objects map[string][]byte
	served  int // bytes

	// fault, if it is set, is asked before and after each request.
	fault func() error
}

func newServer() *server { return &server{objects: map[string][]byte{}} }

func (s *server) OpenBucket(_ context.Context, location string) (millrace.Bucket, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	return folder{server: s, prefix: strings.TrimPrefix(strings.TrimSuffix(u.Path, "/")+"/", "/")}, nil
}

func (s *server) do(request func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault == nil {
		return request()
	}
	if err := s.fault(); err != nil {
		return err
	}
	return errors.Join(request(), s.fault())
}

func (s *server) put(name, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[name] = []byte(content)
}

func (s *server) names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

type folder struct {
	millrace.Bucket // whose other methods files do not use
	*server
	prefix string
}

func (folder) Close() error { return nil }

func (f folder) describe(name string) Object {
	data := f.objects[f.prefix+name]
	return Object{Name: name, Size: int64(len(data)), Version: fmt.Sprint(crc32.ChecksumIEEE(data))}
}

func (f folder) write(name string, r io.Reader, replace bool) error {
	return f.do(func() (err error) {
		if _, taken := f.objects[f.prefix+name]; taken && !replace {
			return fs.ErrExist
		}
		f.objects[f.prefix+name], err = io.ReadAll(r)
		return err
	})
}

func (f folder) Put(_ context.Context, name string, r io.Reader) error { return f.write(name, r, true) }
func (f folder) Create(_ context.Context, name string, r io.Reader) error {
	return f.write(name, r, false)
}

func (f folder) Delete(_ context.Context, name string) error {
	return f.do(func() error {
		delete(f.objects, f.prefix+name)
		return nil
	})
}

func (f folder) Walk(_ context.Context, prefix string, deep bool, visit func(Object)) error {
	return f.do(func() error {
		for _, name := range slices.Sorted(maps.Keys(f.objects)) {
			if rest, ok := strings.CutPrefix(name, f.prefix+prefix); ok && (deep || !strings.Contains(rest, "/")) {
				visit(f.describe(prefix + rest))
			}
		}
		return nil
	})
}

func (f folder) GetRange(_ context.Context, name string, offset, length int64) (body io.ReadCloser, o Object, err error) {
	err = f.do(func() error {
		data, ok := f.objects[f.prefix+name]
		if !ok {
			return fs.ErrNotExist
		}
		o = f.describe(name)
		data = data[min(offset, o.Size):min(offset+length, o.Size)]
		body, f.served = io.NopCloser(bytes.NewReader(data)), f.served+len(data)
		return nil
	})
	return body, o, err
}
