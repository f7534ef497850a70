package checkpoint

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// faultyFS is a file system in memory that knows what has been synced and
// fails the operations that fail selects.
type faultyFS struct {
	now, synced map[string]*inode
	ops         int
	fail        func(op int) bool
}

type inode struct {
	fs           *faultyFS
	data, synced []byte
}

func newFaultyFS() *faultyFS {
	return &faultyFS{now: map[string]*inode{}, synced: map[string]*inode{}}
}

func (f *faultyFS) log() *Log {
	return Open(&dir{fs: f, path: filepath.FromSlash("/state/checkpoints")})
}

// do runs one operation, unless it is to fail.
func (f *faultyFS) do(op func() error) error {
	if f.ops++; f.fail != nil && f.fail(f.ops) {
		return syscall.ENOSPC
	}
	return op()
}

func (f *faultyFS) add(path string, n *inode) error {
	return f.do(func() error {
		if f.now[path] != nil {
			return fs.ErrExist
		}
		f.now[path] = n
		return nil
	})
}

func (f *faultyFS) Mkdir(path string) error    { return f.add(path, &inode{}) }
func (f *faultyFS) Link(from, to string) error { return f.add(to, f.now[from]) }

func (f *faultyFS) Create(path string) (file, error) {
	n := &inode{fs: f}
	return n, f.add(path, n)
}

func (f *faultyFS) Open(path string) (r io.ReadCloser, err error) {
	err = f.do(func() error {
		if f.now[path] == nil {
			return fs.ErrNotExist
		}
		r = io.NopCloser(bytes.NewReader(f.now[path].data))
		return nil
	})
	return r, err
}

func (f *faultyFS) Remove(path string) error {
	return f.do(func() error { delete(f.now, path); return nil })
}

func (f *faultyFS) List(dir string) (names []string, err error) {
	for path := range f.now {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	return names, f.do(func() error { return nil })
}

func (f *faultyFS) SyncDir(dir string) error {
	return f.do(func() error {
		maps.DeleteFunc(f.synced, func(path string, _ *inode) bool { return filepath.Dir(path) == dir })
		for path, n := range f.now {
			if filepath.Dir(path) == dir {
				f.synced[path] = n
			}
		}
		return nil
	})
}

func (n *inode) Write(p []byte) (int, error) {
	n.data = append(n.data, p[:len(p)/2]...)
	return len(p), n.fs.do(func() error { n.data = append(n.data, p[len(p)/2:]...); return nil })
}

func (n *inode) Sync() error  { return n.fs.do(func() error { n.synced = n.data; return nil }) }
func (n *inode) Close() error { return n.fs.do(func() error { return nil }) }

// powerCut returns what a restart finds: no unsynced data, and of the unsynced
// changes to directories, those that survives selects.
func (f *faultyFS) powerCut(survives func() bool) *faultyFS {
	after, all := newFaultyFS(), maps.Clone(f.now)
	maps.Copy(all, f.synced)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		n, parent := f.synced[path], filepath.Dir(path)
		if survives() {
			n = f.now[path]
		}
		if n != nil && (filepath.Dir(parent) == parent || after.now[parent] != nil) {
			after.now[path] = &inode{fs: after, data: n.synced, synced: n.synced}
		}
	}
	after.synced = maps.Clone(after.now)
	return after
}

// advance takes checkpoints up to last, each sharing a blob with the one
// before, and returns the newest id that Publish confirmed.
func advance(t *testing.T, log *Log, last int64) (confirmed int64, err error) {
	m, err := log.Latest(t.Context())
	if err != nil {
		return 0, err
	}
	var shared []Blob
	if m != nil {
		confirmed, shared = m.ID, m.Groups[0][0][:1]
	}
	for id := confirmed + 1; id <= last; id++ {
		b, err := log.WriteBlob(t.Context(), "f", strings.NewReader(manifestName(id)))
		if err != nil {
			return confirmed, err
		}
		if err := log.Publish(t.Context(), manifestOf(id, append([]Blob{b}, shared...)...)); err != nil {
			return confirmed, err
		}
		confirmed, shared = id, []Blob{b}
		if err := log.Prune(t.Context(), 2); err != nil {
			return confirmed, err
		}
	}
	return confirmed, nil
}

// checkRecovery wants every visible checkpoint whole, the confirmed one not
// lost, and a job that goes on from there to leave no garbage.
func checkRecovery(t *testing.T, f *faultyFS, confirmed int64) {
	t.Helper()
	log := f.log()
	found, err := log.list(t.Context())
	must(t, err)
	var newest int64
	for _, newest = range found.published() {
		m, err := log.load(t.Context(), newest)
		must(t, err)
		for b := range m.Blobs() {
			must(t, log.CopyBlob(t.Context(), io.Discard, b))
		}
	}
	if newest != confirmed && newest != confirmed+1 {
		t.Fatalf("found checkpoint %d after %d was confirmed", newest, confirmed)
	}
	_, err = advance(t, log, 6)
	must(t, err)
	if names, _ := log.storage.List(t.Context()); len(names) != 7 {
		t.Fatalf("want 2 manifests, 2 witnesses and 3 blobs, got %v", names)
	}
}

func TestCrashAtEveryOperation(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	never := func() bool { return false }
	for at := 1; ; at++ {
		f := newFaultyFS()
		f.fail = func(op int) bool { return op >= at }
		confirmed, _ := advance(t, f.log(), 4)
		undisturbed := f.ops < at
		checkRecovery(t, f.powerCut(never), confirmed)
		for range 8 {
			checkRecovery(t, f.powerCut(func() bool { return rng.IntN(2) == 0 }), confirmed)
		}

		// If only the process died, what the next one sees must outlast a power cut.
		f.fail = nil
		m, err := f.log().Latest(t.Context())
		must(t, err)
		if m != nil {
			checkRecovery(t, f.powerCut(never), m.ID)
		}
		checkRecovery(t, f, confirmed)
		if undisturbed {
			if confirmed != 4 {
				t.Fatalf("an undisturbed run reached checkpoint %d", confirmed)
			}
			return
		}
	}
}

func TestPutIsDurableBeforePutIfAbsentIsVisible(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for at, err := 1, fs.ErrInvalid; err != nil; at++ {
		f := newFaultyFS()
		s := f.log().storage
		must(t, s.Put(t.Context(), "first", strings.NewReader("1")))
		f.ops, f.fail = 0, func(op int) bool { return op >= at }
		err = s.PutIfAbsent(t.Context(), "second", []byte("2"))
		for range 20 {
			after := f.powerCut(func() bool { return rng.IntN(2) == 0 })
			if after.now[s.Locate("second")] != nil && after.now[s.Locate("first")] == nil {
				t.Fatalf("a crash at operation %d kept only the second object", at)
			}
		}
	}
}

func TestFullDiskAtEveryOperation(t *testing.T) {
	for at := 1; ; at++ {
		f := newFaultyFS()
		f.fail = func(op int) bool { return op == at }
		confirmed, err := advance(t, f.log(), 4)
		if f.ops < at {
			return
		}
		if err != nil && (!errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "checkpoints")) {
			t.Fatalf("operation %d: want the cause and the place, got: %v", at, err)
		}
		f.fail = nil
		checkRecovery(t, f.powerCut(func() bool { return false }), confirmed)
		checkRecovery(t, f, confirmed)
	}
}
